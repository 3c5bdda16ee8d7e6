"""Where the benchmarks find real data, and where they keep what the next run can use again."""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.report import SKIPPED

ROOT = Path(__file__).resolve().parents[1]
KEPT = ROOT / ".bench"
INPUTS = KEPT / "inputs"


def real(name):
    """A path in the folder that SPRAT_DATA names. Without that, the benchmark ends here."""
    if not os.environ.get("SPRAT_DATA"):
        print(f"{SKIPPED}it needs {name} in the folder that SPRAT_DATA names")
        sys.exit()
    return Path(os.environ["SPRAT_DATA"], name).resolve()


def kept(name, make):
    """A file or folder that `make(path)` writes once. An interrupted run leaves no half of it."""
    if not (INPUTS / name).exists():
        INPUTS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=INPUTS) as folder:
            make(Path(folder, name))
            if not (INPUTS / name).exists():  # another benchmark may have been quicker
                Path(folder, name).rename(INPUTS / name)
    return INPUTS / name


def unpacked(archive, name):
    """The folder of this name in an archive of the real data."""
    source = real(archive)

    def extract(path):
        with tarfile.open(source) as files:
            files.extractall(path.parent, filter="data")

    return kept(name, extract)


def hapt_files():
    return real("imu/hapt_train.csv.xz"), real("imu/hapt_test.csv.xz")
