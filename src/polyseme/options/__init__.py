"""Every option, declared once: keywords in Python, flags on the command line. One left out is chosen for you."""

from typing import Literal, TypedDict

from polyseme.spec import Join

Precision = Literal["auto", "fp32", "bf16", "int8"]
Task = Literal["classify", "multilabel", "regress", "tag", "answer", "choose", "seq2seq", "embed", "lm"]
Recipe = Literal["bert", "gpt", "features", "taglm", "ulmfit"]
Decay = Literal["linear", "cosine", "inverse-sqrt", "constant", "slanted"]
PretrainingRecipe = Literal["paper"]
Scoring = Literal["sum", "mean", "calibrated"]
Optimizer = Literal["adamw", "muon", "lamb", "adafactor", "adagrad"]

REFERENCES = ("model", "teacher", "generator", "tokenizer", "vectors")  # options that name another model


class ReadOptions(TypedDict, total=False):
    text: list[str] | str | int
    """Text column, by header or position from 1. Two make a pair; more are joined. 0 takes whole lines."""
    label: list[str] | str | int
    """Label column, by header or position from 1. Repeats, where each label has a 0/1 column."""
    sheet: str | int
    """Excel sheet, by name or position from 1."""
    encoding: str
    """The file's encoding, such as cp949. Detected by default."""


class HardwareOptions(TypedDict, total=False):
    precision: Precision
    """auto is bf16 where the hardware has it natively, else fp32."""
    device: str
    """auto, cpu, cuda, cuda:N or mps. auto tries CUDA, then MPS, then the CPU."""
    threads: int
    """CPU threads. By default, the cores that this process may use."""


class RevisionOptions(TypedDict, total=False):
    revision: str
    """The hub model's commit, tag or branch. Any model can also be named as NAME@REVISION."""


class LoadOptions(RevisionOptions, HardwareOptions):
    pass


class LengthOptions(TypedDict, total=False):
    max_length: int
    """Cut each text to this many tokens. By default long texts are read whole, in windows."""


class TrainingOptions(TypedDict, total=False):
    model: str
    """Hub name or folder to start from. By default, one that reads the data's script."""
    epochs: float
    """Passes over the data. By default, set from the data's size."""
    batch_size: int
    """Rows per step."""
    lr: float
    """Peak learning rate. By default, set from the model and the data."""
    seed: int
    """Decides the validation split, the order of rows, dropout and the new head."""
    minutes: float
    """Size the schedule so that the whole run takes about this long."""
    overwrite: bool
    """Replace a finished model in the output folder."""


class TaskOptions(TypedDict, total=False):
    task: Task
    """What the data is for. By default, told from the data."""


class RecipeOptions(TypedDict, total=False):
    recipe: Recipe
    """A paper's settings for the options here and the schedule. One that you give yourself wins."""
    restarts: int
    """Train this many times from different seeds, and keep the best on validation."""
    warm_up: float
    """The share of the steps over which the rate rises. By default, 0.1."""
    schedule: Decay
    """How the rate falls after that. slanted is ULMFiT's triangle, from and to a 32nd of the peak."""
    layer_decay: float
    """Divide the rate by this for each layer farther from the head."""
    unfreeze: bool
    """Train the head alone at first, and then one more layer at a time from the top."""
    freeze: float
    """The share of the steps, at the end, that the embeddings sit out. Each layer above goes on for longer, and the
    last one to the end. By default 0.75 for a pre-trained encoder that learns labels; 0 trains all throughout."""
    from_probe: bool
    """Start a classifier as a linear fit to the mean of the tokens' states, and train it briefly. It is the default
    for a sentence-transformers model that learns from under 500 single texts."""
    lm_epochs: float
    """First train a left-to-right model on the data's own texts, for this many passes."""
    head_rate: float
    """How many times higher the rate is for the last layer. By default, 10."""
    balance: float
    """How far rare classes are weighted up, from 0 for not at all to 1. By default, 0.5."""
    crf: bool
    """Tag with a conditional random field."""
    text_to_text: bool
    """Write each label out as text. It is the default for tasks other than seq2seq and embed on T5."""
    frame_tokens: bool
    """Add start, delimiter and extract tokens. It is the default for pairs where the tokenizer has none."""
    both_orders: bool
    """Read each pair both ways round and sum the two, for similarity."""
    lm_weight: float
    """Add this much of a left-to-right model's own loss on the inputs."""
    features: str
    """Freeze the backbone and read these layers, from 0: 8, or 9,10,11,12 joined, or mix. none trains it all."""
    lstm: int
    """Put a BiLSTM of this width between frozen features and the head."""
    join: Join
    """Put TagLM's tagger there instead, and join the features before, between or after its two BiLSTMs."""
    baseline: bool
    """Score TF-IDF on the same split, where the task allows. It is the default."""
    transfer_layers: int
    """Keep the embeddings and this many of the lowest layers; the rest start from random weights."""
    from_scratch: bool
    """Keep only the architecture and the tokenizer."""


class TableOptions(TypedDict, total=False):
    vectors: str
    """Word vectors to start the word table from: a new model's, or that of TagLM's tagger."""


