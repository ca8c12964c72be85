from contextlib import contextmanager

import pytest


@contextmanager
def files_limited_to(size):
    """The system itself refuses to write more, in whichever library, as on a disk that has filled up."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
