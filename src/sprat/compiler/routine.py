"""One kernel, called straight from Python on the calling thread."""

import ctypes
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import jit
from sprat.compiler.kernel import Call
from sprat.compiler.memory import address_of
from sprat.compiler.target import host_target

P = ParamSpec("P")


class Routine:
    """Built from a kernel with a `slot` for each array and an `integer` for each run-time number.

    Any number of threads may call it at once, and the GIL is released meanwhile. It checks nothing:
    the caller vouches that the arrays match their slots and that indices are in range.
    """

    def __init__(self, kernel: Callable[P, None], *args: P.args, **_: P.kwargs) -> None:
        call = Call(kernel, *args)
        (self._code,) = jit.load([call], host_target())
        self._function = jit.ENTRY(self._code.address)
        self._words = ctypes.c_int64 * (1 + len(call.operands))

    def __call__(self, *operands: NDArray[Any] | int) -> None:
        workspace = np.empty(self._code.workspace_bytes, np.uint8) if self._code.workspace_bytes else 0
        words = [item if isinstance(item, int) else address_of(item) for item in (workspace, *operands)]
        self._function(self._words(*words), 0)
