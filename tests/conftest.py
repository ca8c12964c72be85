import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    if "POLYSEME_SHARED" not in os.environ:
        pytest.skip("POLYSEME_SHARED does not name the folder of real data")
    return Path(os.environ["POLYSEME_SHARED"])
