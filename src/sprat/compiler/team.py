"""The process's helper threads, and the way from Python into the native runtime."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import jit, runtime
from sprat.compiler.ir import I64
from sprat.compiler.kernel import STEP, Call
from sprat.compiler.memory import aligned_zeros
from sprat.compiler.program import slot
from sprat.compiler.target import runnable_targets
from sprat.compiler.tensor import ANY


@functools.cache
def _code(kernel: Callable[..., None], arrays: int) -> jit.Code:
    return jit.load([Call(kernel, *[slot((ANY,), I64)] * arrays, STEP)], runnable_targets()["scalar"])[0]


def _entry(kernel: Callable[..., None], *arrays: NDArray[Any]) -> Callable[[int], None]:
    """A function of the runtime, with its arrays filled in. The caller keeps them alive."""
    arguments = (ctypes.c_int64 * (1 + len(arrays)))(0, *[array.ctypes.data for array in arrays])
    return functools.partial(jit.ENTRY(_code(kernel, len(arrays)).address), arguments)


class _Team:
    def __init__(self) -> None:
        self.state = aligned_zeros((runtime.TEAM_WORDS,), np.int64)
        self.reset()

    def reset(self) -> None:
        """Also runs in a forked child, which has none of its parent's threads."""
        self.state[:] = 0
        self.busy = threading.Lock()
        self.alarms: list[threading.Lock] = []  # a helper sleeps on its own, and a release wakes it

    def wake(self, helpers: int) -> None:
        while len(self.alarms) < helpers:
            self._hire()
        for alarm in self.alarms[:helpers]:
            if alarm.locked():
                alarm.release()

    def _hire(self) -> None:
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self.state[runtime.YIELD] = ctypes.cast(give_way, ctypes.c_void_p).value
        assist, alarm, home = _entry(runtime.assist, self.state), threading.Lock(), len(self.alarms) + 1

        def serve() -> None:
            while alarm.acquire():
                assist(home)

        threading.Thread(target=serve, name=f"sprat-{home}", daemon=True).start()
        self.alarms.append(alarm)


_team = _Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.reset)


def runner(table: NDArray[np.int64]) -> Callable[[int], None]:
    """A function that runs a table up to a step, on a thread for each shard if the team is free."""
    alone = _entry(runtime.run_alone, table)
    helpers = int(table[runtime.SHARDS]) - 1
    if not helpers:
        return alone
    lead = _entry(runtime.lead, _team.state, table)

    def run(stop: int) -> None:
        if _team.busy.locked():
            alone(stop)
            return
        with _team.busy:
            _team.wake(helpers)
            lead(stop)

    return run
