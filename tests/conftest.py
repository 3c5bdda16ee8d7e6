import os
import tempfile
from pathlib import Path

import pytest

# Tests neither read nor fill the user's own cache.
os.environ.setdefault("SPRAT_CACHE", str(Path(tempfile.gettempdir()) / f"sprat-tests-{os.getuid()}"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of large real data sets."""
    if not os.environ.get("SPRAT_DATA"):
        pytest.skip("SPRAT_DATA does not name the folder of real data sets")
    return Path(os.environ["SPRAT_DATA"])
