"""The examples' drivers of emulated chips, and what the benchmarks on them share."""

import re
import runpy
from types import SimpleNamespace

from benchmarks.folders import ROOT
from benchmarks.workloads import WORKLOADS

BOARDS = ROOT / "examples/boards"
board = SimpleNamespace(**runpy.run_path(BOARDS / "board.py"))
device = SimpleNamespace(**runpy.run_path(BOARDS / "stream.py"))


def model_of(name):
    model = WORKLOADS[name].model()
    model.input_shape = WORKLOADS[name].shape
    return model


def stream_bytes(export):
    """The RAM of the stream's state and its arena."""
    sizes = re.search(r"Stream: ([\d,]+) .*? and ([\d,]+) ", str(export)).groups()
    return sum(int(size.replace(",", "")) for size in sizes)
