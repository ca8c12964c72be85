"""What will be trained, as far as the options say: the architecture, the aim and the context."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

from polyseme.catalog import FAMILIES
from polyseme.catalog.family import Config, Family
from polyseme.catalog.pretraining import UPBRINGINGS, Upbringing
from polyseme.catalog.resizing import resized
from polyseme.checkpoint.description import Description
from polyseme.data.corpora import Source, Tables
from polyseme.errors import ModelError, OptionError
from polyseme.options import NoiseOptions, PretrainOptions, ShapeOptions, VectorOptions
from polyseme.options.checking import flag, only
from polyseme.pretraining.aim import Aim, terms_of, usual_context, usual_objective
from polyseme.pretraining.uses import Use, uses_of
from polyseme.spec import StaticSpec, TransformerSpec

_TINY_CONTEXT = 128
_FOR_NEW_MODELS = ("family", "size", "depth", "width", "heads", "tokenizer", "vocab_size", "vectors")
_CLASSIFYING = ("classify", "multilabel", "regress")


@dataclass(frozen=True)
class Design:
    family: Family
    config: Config
    aim: Aim
    context: int
    start: Description | None
    teacher: Description | None
    generator: Description | None
    options: PretrainOptions

    @classmethod
    def of(cls, options: PretrainOptions) -> Self:
        start, teacher, generator = map(_described, (options.get(name) for name in ("model", "teacher", "generator")))
        _require_contextual(start, options)
        _require_teachable(teacher, options)
        family, config = _architecture(options, start, teacher)
        name = options.get("objective", "distill" if teacher else None)
        if "causal" in config and not start:  # one family can read either way
            config = {**config, "causal": "clm" in terms_of(name) if name else config["causal"]}
        backbone, record = family.spec(config).backbone, start.pretraining if start else None
        name = name or usual_objective(family, backbone, record, without=["distill"] if start else [])
        aim = Aim.of(name, backbone, start.name if start else family.name, options)
        if "distill" in aim and not teacher:
            raise OptionError("distill needs a model to learn from. Pass --teacher MODEL, or --objective mlm.")
        aim = aim.inheriting(record.noise if record else UPBRINGINGS[family.name].noise)
        is_tiny = options.get("size", "tiny").lower() == "tiny"
        usual = UPBRINGINGS[family.name].context or backbone.token_limit or (_TINY_CONTEXT if is_tiny else 512)
        usual = usual_context(start) if start else usual
        context = _within_limits(options, usual, [each for each in (start, teacher, generator) if each])
        return cls(family, config, aim, context, start, teacher, generator, options)

    @property
    def upbringing(self) -> Upbringing:
        return UPBRINGINGS[self.family.name]

    @property
    def classifier(self) -> Description | None:
        """The teacher, if it is one."""
        return self.teacher if self.teacher and self.teacher.head else None

    @property
    def tables(self) -> Tables:
        """How a table among the corpora is read."""
        if not self.classifier:
            return self.aim.tables
        columns = self.classifier.columns
        return "texts" if columns and len(columns.text) != 2 else "inputs"

    def uses(self, sources: Sequence[Source]) -> list[Use]:
        return uses_of(sources, self.aim, self.upbringing.both_ways, self.classifier is not None)

    def exponent(self, sources: Sequence[Source]) -> float:
        are_languages = all(source.languages for source in sources)
        return self.options.get("exponent", self.upbringing.exponent if are_languages else 1.0)


def needs_words(model: Description) -> bool:
    """Whether it reads words by their letters and has no softmax, as when it is new, published or fine-tuned."""
    return model.tokenizer.lexicon is not None and bool(model.task or not len(model.tokenizer.ordinary_ids))


def size_of(family: Family, options: PretrainOptions) -> str:
    if (size := options.get("size", "tiny").lower()) not in family.sizes:
        raise OptionError(f"{family.name} has no size {size!r}. Its sizes are {', '.join(family.sizes)}.")
    return size


def _described(model: Any) -> Description | None:
    return None if model is None else Description.read(model)


def _require_contextual(start: Description | None, options: PretrainOptions) -> None:
    if start and isinstance(start.spec.backbone, StaticSpec):
        raise OptionError(
            f"{start.name} holds only the finished vectors, so their training cannot go on. Pass --family "
            f"{start.family.name} and all of the text, or start another family's table from them with --vectors."
        )
    if strays := list(only(options, VectorOptions)):
        raise OptionError(f"{flag(strays[0])} is for word2vec, glove and fasttext. Leave it out.")


def _require_teachable(teacher: Description | None, options: PretrainOptions) -> None:
    if not teacher:
        return
    if teacher.tokenizer.lexicon:
        raise ModelError(f"{teacher.name} reads whole words, which no student does. Choose another --teacher.")
    if teacher.spec.backbone.decoder:
        raise ModelError(f"{teacher.name} is an encoder-decoder, which cannot be distilled. Choose another --teacher.")
    if teacher.task not in (*_CLASSIFYING, None) or teacher.spec.features or teacher.settings.get("both_orders"):
        raise ModelError(f"{teacher.name} is neither a language model nor a plain classifier. Choose another teacher.")
    strays = [flag(name) for name in only(options, NoiseOptions) if name != "exponent"]
    strays += [term for term in terms_of(options.get("objective", "distill")) if term != "distill"]
    if teacher.task and strays:
        raise OptionError(f"A student of the classifier {teacher.name} learns only its classes. Leave out {strays[0]}.")


def _architecture(
    options: PretrainOptions, start: Description | None, teacher: Description | None
) -> tuple[Family, Config]:
    shape = only(options, ShapeOptions)
    if start:
        allowed = {"vocab_size"} if needs_words(start) else set()
        if strays := [name for name in _FOR_NEW_MODELS if name in options.keys() - allowed]:
            raise OptionError(f"--model brings its own architecture and tokenizer, so leave out {flag(strays[0])}.")
        dropout: ShapeOptions = {"dropout": options["dropout"]} if "dropout" in options else {}
        return start.family, resized(start.family, start.config, dropout) if dropout else start.config
    if "vocab_size" in options and {"teacher", "tokenizer", "generator"} & options.keys():
        raise OptionError("--vocab-size is for a tokenizer that is learned, and this one is reused. Leave it out.")
    if teacher and "size" not in options:  # the teacher's shape, at half its depth
        backbone = teacher.spec.backbone
        family = _family(options.get("family", teacher.family.name))
        like: ShapeOptions = {"depth": max(1, backbone.layers // 2)}
        if family is teacher.family:
            return family, resized(family, teacher.config, like | shape)
        like |= {"width": backbone.width, "context": usual_context(teacher)}
        if "width" not in options and family.is_in_transformers and isinstance(backbone, TransformerSpec):
            like["heads"] = backbone.stack.attentions[0].heads
        return family, resized(family, family.config("tiny"), like | shape)
    if "family" not in options and not teacher:
        raise OptionError("Pass --family for a new model, such as --family bert, or --model to go on from one.")
    family = teacher.family if teacher and "family" not in options else _family(options["family"])
    size = size_of(family, options)
    return family, resized(family, family.config(size), ({"context": _TINY_CONTEXT} if size == "tiny" else {}) | shape)


def _family(name: str) -> Family:
    if name.lower() not in FAMILIES:
        guess = get_close_matches(name.lower(), FAMILIES, n=1)
        mend = f"Did you mean {guess[0]}?" if guess else "`polyseme families` lists them."
        raise OptionError(f"There is no family {name!r}. {mend}")
    return FAMILIES[name.lower()]


def _within_limits(options: PretrainOptions, usual: int, readers: Sequence[Description]) -> int:
    """The context. Every checkpoint involved must be able to read it."""
    context = options.get("context", usual)
    for reader in readers:
        limit = reader.spec.backbone.token_limit or context
        if options.get("context", 0) > limit:
            raise OptionError(f"{reader.name} reads at most {limit:,} tokens. Pass a --context of that or less.")
        context = min(context, limit)
    return context
