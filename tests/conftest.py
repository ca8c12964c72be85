import gc
import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest

import polyseme
from tests.support import reviews, tiny_model

if not find_spec("gensim"):
    collect_ignore = ["vectors/test_predicting.py", "workflows/test_pretrain_vectors.py", "cli/test_vector_commands.py"]
    collect_ignore += ["checkpoint/foreign/test_vector_files.py"]


def pytest_collection_finish():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts out deaf to Ctrl-C
    gc.freeze()  # or each collection would visit all of torch and transformers


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["POLYSEME_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    if "POLYSEME_SHARED" not in os.environ:
        pytest.skip("POLYSEME_SHARED does not name the folder of real data")
    return Path(os.environ["POLYSEME_SHARED"])


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A tiny BERT with no head."""
    tiny_model(folder := tmp_path_factory.mktemp("encoder"), noise=0.02)
    return folder


@pytest.fixture(scope="session")
def classifier(encoder, tmp_path_factory):
    """That BERT, fine-tuned to tell good reviews from bad."""
    folder = tmp_path_factory.mktemp("models") / "감성 분석"
    polyseme.finetune(reviews(200), model=encoder, out=folder, lr=5e-3, epochs=10)
    return folder
