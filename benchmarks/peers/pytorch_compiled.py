"""PyTorch with torch.compile, which needs a C++ compiler and up to minutes for each model."""

from functools import partial

import torch

from benchmarks.peers.pytorch import runner
from sprat.compiler.cpus import usable_cpus


def variants(workload, call, x, y):
    torch.compiler.reset()
    layout = torch.channels_last if x.ndim == 4 else torch.contiguous_format
    return {"PyTorch, compiled": partial(runner, workload, call, x, y, usable_cpus(), layout, compiled=True)}
