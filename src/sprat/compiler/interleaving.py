"""Work that alternates between Python and native runs: alone, or much of it side by side.

Such work is a generator. It yields each run, and is told whether that has halted. Short jobs go in groups,
whose runs are one native call. Otherwise the GIL would cross between cores for every run, and with it the
interpreter's memory, which takes longer than a small model trains.
"""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from sprat.compiler.executable import Run, run_all
from sprat.compiler.side_by_side import answer_interrupt, cores_at_hand, side_by_side

Result = TypeVar("Result")
Work = Generator[Run, bool, Result]
_ROUND_SECONDS, _MOST_IN_GROUP = 0.012, 16
_BRIEF_PYTHON = 1.5e-3  # seconds between a job's runs. More is likely to be spent without the GIL
_BRIEF_RUNS = 4e-4  # seconds for all of a round's, which do not pay for a change of turns


def carried_out(work: Work[Result]) -> Result:
    has_halted: Any = None
    try:
        while True:
            try:
                executable, start, stop = work.send(has_halted)
            except StopIteration as end:
                result: Result = end.value
                return result
            has_halted = executable.run(start, stop)
    finally:
        work.close()


def interleaved(job: Callable[[int], Work[Result]], count: int, cores: int | None = None) -> list[Result]:
    """As `side_by_side`."""
    cores = min(cores or cores_at_hand(), count)
    results: list[Any] = [None] * count
    numbers, turn = iter(range(count)), threading.Lock()

    def serve(_: int) -> None:
        server, size = _Server(turn, results), 1
        while group := list(itertools.islice(numbers, size)):
            answer_interrupt()
            fitting = _ROUND_SECONDS / server.carry_out({number: job(number) for number in group})
            # The last groups are small, so that the cores end together.
            size = max(1, min(int(fitting), 4 * size, _MOST_IN_GROUP, (count - group[-1]) // (2 * cores)))

    side_by_side(serve, cores, cores)
    return results


class _Server:
    """Threads take turns at brief Python, or each of NumPy's short calls would pass the GIL on."""

    def __init__(self, turn: threading.Lock, results: list[Any]) -> None:
        self._turn, self._has_turn, self._results = turn, False, results
        self._python = self._native = math.inf  # seconds for each job, in the last round

    def carry_out(self, works: dict[int, Work[Any]]) -> float:
        """Returns the seconds that a round takes for each job."""
        halted: dict[int, Any] = dict.fromkeys(works)
        seconds, count = 0.0, 0
        with ExitStack() as stack:
            stack.callback(self._keep_turn, False)
            for work in works.values():
                stack.enter_context(closing(work))
            while runs := self._next_runs(works, halted):
                self._keep_turn(self._has_turn and len(runs) * self._native < _BRIEF_RUNS)
                began = time.perf_counter()
                halted = dict(zip(runs, run_all(list(runs.values())), strict=True))
                self._native = (time.perf_counter() - began) / len(runs)
                seconds, count = seconds + self._python + self._native, count + 1
        return seconds / count if seconds else _ROUND_SECONDS

    def _next_runs(self, works: dict[int, Work[Any]], halted: dict[int, bool]) -> dict[int, Run]:
        self._keep_turn(self._python < _BRIEF_PYTHON)
        runs, began = {}, time.perf_counter()
        for number, has_halted in halted.items():
            try:
                runs[number] = works[number].send(has_halted)
            except StopIteration as end:
                self._results[number] = end.value
        self._python = (time.perf_counter() - began) / len(halted)
        return runs

    def _keep_turn(self, wanted: bool) -> None:
        if wanted and not self._has_turn:
            self._has_turn = self._turn.acquire()
        elif self._has_turn and not wanted:
            self._has_turn = False
            self._turn.release()
