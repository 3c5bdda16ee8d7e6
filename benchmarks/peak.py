"""The rate at which all cores together multiply matrices."""

import time

import numpy as np

from sprat.compiler import Executable, Program
from sprat.compiler.cpus import usable_cpus
from sprat.kernels.copy import fill
from sprat.kernels.matmul.product import matmul


def _product(y, a, b):
    matmul("ni,io->no", y, a, b)


def _rate(run, multiply_adds):
    seconds = []
    for _ in range(8):
        began = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - began)
    return multiply_adds / min(seconds)


def matmul_peak():
    """Multiply-adds a second: the better of NumPy on large matrices and Sprat's kernel in the cache."""
    program = Program(usable_cpus())
    y, a, b = program.empty((192, 64)), program.empty((192, 256)), program.empty((256, 64))
    for tensor in a, b:
        program.call(fill, tensor, 1.0)
    program.pause()
    program.call(_product, y, a, b)
    executable, large = Executable(program), np.ones((1536, 1536), np.float32)
    executable.run()
    own = _rate(lambda: executable.run(0, 500, section=1), 500 * program.shards * 192 * 256 * 64)
    return max(own, _rate(lambda: large @ large, 1536**3))
