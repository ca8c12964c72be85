"""The checkpoint that a run starts from: one that can read the data."""

from polyseme.catalog import defaults
from polyseme.checkpoint.description import Description
from polyseme.data.examples import Examples
from polyseme.errors import ModelError
from polyseme.reports.terminal import say
from polyseme.text.script import non_latin_share


def default_model(examples: Examples) -> str:
    is_latin = non_latin_share(examples.texts) <= defaults.MOST_FOREIGN_LETTERS
    name = defaults.ENGLISH if is_latin else defaults.MULTILINGUAL
    say(f"Starting from {name} ({defaults.LICENCES[name]} licence); --model chooses another.")
    return name


def require_readable(start: Description, examples: Examples) -> None:
    share = start.tokenizer.unreadable_share(examples.texts)
    if share > defaults.MOST_UNREADABLE_LETTERS:
        mend = "a model made for its language" if start.name == defaults.MULTILINGUAL else defaults.MULTILINGUAL
        raise ModelError(f"{start.name} cannot read {share:.0%} of the letters in {examples.name}. Try --model {mend}.")
