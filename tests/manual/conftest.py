import re
import shutil
from functools import cache
from pathlib import Path

import pytest

import polyseme
from polyseme.cli import app, main
from polyseme.training.schedule import Schedule
from tests.manual.pages import blocks, commands
from tests.manual.stand_ins import MAKERS, pooled_encoder
from tests.tasks.word_models import elmo

# These programs are not run. A `polyseme` command is only parsed if one of them starts it, if it has a placeholder,
# or if it would listen, write in the home folder or need public data sets.
NOT_RUN = {"pip", "python", "source", "make", "pytest", "torchrun", "grep"}
PLACEHOLDER = re.compile(r"MODEL|DATA")
OUT_OF_REACH = re.compile(r"polyseme serve|--install-completion|examples/plans/")
DEFAULT_MODELS = "intfloat/e5-small-v2 distilbert/distilroberta-base sentence-transformers/all-MiniLM-L6-v2 "
DEFAULT_MODELS += "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MOST_STEPS = 2


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, classifier):
    """By name, a function that gives its path."""

    @cache
    def made(maker):
        maker(path := tmp_path_factory.mktemp("stand-in") / "it")
        return path

    def embedder(path):
        polyseme.load(made(pooled_encoder)).save(path)

    makers = MAKERS | {
        ("sentiment", "my-classifier"): lambda path: shutil.copytree(classifier, path),
        ("embedder",): embedder,
        ("my-elmo",): lambda path: elmo(path, ["bank"]),
    }
    return {name: lambda maker=maker: made(maker) for names, maker in makers.items() for name in names}


@pytest.fixture
def run_page(stand_ins, tmp_path, monkeypatch):
    """Runs a page's examples in order, with every training cut short, and gives the variables of its Python."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    set_up = Schedule.__init__

    def set_up_briefly(schedule, steps, *others, **named):
        set_up(schedule, min(steps, MOST_STEPS), *others, **named)

    monkeypatch.setattr(Schedule, "__init__", set_up_briefly)

    def run(page):
        examples = [(language, _hurried(code)) for language, code in blocks(page)]
        _supply(stand_ins, " ".join([DEFAULT_MODELS, *(code for _, code in examples)]))
        for code in (code for language, code in examples if language == "toml"):
            Path("plan.toml").write_text(code, encoding="utf-8")
        variables = {"polyseme": polyseme, "__name__": "example"}
        for language, code in examples:
            if language == "python":
                exec(compile(code, f"an example in {page}", "exec"), variables)
            for words in commands(code) if language == "sh" else ():
                _run(words)
        return variables

    return run


def _hurried(code):
    code = code.replace("seeds = 3", "seeds = 1").replace("polyseme compare ", "polyseme compare --seeds 1 ")
    return re.sub(r"(--minutes |minutes=)\d+", r"\g<1>0.001", code)


def _supply(stand_ins, code):
    """Those that the code names and does not write itself."""
    written = re.findall(r'\bout[ =]"?([^\s"]+)', code)
    for name, made in stand_ins.items():
        if name not in written and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code):
            Path(name).parent.mkdir(exist_ok=True)
            (shutil.copytree if made().is_dir() else shutil.copy)(made(), name)


def _run(words):
    line = " ".join(words)
    assert words[0] in {"polyseme", *NOT_RUN}, f"Neither run nor listed as not run: {line}"
    if "polyseme" not in words:
        return
    arguments = words[words.index("polyseme") + 1 :]
    if re.search(r"[(\[](DATA|--)", line):  # a synopsis
        flags = {name for each in app[arguments[0]].assemble_argument_collection() for name in each.names}
        assert set(re.findall(r"--[\w-]+", line)) <= flags, line
    elif words[0] != "polyseme" or any(map(PLACEHOLDER.fullmatch, words)) or OUT_OF_REACH.search(line):
        app.parse_args(arguments, exit_on_error=False, print_error=False)
    else:
        main(arguments)
