"""Work that alternates between Python and native runs: alone, or much of it side by side.

Such work is a generator. It yields each run, and is told whether that has halted. Short jobs go in groups,
whose runs are one native call. Otherwise the GIL would cross between cores for every run, and with it the
interpreter's memory, which takes longer than a small model trains.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from sprat.compiler.executable import Run, run_all
from sprat.compiler.side_by_side import answer_interrupt, cores_at_hand, side_by_side

Result = TypeVar("Result")
Work = Generator[Run, bool, Result]
_GROUP_SECONDS, _MOST_IN_GROUP = 0.012, 16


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
        size = 1
        while group := list(itertools.islice(numbers, size)):
            answer_interrupt()
            began = time.perf_counter()
            if len(group) == 1:
                results[group[0]] = carried_out(job(group[0]))
            else:
                _carry_out_together({number: job(number) for number in group}, results, turn)
            fitting = len(group) * _GROUP_SECONDS / max(time.perf_counter() - began, 1e-6)
            # The last groups are small, so that the cores end together.
            size = max(1, min(int(fitting), 4 * size, _MOST_IN_GROUP, (count - group[-1]) // (2 * cores)))

    side_by_side(serve, cores, cores)
    return results


def _carry_out_together(works: dict[int, Work[Any]], results: list[Any], turn: threading.Lock) -> None:
    """Groups take turns at Python, or each of NumPy's short calls would pass the GIL on."""
    with ExitStack() as stack:
        for work in works.values():
            stack.enter_context(closing(work))
        halted: dict[int, Any] = dict.fromkeys(works)
        while halted:
            runs = {}
            with turn:
                for number, has_halted in halted.items():
                    try:
                        runs[number] = works[number].send(has_halted)
                    except StopIteration as end:
                        results[number] = end.value
            halted = dict(zip(runs, run_all(list(runs.values())), strict=True))
