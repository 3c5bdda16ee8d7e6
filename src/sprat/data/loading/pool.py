"""Memory for batches. Fresh pages from the system cost more than filling them, so blocks are used again."""

import math
import weakref
from collections import deque

import numpy as np

from sprat.arrays import Array
from sprat.compiler import DType, Shape, round_up
from sprat.compiler.tensor import ALIGNMENT

MOST_IDLE_BLOCKS = 8
_HUGE_PAGE = 2 << 20


class Pool:
    """A block comes back only when its array, and every view or tensor of it, is gone."""

    def __init__(self) -> None:
        self._idle: deque[memoryview] = deque(maxlen=MOST_IDLE_BLOCKS)
        self._size = 0

    def __reduce__(self) -> tuple[type["Pool"], tuple[()]]:
        return Pool, ()

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """An array that starts on a cache line. Any thread may ask."""
        count = math.prod(shape)
        size = self._size = max(self._size, count * dtype.itemsize)
        try:
            while len(block := self._idle.pop()) < size:
                pass
        except IndexError:
            # NumPy asks for huge pages from two of them on, which saves 511 faults in 512.
            unit = _HUGE_PAGE if size > _HUGE_PAGE // 2 else ALIGNMENT
            fresh = np.empty(round_up(size, unit) + unit, np.uint8)
            block = fresh.data[-fresh.ctypes.data % unit :]
        owner = np.frombuffer(block, dtype, count)  # NumPy makes it the base of all views
        weakref.finalize(owner, self._idle.append, block).atexit = False
        return owner.reshape(shape)
