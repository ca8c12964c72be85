"""The examples and the limits in docs/serving.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

from polyseme.cli.commands import app
from polyseme.server.limits import Limits

PAGE = (Path(__file__).parents[2] / "docs" / "serving.md").read_text(encoding="utf-8")


def test_the_commands_parse():
    lines = re.findall(r"polyseme (serve \w[^`\n]*)", PAGE)
    assert [app.parse_args(shlex.split(line), exit_on_error=False)[0].__name__ for line in lines] == ["serve"] * 3


def test_the_request_is_answered(classifying):
    route, header, body = re.search(r"curl http://[\d.:]+(\S+) -H '(.+?)' \\\s+-d '(.+?)'", PAGE).groups()
    reply = classifying.post(route, content=body, headers=[header.split(": ")]).json()
    assert [each["input"][0] for each in reply["results"]] == json.loads(body)["inputs"]


@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_program_runs(writing, model_of, capsys):
    exec(re.search(r"```python\n(.+?)```", PAGE, re.DOTALL)[1].replace("http://127.0.0.1:8000", writing.server.url))
    assert [capsys.readouterr().out] == model_of("lm").generate(["Once upon a time"], max_new_tokens=20)


def test_the_limits_are_the_defaults():
    stated = re.findall(r"\| ([\d,]+)( MiB)? \| `--([\w-]+)`", PAGE)
    assert {
        flag.replace("-", "_"): int(count.replace(",", "")) << 20 * bool(unit) for count, unit, flag in stated
    } == vars(Limits())