class VectorOptions(TypedDict, total=False):
    window: int
    """The words on each side of a word that count as its context."""
    min_count: int
    """Leave out words that occur fewer times than this. By default, 5."""
    cased: bool
    """Keep capital letters. By default the corpus is read in lower case."""
    jamo: bool
    """For fasttext: take Hangul syllables apart into their letters."""


class CarryOptions(TypedDict, total=False):
    carry_state: bool
    """For a recurrent model: start each text from the state in which the one before it ended."""


class LayerOptions(TypedDict, total=False):
    layer: int
    """Pool this layer's states, from 0 for the embeddings. By default, the last."""


class TemplateOptions(TypedDict, total=False):
    template: str
    """Use a language model with no training: a prompt with {text} and {label} in it, or the name of a built-in one."""
    shots: int
    """Put this many solved rows before each prompt."""
    examples: str
    """The data that those rows come from. By default, evaluate takes them from its own and does not score them."""
    scoring: Scoring
    """An option's log-probability, that for each token, or that less what it has with no input."""


class AnalysisOptions(TypedDict, total=False):
    model: list[str] | str
    """A hub name, a folder or a file of word vectors. Repeats."""
    min_count: int
    """A word counts from this many occurrences. By default, 5."""
    original: bool
    """Split and align words as Ethayarajh's code did, with its quirks."""
    word: list[str] | str
    """Map this word's occurrences in each layer, clustered by sense. Repeats."""
    attention: list[str] | str
    """Show each head's attention over this sentence. Repeats."""
    probe: list[str] | str
    """Labelled data to fit a linear probe on in each layer. Repeats."""
    distill: str
    """A folder for static vectors made from a layer's first principal components, in word2vec's format."""
    layer: int
    """The layer for --distill. By default, 1."""
    score_on: list[str] | str
    """Word-similarity or analogy files, or a folder of them, to score those vectors on."""
    seed: int
    """Decides the samples."""


class ComparisonOptions(TypedDict, total=False):
    model: list[str] | str
    """A model to fine-tune on DATA. Repeats."""
    minutes: float
    """For DATA: share this much time among the runs."""
    seeds: int
    """Runs of each model. By default, the plan's own number, or 3."""
    paper: bool
    """Take the plan's [paper] settings in place of its small ones."""
    data_folder: str
    """Where the plan's data paths start. By default, the plan's own folder."""


class ScaleOptions(TypedDict, total=False):
    batch_tokens: int
    """The most tokens in one pass. A larger step adds up the gradients of several passes."""
    recompute: bool
    """Compute each layer's activations again in the backward pass, rather than keep them."""
    shard: bool
    """Under torchrun, give each process a share of the weights and of the optimiser's state (FSDP)."""


class ShapeOptions(TypedDict, total=False):
    depth: int
    """Layers, in each stack."""
    width: int
    """Channels. The heads and the feed-forward layer follow it."""
    heads: int
    """Attention heads. By default, as many as keep their width."""
    context: int
    """The most tokens in a sequence. By default, 128 for the tiny size, else the published number."""
    dropout: float
    """By default the family's own, but none in a run of under three epochs."""


class OriginOptions(TypedDict, total=False):
    family: str
    """The family of a new model. `polyseme families` lists them."""
    size: str
    """One of the family's sizes. By default, tiny."""
    model: str
    """A hub name or folder to go on from, instead of a new model."""
    tokenizer: str
    """Reuse this model's tokenizer, rather than learn one."""
    vocab_size: int
    """Tokens in the tokenizer that is learned. By default, set from the corpus's size."""
    generator: str
    """For rtd: a masked model to go on from as the generator."""
    teacher: str
    """For distill: the language model or the classifier to learn from."""


class AimOptions(TypedDict, total=False):
    objective: str
    """What to learn from raw text, such as clm or mlm+nsp. By default, the model's or its family's own."""


class NoiseOptions(TypedDict, total=False):
    mask_rate: float
    """The share of tokens to hide. By default 0.15, or 0.3 for denoise."""
    mask_shares: str
    """Of those, the parts that are masked, kept and replaced at random. By default 80,10,10, or 85,15,0 for rtd."""
    whole_words: bool
    """Hide all of a word's tokens together."""
    ngram: int
    """Hide runs of up to this many words, the longer ones less often."""
    static_masks: int
    """Cycle through this many fixed maskings of each passage. By default, every epoch has a new one."""
    span_length: float
    """The mean tokens in a span of span-corruption or infill. By default, 3."""
    noise: str
    """For denoise: some of mask, delete, infill, shuffle and rotate. By default, infill,shuffle."""
    exponent: float
    """Draw each corpus by its size to this power. Under 1 favours the small ones."""


