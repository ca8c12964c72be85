"""The checkpoints that a run starts from: a model that can read the data, and perhaps word vectors."""

from polyseme.catalog import defaults
from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples, Text
from polyseme.errors import ModelError
from polyseme.files import Place
from polyseme.reports.terminal import say
from polyseme.spec import StaticSpec
from polyseme.text.script import non_latin_share


def default_model(examples: Examples) -> str:
    is_latin = all(non_latin_share(side) <= defaults.MOST_FOREIGN_LETTERS for side in _sides(examples))
    name = _defaults(examples)[not is_latin]
    if name is None:
        raise ModelError(
            f"There is no default model for {examples.task} in this script. Pass --model; {_ask(examples)}."
        )
    say(f"Starting from {name} ({defaults.LICENCES[name]} licence); --model chooses another.")
    return name


def require_readable(start: Description, examples: Examples) -> None:
    share, other = max(map(start.tokenizer.unreadable_share, _sides(examples))), _defaults(examples)[1]
    if share > defaults.MOST_UNREADABLE_LETTERS:
        mend = f"Try another; {_ask(examples)}" if other in (None, start.name) else f"Try --model {other}"
        raise ModelError(f"{start.name} cannot read {share:.0%} of the letters in {examples.name}. {mend}.")


def static_model(name: Place) -> Description:
    vectors = Description.read(name)
    if not isinstance(vectors.spec.backbone, StaticSpec):
        raise ModelError(f"--vectors takes word2vec, GloVe or fastText vectors, and {name} is {vectors.family.name}.")
    return vectors


def _defaults(examples: Examples) -> tuple[str, str | None]:
    return defaults.BY_TASK.get(examples.task, (defaults.ENGLISH, defaults.MULTILINGUAL))


def _sides(examples: Examples) -> list[list[Text]]:
    return [examples.texts, examples.labels] if examples.task in ("seq2seq", "lm") else [examples.texts]


def _ask(examples: Examples) -> str:
    return f"`polyseme families --task {examples.task} --language CODE` names one"
