import signal
import subprocess
from pathlib import Path

import pytest
from needs import need
from robustness.fuzzing import script, succeeded


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    need("cc")
    path, source = tmp_path_factory.mktemp("guard") / "guard.so", Path(__file__).with_name("guard_pages.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.mark.parametrize(
    "job",
    [
        *["models:5", "formulas:1", "files:1", "loaders:10", "photos:6"],
        *[pytest.param(job, marks=pytest.mark.slow) for job in ("frozen:6", "sparse_rows:3")],
    ],
)
def test_kernels_stay_inside_their_memory(library, job):
    succeeded(script("guarded", library, job))


@pytest.mark.slow
def test_int8_and_streams_stay_inside_their_memory(library):
    succeeded(script("guarded", library, "exports:2"))


@pytest.mark.parametrize(
    ("what", "place"), [("buffer", 15), ("buffer", 16), ("buffer", -1), ("array", 16), ("parameter", -1)]
)
def test_a_read_of_one_value_too_far_is_caught(library, what, place):
    process = script("guarded", library, "stray:1", what, place, SPRAT_FUZZ="1")
    process.communicate()
    assert process.returncode in ((0,) if 0 <= place < 16 else (-signal.SIGSEGV, -signal.SIGBUS))
