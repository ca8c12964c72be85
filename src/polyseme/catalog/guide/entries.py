"""What a family's spec cannot tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from polyseme.catalog import defaults

ENGLISH, KOREAN = "English", "Korean"
MULTILINGUAL = "multilingual"  # dozens of languages, with English and Korean among them
REAL = "real weights"  # a released checkpoint was compared with transformers
FIXTURES = "the original's files"


class Count(NamedTuple):
    """A size's parameters. Ours take torch to count, so they are written down, and a test holds them true."""

    built: int  # under the language head
    published_millions: float | None = None


@dataclass(frozen=True)
class Entry:
    title: str
    paper: str
    objective: str
    good_for: str
    counts: Mapping[str, Count]  # by published size
    checkpoints: Mapping[str, str]  # to the languages that each reads
    checked_on: str = "random weights only"
    published_omits_tokens: bool = False  # the authors do not count the token table
    count_note: str = ""  # why a published count is more than 2% off
    note: str = ""


ENTRIES = {
    "word2vec": Entry(
        "word2vec", "Mikolov et al. 2013", "skip-gram, CBOW",
        "Similar words and analogies, and a classifier that trains in seconds.",
        {"base": Count(900_000_000)}, {}, FIXTURES,
        note="Training needs [gensim](vectors.md#training).",
    ),
    "glove": Entry(
        "GloVe", "Pennington et al. 2014", "co-occurrence counts",
        "The same, from counts over the whole corpus.",
        {"base": Count(120_000_000)}, {}, FIXTURES,
    ),
    "fasttext": Entry(
        "fastText", "Bojanowski et al. 2017", "skip-gram, CBOW",
        "The same, with vectors for unseen words too. Of the three, it is the one for Korean.",
        {"base": Count(600_000_000)}, {}, FIXTURES,
        note="The count leaves out the n-grams' table. Training needs [gensim](vectors.md#training).",
    ),
    "lstm": Entry(
        "LSTM", "Zaremba et al. 2014", "next token",
        "A baseline that generates, scores and fine-tunes as GPT does.",
        {"medium": Count(13_275_200), "large": Count(51_022_000), "gpt1": Count(32_340_496)}, {},
        note="Its output is tied to its token table, which the paper's is not.",
    ),
    "awd-lstm": Entry(
        "AWD-LSTM", "Merity et al. 2017", "next token",
        "ULMFiT: a classifier from a few hundred labels and a language model that a CPU can train.",
        {"base": Count(44_322_464)}, {},
    ),
    "elmo": Entry(
        "ELMo", "Peters et al. 2018", "next and previous word",
        "Frozen features for a tagger. It reads any word by its letters.",
        {"small": Count(115_951_055, 13.6), "medium": Count(231_949_775, 28.0), "original": Count(500_651_471, 93.6)},
        {}, FIXTURES,
        published_omits_tokens=True,
    ),
    "bert": Entry(
        "BERT", "Devlin et al. 2019", "masked tokens, next sentence",
        "Classifying, tagging and embedding. The small sentence models are BERTs, and the quickest start on a CPU.",
        {"base": Count(109_514_298, 110), "large": Count(335_174_458, 340)},
        {
            defaults.ENGLISH: ENGLISH,
            "sentence-transformers/all-MiniLM-L6-v2": ENGLISH,
            defaults.MULTILINGUAL: MULTILINGUAL,
            "google-bert/bert-base-uncased": ENGLISH,
            "klue/bert-base": KOREAN,
        },
        checked_on=REAL,
    ),
    "distilbert": Entry(
        "DistilBERT", "Sanh et al. 2019", "masked tokens, distillation",
        "Most of BERT's accuracy from half of its layers.",
        {"base": Count(66_985_530, 66)},
        {
            "distilbert/distilbert-base-uncased": ENGLISH,
            "distilbert/distilbert-base-cased-distilled-squad": ENGLISH,
            "distilbert/distilbert-base-multilingual-cased": MULTILINGUAL,
        },
        checked_on=REAL,
    ),
    "roberta": Entry(
        "RoBERTa", "Liu et al. 2019", "masked tokens",
        "A better-trained BERT that keeps case: tagging, answering and classifying.",
        {"base": Count(124_697_433, 125), "large": Count(355_412_057, 355)},
        {"distilbert/distilroberta-base": ENGLISH, "FacebookAI/roberta-base": ENGLISH},
        checked_on=REAL,
    ),
    "xlm": Entry(
        "XLM", "Conneau and Lample 2019", "masked tokens, translation",
        "Studying transfer between languages. For applications, XLM-R is stronger.",
        {"15-languages": Count(249_071_384, 250), "100-languages": Count(571_696_960, 570)},
        {"FacebookAI/xlm-mlm-tlm-xnli15-1024": "15 languages, not Korean", "FacebookAI/xlm-mlm-100-1280": MULTILINGUAL},
        note="Its tokenizer needs the extra `xlm`.",
    ),
    "xlm-roberta": Entry(
        "XLM-R", "Conneau et al. 2020", "masked tokens",
        "Tagging, answering and classifying in 100 languages.",
        {"base": Count(278_295_186, 270), "large": Count(560_142_482, 550)},
        {"FacebookAI/xlm-roberta-base": MULTILINGUAL},
        checked_on=REAL,
        count_note="The figure is rounded down: the token table and the 12 layers alone have 277M.",
    ),
    "albert": Entry(
        "ALBERT", "Lan et al. 2020", "masked tokens, sentence order",
        "A small file. Its layers share their weights, so it runs no faster than BERT.",
        {
            "base": Count(11_221_680, 12), "large": Count(16_795_824, 18), "xlarge": Count(54_821_040, 60),
            "xxlarge": Count(206_368_944, 235),
        },
        {"albert/albert-base-v2": ENGLISH},
        checked_on=REAL,
        count_note="The language head does not use the pooler, which would bring these to 11.8M, 17.8M, 59.0M and "
        "223M. The paper's 235M is more than its shape gives.",
    ),
    "electra": Entry(
        "ELECTRA", "Clark et al. 2020", "replaced tokens",
        "Accuracy from a small model. Only a generator checkpoint can fill masks.",
        {"small": Count(13_546_682, 14), "base": Count(109_514_298, 110), "large": Count(335_174_458, 335)},
        {"google/electra-small-discriminator": ENGLISH, "monologg/koelectra-base-v3-discriminator": KOREAN},
        count_note="The figure is rounded to whole millions.",
    ),
    "deberta": Entry(
        "DeBERTa", "He et al. 2021", "masked tokens",
        "More accuracy than RoBERTa, in more time. Prefer v3 for new work.",
        {"base": Count(139_244_121, 100), "large": Count(406_264_921, 350), "xlarge": Count(758_905_945, 700)},
        {"microsoft/deberta-base": ENGLISH},
        published_omits_tokens=True,
    ),
    "deberta-v2": Entry(
        "DeBERTa v2", "He et al. 2021", "masked tokens",
        "The largest encoders here. Fine-tuning them takes a GPU.",
        {"xlarge": Count(887_085_156, 900), "xxlarge": Count(1_567_041_636, 1500)},
        {"microsoft/deberta-v2-xlarge": ENGLISH},
        count_note="1.5B is rounded down.",
    ),
    "deberta-v3": Entry(
        "DeBERTa v3", "He et al. 2023", "replaced tokens",
        "Classifying, tagging and answering, where accuracy matters more than time.",
        {
            "xsmall": Count(70_958_820, 22), "small": Count(142_024_548, 44), "base": Count(184_551_780, 86),
            "large": Count(435_191_908, 304),
        },
        {"microsoft/deberta-v3-xsmall": ENGLISH, "microsoft/mdeberta-v3-base": MULTILINGUAL},
        published_omits_tokens=True,
        note="It has v2's network and class, so a released checkpoint opens as `deberta-v2`.",
    ),
    "bigbird": Entry(
        "BigBird", "Zaheer et al. 2020", "masked tokens",
        "Long documents, in time that grows linearly with their length.",
        {"base": Count(127_520_694), "large": Count(359_176_374)},
        {"google/bigbird-roberta-base": ENGLISH},
        note="Each text gets what transformers gives it alone, whatever shares its batch. Attention is full up to 704 "
        "tokens. Past that, at inference every random block is the first block; in training they are drawn for each "
        "step, layer and text.",
    ),
    "mpnet": Entry(
        "MPNet", "Song et al. 2020", "masked and permuted tokens",
        "Sentence vectors for search and clustering, better and slower than MiniLM's.",
        {"base": Count(109_518_527, 110)},
        {"sentence-transformers/all-mpnet-base-v2": ENGLISH},
        checked_on=REAL,
    ),
    "modernbert": Entry(
        "ModernBERT", "Warner et al. 2024", "masked tokens",
        "Long documents and code, with an encoder trained on recent text.",
        {"base": Count(149_655_232, 149), "large": Count(395_881_664, 395)},
        {"answerdotai/ModernBERT-base": ENGLISH},
        checked_on=REAL,
    ),
    "gpt1": Entry(
        "GPT-1", "Radford et al. 2018", "next token",
        "Studying the first GPT. It writes lower-case fiction.",
        {"base": Count(116_534_784, 117)},
        {"openai-community/openai-gpt": ENGLISH},
        checked_on=REAL,
    ),
    "gpt2": Entry(
        "GPT-2", "Radford et al. 2019", "next token",
        "Continuing and scoring text on a CPU. It does not follow instructions.",
        {
            "small": Count(124_439_808, 117), "medium": Count(354_823_168, 345), "large": Count(774_030_080, 762),
            "xl": Count(1_557_611_200, 1542),
        },
        {
            "openai-community/gpt2": ENGLISH,
            "distilbert/distilgpt2": ENGLISH,
            "skt/kogpt2-base-v2": KOREAN,
            "ai-forever/mGPT": MULTILINGUAL,
        },
        checked_on=REAL,
        count_note="OpenAI's repository says that the paper's counts were wrong.",
    ),
    "ctrl": Entry(
        "CTRL", "Keskar et al. 2019", "next token, after a code",
        "Writing in the style that a control code names, such as Wikipedia or Reviews.",
        {"base": Count(1_637_964_550, 1630)},
        {"Salesforce/ctrl": ENGLISH},
    ),
    "gpt-neo": Entry(
        "GPT-Neo", "Black et al. 2021", "next token",
        "Continuing and scoring text, with twice GPT-2's context.",
        {"125m": Count(125_198_592, 125), "1.3b": Count(1_315_575_808, 1300), "2.7b": Count(2_651_307_520, 2700)},
        {"EleutherAI/gpt-neo-125m": ENGLISH, "EleutherAI/gpt-neo-1.3B": ENGLISH},
        checked_on=REAL,
    ),
    "gpt3": Entry(
        "GPT-3", "Brown et al. 2020", "next token",
        "Studying the architecture. It has no public weights.",
        {
            "small": Count(125_198_592, 125), "medium": Count(355_798_016, 350), "large": Count(760_189_440, 760),
            "xl": Count(1_315_575_808, 1300), "2.7b": Count(2_651_307_520, 2700), "6.7b": Count(6_658_011_136, 6700),
            "13b": Count(12_852_771_840, 13000), "175b": Count(174_600_720_384, 175000),
        },
        {},
        note="It is stored as a GPT-Neo whose query weights carry the score scale, so it has no query, key or value "
        "biases. Its band of 256 tokens is GPT-Neo's, since the paper gives none. Two of the paper's rows do not fit "
        "their head width of 128, so `xl` has 16 heads here, not 24, and `13b` is 5,120 wide, not 5,140.",
    ),
    "gpt-j": Entry(
        "GPT-J", "Wang and Komatsuzaki 2021", "next token",
        "Better text and code, from 12 GB of weights in bf16. Slow on a CPU.",
        {"6b": Count(6_050_882_784, 6053)},
        {"EleutherAI/gpt-j-6b": ENGLISH},
    ),
    "marian": Entry(
        "Marian", "Junczys-Dowmunt et al. 2018", "translation",
        "Quick translation on a CPU, with a small model for each pair of languages.",
        {"base": Count(73_944_309), "big": Count(235_910_901)},
        {"Helsinki-NLP/opus-mt-ko-en": "Korean to English", "Helsinki-NLP/opus-mt-en-de": "English to German"},
    ),
    "transformer": Entry(
        "The 2017 Transformer", "Vaswani et al. 2017", "translation",
        "Studying the original design. For trained weights, take Marian.",
        {"base": Count(63_119_496, 65), "big": Count(214_282_376, 213)},
        {},
        count_note="The paper's shape, with its 37,000 shared tokens, gives this. The same rules match its big size.",
        note="It is stored as a Marian model, with sines and cosines in halves where the paper alternates them.",
    ),
    "t5": Entry(
        "T5", "Raffel et al. 2020", "masked spans",
        "Any task from text to text. Flan-T5, which has the 1.1 sizes, follows instructions. It cannot read Korean.",
        {
            "small": Count(60_506_624, 60), "base": Count(222_903_552, 220), "large": Count(737_668_096, 770),
            "3b": Count(2_851_598_336, 2800), "11b": Count(11_307_321_344, 11000), "1.1-small": Count(76_961_152, 77),
            "1.1-base": Count(247_577_856, 250), "1.1-large": Count(783_150_080, 800),
            "1.1-xl": Count(2_849_757_184, 3000), "1.1-xxl": Count(11_135_332_352, 11000),
        },
        {"google/flan-t5-small": ENGLISH, "google/flan-t5-base": ENGLISH, "google-t5/t5-small": ENGLISH},
        checked_on=REAL,
        count_note="770M is what counting the tied token table twice gives. The others are rounded.",
    ),
    "bart": Entry(
        "BART", "Lewis et al. 2020", "masked spans, sentence order",
        "Summarizing and rewriting.",
        {"base": Count(139_470_681, 140), "large": Count(406_341_721, 400)},
        {"facebook/bart-large-cnn": ENGLISH, "facebook/bart-base": ENGLISH, "gogamza/kobart-base-v2": KOREAN},
        checked_on=REAL,
    ),
    "m2m-100": Entry(
        "M2M-100", "Fan et al. 2021", "translation",
        "Translating between any two of 100 languages.",
        {"418m": Count(483_905_536, 418), "1.2b": Count(1_239_470_080, 1200), "12b": Count(11_802_198_016, 12000)},
        {"facebook/m2m100_418M": MULTILINGUAL},
        count_note="418M would fit 64,000 tokens, and the released model has 128,112. 1.2B is rounded.",
    ),
}  # fmt: skip
