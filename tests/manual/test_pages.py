import re
from urllib.parse import unquote

import pytest

from polyseme.cli import app, reference
from tests.manual.pages import FENCE, PAGES, ROOT, text_of


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(path):
    return [unquote(link) for link in re.findall(r"\]\(([^)\s]+)\)", prose(path)) if "://" not in link]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in links(PAGES[page]):
        file, _, anchor = link.partition("#")
        target = PAGES[page].parent / (file or page)
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page}" for page in PAGES if page != "README.md"} <= set(links(PAGES["README.md"]))


def test_no_page_asks_pip_for_polyseme_by_name():
    assert [page for page in PAGES if re.search(r"pip install .?polyseme(?!\S* @)", text_of(page))] == []


def test_the_reference_is_current_and_has_every_flag():
    assert text_of("reference.md") == reference.page(), "run `make docs`"
    commands = [app[name] for name in app if not name.startswith("-")]
    flags = {each.name for command in commands for each in command.assemble_argument_collection() if each.keys}
    assert len(flags) > 100 and flags <= set(re.findall(r"`(--[\w-]+)`", text_of("reference.md")))


def test_the_steps_for_adding_name_what_exists():
    steps = " ".join(text_of("architecture.md").partition("## Adding to it")[2].partition("\n## ")[0].split())
    places = re.findall(r"(?:`(\w+)`, in )?`([\w/]+\.py)`", steps)
    assert len(places) > 15
    for name, file in places:
        source = (ROOT / ("" if file.startswith("tests") else "src/polyseme") / file).read_text(encoding="utf-8")
        assert not name or re.search(rf"^(def |class )?{name}\b", source, re.MULTILINE), (name, file)
