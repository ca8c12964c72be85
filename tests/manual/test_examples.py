import numpy as np
import pytest

import polyseme
from tests.manual.pages import PAGES, blocks

RUN_ELSEWHERE = {"serving.md", "other-tools.md"}


@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_ELSEWHERE and blocks(page)])
def test_the_examples_run(run_page, page):
    run_page(page)


def test_onnx_runtime_gives_what_polyseme_does(run_page):
    recipe = run_page("other-tools.md")
    classifier, embedder = (polyseme.load(name, precision="fp32") for name in ("sentiment", "embedder"))
    for texts in ["good"], ["the film was very bad and it was a poor plot " * 3, "영화 좋다", "a [SEP] </s> b", ""]:
        scores = [list(result.scores.values()) for result in classifier.predict(texts)]
        np.testing.assert_allclose(recipe["classify"](texts), scores, rtol=0, atol=1e-5)
        np.testing.assert_allclose(recipe["embed"](texts), embedder.embed(texts), rtol=0, atol=1e-5)
