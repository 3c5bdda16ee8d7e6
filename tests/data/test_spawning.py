"""Loading in processes that start afresh, as on Windows and macOS."""

import subprocess
import sys

SCRIPT = """
import multiprocessing
import numpy as np
from sprat import data

class Rows:
    def __init__(self):
        self.rows, self.calls = np.ones((4, 100_000)), multiprocessing.Value("i")  # more than a pipe holds

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.calls.value += 1
        return self.rows[index]

multiprocessing.set_start_method("spawn", force=True)
if {guard}:
    rows = Rows()
    print(sum(batch.sum() for batch in data.DataLoader(rows, 2, processes=1)), rows.calls.value)
"""


def run(folder, guard):
    (folder / "loop.py").write_text(SCRIPT.format(guard=guard), encoding="utf-8")
    return subprocess.run([sys.executable, folder / "loop.py"], capture_output=True, text=True, timeout=60)


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    (error,) = [line for line in run(tmp_path, "True").stderr.splitlines() if "ChildProcessError:" in line]
    assert '__name__ == "__main__"' in error and "emory" not in error


def test_a_script_with_one_loads(tmp_path):
    total, calls = run(tmp_path, '__name__ == "__main__"').stdout.split()
    assert (total, calls) == ("400000.0", "4")
