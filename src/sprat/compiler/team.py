"""The process's helper threads, and the way from Python into the native runtime."""

import ctypes
import functools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import jit, runtime
from sprat.compiler.ir import I64
from sprat.compiler.kernel import STEP, Call
from sprat.compiler.memory import address_of, aligned_zeros
from sprat.compiler.program import slot
from sprat.compiler.target import runnable_targets
from sprat.compiler.tensor import ANY

_SHORT_STEP_SECONDS = 5e-4
_STRETCHES, _STRETCH_SECONDS = 3, 1.5e-4  # of a trial
_SECONDS_BETWEEN_TRIALS = 0.03
_WAKING_SECONDS = 1e-3  # for sleeping helpers to wake and fill their caches


@functools.cache
def _code(kernel: Callable[..., None], arrays: int) -> tuple[Callable[..., None], jit.Code]:
    (code,) = jit.load([Call(kernel, *[slot((ANY,), I64)] * arrays, STEP)], runnable_targets()["scalar"])
    return jit.ENTRY(code.address), code


def _entry(kernel: Callable[..., None], *arrays: NDArray[Any]) -> Callable[[int], None]:
    """A function of the runtime, with its arrays filled in. The caller keeps them alive."""
    arguments = (ctypes.c_int64 * (1 + len(arrays)))(0, *map(address_of, arrays))
    return functools.partial(_code(kernel, len(arrays))[0], arguments)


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
    """A function that runs a table up to a step."""
    alone = _entry(runtime.run_alone, table)
    return alone if table[runtime.SHARDS] == 1 else _SharedRun(table, alone).run


def run_each(runs: list[tuple[Any, int]]) -> None:
    """Tables up to their stops, one after the other on this thread."""
    words = np.array([(address_of(table), stop) for table, stop in runs], np.int64)
    _entry(runtime.run_each, words)(len(runs))


class _SharedRun:
    """Runs a table on a thread for each shard, unless the team is busy or one thread is faster.

    Cores that share no cache can take longer to pass a short step's data than to compute it. The
    result is the same either way, so short steps try the other way now and then.
    """

    def __init__(self, table: NDArray[np.int64], alone: Callable[[int], None]) -> None:
        self.words, self.helpers = table.data, int(table[runtime.SHARDS]) - 1
        self.alone, self.lead = alone, _entry(runtime.lead, _team.state, table)
        self.prefers_alone = False
        self.usual: deque[float] = deque(maxlen=_STRETCHES)  # seconds a step, of late
        self.trial: deque[float] | None = None
        self.next_trial = self.trial_end = 0.0

    def run(self, stop: int) -> None:
        words = self.words
        while (steps := stop - words[runtime.CURRENT_STEP]) and not words[runtime.HALTED]:
            if trying := self.trial is not None:
                steps = min(steps, 1 + int(_STRETCH_SECONDS / self.usual[-1]))
            began = time.perf_counter()
            (self._together if self.prefers_alone == trying else self.alone)(
                words[runtime.CURRENT_STEP] + steps
            )
            now = time.perf_counter()
            (self.usual if self.trial is None else self.trial).append((now - began) / steps + 1e-9)
            if trying or now > self.next_trial:
                self._review(now)

    def _review(self, now: float) -> None:
        if self.trial is None:
            if len(self.usual) == _STRETCHES and (
                self.prefers_alone or min(self.usual) < _SHORT_STEP_SECONDS
            ):
                self.trial, self.trial_end = (
                    deque(maxlen=_STRETCHES),
                    now + _WAKING_SECONDS * self.prefers_alone,
                )
        elif len(self.trial) == _STRETCHES and now >= self.trial_end:
            if min(self.trial) < min(self.usual):
                self.prefers_alone = not self.prefers_alone
                self.usual.extend(self.trial)
            # A trial alone is dear on many cores. One together is slow only while the machine is busy.
            wait = 0.0 if self.prefers_alone else 200 * min(self.trial)
            self.next_trial = now + max(_SECONDS_BETWEEN_TRIALS, wait)
            self.trial = None

    def _together(self, stop: int) -> None:
        if _team.busy.locked():
            self.alone(stop)
            return
        with _team.busy:
            _team.wake(self.helpers)
            self.lead(stop)
