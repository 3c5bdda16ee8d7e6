import getpass
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from needs import LARGE_PACKAGES, lack

from sprat.graph.running.likeness import SHELF

# Tests neither read nor fill the user's own cache.
os.environ.setdefault("SPRAT_CACHE", str(Path(tempfile.gettempdir()) / f"sprat-tests-{getpass.getuser()}"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of large real data sets."""
    if not os.environ.get("SPRAT_DATA"):
        pytest.skip("SPRAT_DATA does not name the folder of real data sets")
    return Path(os.environ["SPRAT_DATA"])


@contextmanager
def needing_packages():
    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        missing = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        if isinstance(missing, ModuleNotFoundError) and missing.name in LARGE_PACKAGES:
            lack(f"{missing.name} is not installed")
        raise


def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        collect = collector.collect
        collector.collect = needing_packages()(lambda: list(collect()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with needing_packages():
        return (yield)


@pytest.fixture(autouse=True)
def empty_shelf():
    """A test that changes how programs are made must not get another test's."""
    SHELF.clear()