class PlanOptions(TypedDict, total=False):
    steps: int
    """How many steps to take. By default, set from the sizes of the model and the corpus."""
    minutes: float
    """Size the schedule so that the whole run takes about this long."""
    epochs: float
    """Passes over the corpus."""
    batch_size: int
    """Sequences per step, over all processes."""
    lr: float
    """Peak learning rate. By default, set from the model."""
    warm_up: float
    """The share of the steps over which the rate rises."""
    optimizer: Optimizer
    """By default, muon for a new model and adamw for a published one."""
    recipe: PretrainingRecipe
    """paper takes the optimiser and the schedule from the family's paper. An option that you give wins."""
    seed: int
    """Decides the first weights, the order of passages, the masks and dropout."""
    overwrite: bool
    """Replace a finished model in the output folder, or give up an unfinished run with other settings."""
    checkpoints: int
    """Also save the model at this many steps along the way, in a folder beside --out."""
    tensorboard: str
    """A folder to write TensorBoard's events in."""
    devices: int
    """For --dry-run: how many devices the job would have."""


class AbstainOptions(TypedDict, total=False):
    min_score: float
    """Give no label where the score is under this."""


class ZeroShotOptions(TypedDict, total=False):
    classes: list[str] | str
    """Classes for an entailment model or a --template, with commas between. 0=bad,1=good gives labels their words."""
    hypothesis: str
    """The sentence that each of those classes is put into, at {}. By default, "This example is {}." """


class SourceOptions(TypedDict, total=False):
    source_language: str
    """The language of the input, such as en, for a model that must be told."""


class SteeringOptions(TypedDict, total=False):
    target_language: str
    """The language to write in, such as ko, for a model that must be told."""
    control: str
    """A control code to put before each text, such as Wikipedia, for a model trained with them."""


class DecodingOptions(TypedDict, total=False):
    max_new_tokens: int
    """The most tokens to write. By default, the checkpoint's own limit, else 256."""
    min_new_tokens: int
    """Write at least this many tokens before the end token."""
    beams: int
    """Search with this many beams. By default, the checkpoint's own number, else 1."""
    temperature: float
    """Sample, more freely the higher this is. 0 always takes the likeliest token."""
    top_k: int
    """Sample from this many of the likeliest tokens, or give this many candidates for a mask. 0 is all of them."""
    top_p: float
    """Sample from the likeliest tokens that together hold this share of the probability."""
    seed: int
    """Makes sampling, and the choice of --shots, repeatable."""
    repetition_penalty: float
    """Above 1, makes tokens that have already appeared less likely."""
    no_repeat_ngram: int
    """Never repeat a run of this many tokens. 0 allows any."""
    length_penalty: float
    """Beam search divides a score by the length to this power, so higher favours longer outputs."""
    stop: list[str] | str
    """End the output just before this text. May be given more than once."""
    batch_size: int
    """The most sequences to decode at once. Each beam is one."""


class ScoringOptions(TypedDict, total=False):
    whole: bool
    """Score all the lines together, as one document."""
    stride: int
    """How many tokens a left-to-right model's window moves along a long text. By default, half of its context."""


class NeighborOptions(TypedDict, total=False):
    top_k: int
    """How many words to give. By default, 10; 0 is all of them."""
    plus: list[str] | str
    """A word whose vector is added, for an analogy. May be given more than once."""
    minus: list[str] | str
    """A word whose vector is taken away. May be given more than once."""


class LanguageOptions(SourceOptions, SteeringOptions):
    pass


class StreamOptions(DecodingOptions, LanguageOptions):
    pass


class GenerateOptions(StreamOptions, ReadOptions):
    pass


class LogprobOptions(ScoringOptions, LanguageOptions, ReadOptions):
    pass


class InputOptions(ReadOptions, LengthOptions):
    pass


class EncodeOptions(InputOptions, SourceOptions):
    pass


class StatesOptions(EncodeOptions, CarryOptions):
    pass


class EmbedOptions(StatesOptions, LayerOptions):
    pass


class AnalyzeOptions(AnalysisOptions, RevisionOptions, ReadOptions, HardwareOptions):
    pass


class CompareOptions(ComparisonOptions, RevisionOptions, TaskOptions, ReadOptions, HardwareOptions):
    pass


class FillOptions(ReadOptions, SourceOptions, total=False):
    top_k: int


class InspectOptions(ReadOptions, TaskOptions):
    pass


class LabelOptions(EncodeOptions, AbstainOptions):
    pass


class ClassifyOptions(LabelOptions, ZeroShotOptions):
    pass


class WriteOptions(EncodeOptions, DecodingOptions, SteeringOptions):
    pass


class PredictOptions(ClassifyOptions, WriteOptions, TemplateOptions):
    """Those of every task that `predict` and `evaluate` serve."""


class CorpusOptions(AimOptions, ReadOptions):
    pass


class EvaluateOptions(PredictOptions, AimOptions):
    pass


class FinetuneOptions(
    TrainingOptions,
    RevisionOptions,
    TaskOptions,
    RecipeOptions,
    TableOptions,
    InputOptions,
    LanguageOptions,
    ScaleOptions,
    HardwareOptions,
):
    pass


class PretrainOptions(
    OriginOptions,
    RevisionOptions,
    TableOptions,
    ShapeOptions,
    VectorOptions,
    CorpusOptions,
    NoiseOptions,
    PlanOptions,
    ScaleOptions,
    HardwareOptions,
):
    pass
