"""Eight threads make a model's very first calls at once, while every lazy cache is still empty."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polyseme
from tests.support import reviews, run_python, tiny_model

PRECISIONS = ["fp32", "int8"]


def work(model, job):
    texts = [row["text"] for row in reviews(3 if job < 4 else 100, job)]  # enough for kernels to share out
    match job % 4:
        case 0:
            return model.embed(texts)
        case 1:
            return np.array(model.logprob(texts))
        case 2 if model.description.family.name == "bert":
            return np.array([[each.score for each in fill.candidates] for fill in model.predict(["a [MASK]"] * job)])
        case 2:
            return [each.text for each in model.predict(texts, max_new_tokens=4)]
        case _ if model.description.family.name == "bert":
            return np.concatenate([layers[-1] for layers in model.hidden_states(texts)])
        case _:
            return model.generate(texts, max_new_tokens=4, temperature=1.0, seed=job)


def compare(folder, precision, **options):
    model, start = polyseme.load(folder, precision=precision, device="cpu", **options), threading.Barrier(8, timeout=60)

    def begin(job):
        start.wait()
        return work(model, job)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(begin, range(8)))
    finally:
        sys.setswitchinterval(interval)
    alone = polyseme.load(folder, precision=precision, device="cpu", **options)
    for job, result in enumerate(together):
        if isinstance(result, list):
            assert result == work(alone, job)
        else:
            np.testing.assert_allclose(result, work(alone, job), rtol=1e-5, atol=1e-5)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    kinds = {"gpt2": "AutoModelForCausalLM", "bert": "AutoModelForMaskedLM"}
    made = {family: tmp_path_factory.mktemp(family) for family in kinds}
    for family, folder in made.items():
        tiny_model(folder, family, kinds[family])
    return made


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_first_calls_at_once(folders, family, precision):
    compare(folders[family], precision)


def test_first_calls_of_a_process_without_openmp(folders):
    code = "import sys; from tests.faults.test_threads import *\n"
    code += "for precision in PRECISIONS: compare(sys.argv[1], precision, threads=2)"
    run_python(code, folders["gpt2"], NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="2")
