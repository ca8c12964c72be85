"""The README and the pages under docs/, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page):
    """Each one's language and code. One that names no language is taken for shell, so that it cannot go unrun."""
    return [(language or "sh", code) for language, code in FENCE.findall(text_of(page))]


def commands(code):
    """The words of each line."""
    return [words for line in code.replace("\\\n", " ").splitlines() if (words := shlex.split(line, comments=True))]
