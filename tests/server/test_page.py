"""The page at /, in headless Chromium."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.serving import Turnstile, metric, serving, wait_until

MARKUP = "😀 영화 좋다 <img src=x onerror=\"document.title='run'\"> 한국어 <b>good</b> &amp;"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser, model_of):
    @contextmanager
    def visiting(task, **options):
        with serving(model_of(task), **options) as client, browser.new_page() as page:
            fetched, faults = [], []
            page.on("request", lambda request: fetched.append(request.url))
            page.on("pageerror", faults.append)
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.goto(client.server.url)
            page.client = client
            yield page
            assert all(url.startswith(client.server.url) for url in fetched) and not faults
            assert page.locator("img, b, i").count() == 0 and page.title() != "run"

    return visiting


def ask(page, *texts, wait=True):
    for place, text in enumerate(texts):
        page.locator("textarea").nth(place).fill(text)
    page.get_by_role("button", name="Run").click()
    if wait:
        expect(page.locator("#status")).to_contain_text("Took")


def test_labels_are_bars(visit, model_of):
    scores = sorted(model_of("entail").predict([MARKUP])[0].scores.items(), key=lambda item: -item[1])
    with visit("entail") as page:
        ask(page, MARKUP)
        assert page.locator(".bar .name").all_text_contents() == [name for name, _ in scores]
        widths = [page.locator(part).first.bounding_box()["width"] for part in (".fill", ".track")]
        assert widths[0] / widths[1] == pytest.approx(scores[0][1], abs=0.01)
        ask(page, "a", "영화")
        expect(page.locator(".chosen .share")).to_have_text(
            f"{model_of('entail').predict([('a', '영화')])[0].score:.1%}"
        )


def test_entities_are_highlighted_in_the_text_as_typed(visit, model_of):
    spans = model_of("tag").predict([MARKUP])[0].spans
    with visit("tag") as page:
        ask(page, MARKUP)
        marks = [(mark.text_content(), mark.get_attribute("data-label")) for mark in page.locator("mark").all()]
        assert marks == [(span.text, span.label) for span in spans] and len(marks) > 2
        assert page.locator("#result").text_content() == MARKUP


def test_an_answer_is_highlighted_in_its_context(visit, model_of):
    [answer] = model_of("answer").predict([("영화 공부", MARKUP)])
    with visit("answer") as page:
        ask(page, "영화 공부", MARKUP)
        assert page.locator("mark").all_text_contents() == [answer.text] and answer.start > 0
        assert page.locator("#result").text_content() == MARKUP


def test_choices_masks_and_cosines(visit, model_of):
    with visit("choose") as page:
        ask(page, "영화", "좋다\n<b>bad</b>\n")
        assert (
            page.locator(".chosen .name").text_content()
            == model_of("choose").predict([("영화", "좋다", "<b>bad</b>")])[0].text
        )
    with visit("fill-mask") as page:
        ask(page, "영화")
        expect(page.get_by_role("alert")).to_contain_text("There is no [MASK]")
        ask(page, "영화 [MASK]")
        expect(page.locator(".bar")).to_have_count(5)
    with visit(None) as page:
        ask(page, "영화", MARKUP)
        first, second = model_of(None).embed(["영화", MARKUP])
        cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
        assert float(page.locator(".figure").text_content()) == pytest.approx(cosine, abs=1e-3)


def test_text_appears_as_it_is_written_and_can_be_stopped(visit, model_of):
    model, prompt = model_of("lm"), "<b>눈이 온다"
    [expected] = model.generate([prompt], max_new_tokens=20)
    with visit("lm", max_new_tokens=20) as page:
        with Turnstile(model) as turnstile:
            turnstile.admit(10)
            ask(page, prompt, wait=False)
            expect(page.locator("#result")).not_to_be_empty()
            assert expected.startswith(so_far := page.locator("#result").text_content()) and so_far != expected
            page.get_by_role("button", name="Stop").click()
            wait_until(lambda: metric(page.client, "queue_requests") == 0)
        ask(page, prompt)
        assert page.locator("#result").text_content() == expected


def test_a_key_is_asked_for(visit):
    with visit("classify", api_key="secret") as page:
        for key, shown in ("wrong", "not this server's key"), ("secret", "감성 분석"):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("body")).to_contain_text(shown)
        page.locator("textarea").fill("영화 좋다")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".chosen .name")).to_have_text("positive")
