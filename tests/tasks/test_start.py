"""What the command loads before it knows its work."""

import subprocess
import sys
from importlib.metadata import distributions

from needs import lack

import sprat


def test_numpy_loads_only_after_its_threads_are_limited():
    code = "import sys, sprat.cli.app; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_version(cli):
    if not any(distributions(name="sprat")):
        lack("Sprat runs from its source here, and only an install has a version")
    assert cli("--version").out == f"sprat {sprat.__version__}\n"
