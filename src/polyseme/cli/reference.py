"""Writes docs/reference.md: `make docs`."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_type_hints, is_typeddict

import polyseme
from polyseme import errors, results
from polyseme.catalog.guide.page import table
from polyseme.cli.commands import app
from polyseme.options.checking import flag
from polyseme.reports.analysis import Analysis
from polyseme.reports.comparison import Comparison, Row
from polyseme.sklearn import TextClassifier

_PAGE = """\
<!-- `make docs` writes this page from the code. Change it there. -->
# Reference

[Commands](#commands) · [Python](#python) · [Options](#options) · [Results](#results) · [Errors](#errors)

## Commands

Each takes `--help`. [Installing](install.md) covers `polyseme --version` and `--install-completion`.

{commands}

## Python

`Place` is a path. `Data` is a path, a list, a data frame or a dataset: see [data](data.md#formats).

{functions}

## Options

A flag is a keyword in Python: `--batch-size` is `batch_size=`. One that is left out is chosen for you.

{options}

## Results

They are in `polyseme.results`, except the last three.

{results}

## Errors

They are in `polyseme.errors`. On the command line, each is a short message and exit code 2.

{errors}
"""


def page() -> str:
    commands = [app[name] for name in app if not name.startswith("-")]
    functions = {f"polyseme.{name}": getattr(polyseme, name) for name in polyseme.__all__}
    functions = {name: each for name, each in functions.items() if inspect.isfunction(each)}
    takers = [*(each.default_command for each in commands), *functions.values(), *_members(polyseme.Model).values()]
    groups = {group.__name__: group for each in takers for group in _groups_of(each)}
    return _PAGE.format(
        commands="\n\n".join(map(_command, commands)),
        functions=_joined(
            *(_function(name, each) for name, each in functions.items()),
            _class("polyseme.Model", polyseme.Model),
            _class("polyseme.sklearn.TextClassifier", TextClassifier),
        ),
        options=_joined(*(_options(groups[name]) for name in sorted(groups))),
        results=_joined(*(_class(each.__name__, each) for each in [*_classes(results), Analysis, Comparison, Row])),
        errors=table({"Error": f"`{each.__name__}`", "Meaning": _about(each)} for each in _classes(errors)),
    )


def _command(command: Any) -> str:
    rows = [
        {
            "Argument": f"`{argument.name.lstrip('-').upper() if argument.index is not None else argument.name}`",
            "Meaning": " ".join(["Required."] * bool(argument.required) + [argument.parameter.help or ""]),
        }
        for argument in command.assemble_argument_collection(parse_docstring=False)
        if not argument.keys and not argument.children
    ]
    function = command.default_command
    return _joined(f"### polyseme {command.name[0]}", _about(function), table(rows), _takes(function))


def _function(name: str, function: Callable[..., Any]) -> str:
    return _joined(f"### {name}", f"`{_signature(name, function)}`", _about(function), _takes(function))


def _class(name: str, kind: type) -> str:
    rows = [{"Member": f"`{field}: {hint}`", "Meaning": note} for field, hint, note in _fields(kind)]
    for member, function in _members(kind).items():
        meaning = f"{_about(function)} {_takes(function)}".strip()
        rows.append({"Member": f"`{_signature(member, function, vars(kind)[member] is function)}`", "Meaning": meaning})
    bases = [f"Extends {base.__name__}." for base in kind.__bases__ if base.__module__ == kind.__module__]
    return _joined(f"### {name}", " ".join([_about(kind), *bases]).strip(), table(rows))


def _options(group: type) -> str:
    rows = []
    for name, hint, note in _fields(group):
        choices = [each for each in get_args(group.__annotations__[name]) if isinstance(each, str)]
        rows.append({"Flag": f"`{flag(name)}`", "Value": ", ".join(choices) or f"`{hint}`", "Meaning": note})
    return _joined(f"### {_title(group).capitalize()} options", table(rows))


def _takes(function: Any) -> str:
    links = [f"[{_title(each)}](#{_title(each)}-options)" for each in _groups_of(function)]
    return f"Options: {', '.join(dict.fromkeys(links))}." if links else ""


def _groups_of(function: Any) -> Iterator[type]:
    """The classes that declare its options."""

    def within(hint: Any) -> Iterator[type]:
        if is_typeddict(hint) and any(_fields(hint)):
            yield hint
        for part in (*get_args(hint), *getattr(hint, "__orig_bases__", ())):
            yield from within(part)

    hints = get_type_hints(function, localns={"polyseme": polyseme})
    return (group for name, hint in hints.items() if name != "return" for group in within(hint))


def _title(group: type) -> str:
    return re.sub("(?<=.)([A-Z])", r"-\1", group.__name__.removesuffix("Options")).lower()


def _fields(kind: type) -> Iterator[tuple[str, str, str]]:
    """Each one's name and type, and the comment beside it or the string under it."""
    lines, node = _source(kind)
    for field, after in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(field, ast.AnnAssign):
            under = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
            note = under or lines[field.lineno - 1].partition("  # ")[2]
            yield ast.unparse(field.target), ast.unparse(field.annotation), " ".join(note.split())


def _members(kind: type) -> dict[str, Any]:
    """Its own public methods and properties, as functions."""
    found = {name: getattr(each, "fget", each) for name, each in vars(kind).items() if not name.startswith("_")}
    return {name: each for name, each in found.items() if inspect.isfunction(each)}


def _signature(name: str, function: Any, is_called: bool = True) -> str:
    """As it is written, with the names that the source gives its types."""
    node = _source(function)[1]
    arguments = re.sub(r"^self(, )?|: Unpack\[\w+\]", "", ast.unparse(node.args)).replace("=", " = ")
    returns = ast.unparse(node.returns).strip("'")
    return f"{name}({arguments}) -> {returns}" if is_called else f"{name}: {returns}"


def _source(thing: Any) -> tuple[Sequence[str], Any]:
    source = textwrap.dedent(inspect.getsource(thing))
    return source.splitlines(), ast.parse(source).body[0]


def _about(thing: Any) -> str:
    return " ".join((ast.get_docstring(_source(thing)[1]) or "").split())


def _classes(module: Any) -> Iterable[type]:
    return [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
