"""A program with its memory and machine code, ready to run."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import runtime, team
from sprat.compiler.memory import External, address_of, aligned_zeros
from sprat.compiler.plan import Plan, Table
from sprat.compiler.program import Program
from sprat.compiler.side_by_side import answer_interrupt
from sprat.compiler.tensor import Tensor

_Stage = Callable[[int, int], bool]  # runs steps, and says whether it halted
_RUN_SECONDS = 0.04
_NEVER_RUN = memoryview(np.zeros(runtime.ENTRIES, np.int64).data)


class Run(NamedTuple):
    """Steps that are about to be run."""

    executable: "Executable"
    start: int
    stop: int

    @property
    def table(self) -> Any:
        """Of a program without Python in its steps."""
        return self.executable._clock.obj


class Executable:
    """Running allocates nothing. One thread at a time may use an executable.

    Given another's `plan`, it is a copy with its own memory, on `arrays` like those that the other was given.
    """

    def __init__(self, program: Program | Plan, arrays: Sequence[NDArray[Any]] = ()) -> None:
        self.plan = program if isinstance(program, Plan) else Plan(program, arrays)
        self._arrays = [aligned_zeros((self.plan.arena_bytes,), np.uint8), *arrays]
        self._regions = list(map(address_of, self._arrays))
        self._clock = _NEVER_RUN  # the header of the last table run
        self._bound: dict[External, NDArray[Any]] = {}
        self._addresses: dict[External, int] = {}
        self._uses: defaultdict[External, list[tuple[memoryview, int, int]]] = defaultdict(list)
        self._sections: dict[int, tuple[list[_Stage], memoryview]] = {}

    @property
    def arrays(self) -> list[NDArray[Any]]:
        """Those that it was given."""
        return self._arrays[1:]

    def bind(self, slot: Tensor, array: NDArray[Any]) -> None:
        """Point a slot at an array, which the caller has checked against what the kernels will touch."""
        external = slot.base
        self._bound[external] = array
        # A word that is written must travel to the other cores again, even if it is the same.
        if (address := address_of(array)) != self._addresses.get(external):
            self._addresses[external] = address
            for words, index, offset in self._uses[external]:
                words[index] = address + offset

    def release(self) -> None:
        """Let go of the slots' arrays. Bind others before the next run."""
        self._bound.clear()

    def run(self, start: int = 0, stop: int = 1, section: int = 0) -> bool:
        """Run steps. Returns whether a kernel has halted the run."""
        stages, self._clock = self._sections.get(section) or self._link(section)
        self._clock[runtime.CURRENT_STEP] = start
        if len(stages) == 1:
            return stages[0](start, stop)
        return any(stage(step, step + 1) for step in range(start, stop) for stage in stages)

    def first_step(self) -> Callable[[], bool]:
        """As `run()` with less Python, for a program of one section that has no Python in its steps."""
        (stage,), self._clock = self._sections.get(0) or self._link(0)
        return functools.partial(stage, 0, 1)

    def about_to_run(self, start: int, stop: int) -> Run:
        """From now on, `reached` is about these steps."""
        _, self._clock = self._sections.get(0) or self._link(0)
        self._clock[runtime.CURRENT_STEP], self._clock[runtime.HALTED] = start, 0
        return Run(self, start, stop)

    @property
    def reached(self) -> int:
        """The first step of the last run that was not completed."""
        return self._clock[runtime.CURRENT_STEP]

    def paced(self, start: int, stop: int, period: int = 1 << 30) -> Iterable[tuple[int, int]]:
        """Cut steps into runs of some hundredths of a second, between which Python answers Ctrl-C.

        No run crosses a multiple of `period`.
        """
        if stop - start <= self.plan.pace // 16 + 1 and start % period + stop - start <= period:
            answer_interrupt()
            return [(start, stop)] if start < stop else []
        return self._timed_runs(start, stop, period)

    def _timed_runs(self, start: int, stop: int, period: int) -> Iterator[tuple[int, int]]:
        plan = self.plan
        while start < stop:
            answer_interrupt()
            steps, began = min(plan.pace, period - start % period, stop - start), time.perf_counter()
            yield start, start + steps
            fitting = int(steps * _RUN_SECONDS / max(time.perf_counter() - began, 1e-6))
            plan.pace = max(1, min(fitting, 16 * plan.pace))
            start += steps

    def _link(self, section: int) -> tuple[list[_Stage], memoryview]:
        stages: list[_Stage] = []
        for stage in self.plan.section(section):
            if not isinstance(stage, Table):
                stages.append(functools.partial(_run_host, stage))
                continue
            native = _Native(stage, self._regions)
            stages.append(native.run)
            for external, uses in stage.slots.items():
                for index, offset in uses:
                    native.words[index] = self._addresses.get(external, 0) + offset
                    self._uses[external].append((native.words, index, offset))
        self._sections[section] = stages, native.words
        return self._sections[section]


def run_all(runs: Sequence[Run]) -> list[bool]:
    """Whether each has halted. Unless one has Python in its steps, they take a single native call."""
    if any(len(run.executable.plan.section(0)) > 1 for run in runs):
        return [executable.run(start, stop) for executable, start, stop in runs]
    tables = [run.executable._clock for run in runs]
    team.run_each([(table.obj, run.stop) for table, run in zip(tables, runs, strict=True)])
    return [table[runtime.HALTED] != 0 for table in tables]


def _run_host(function: Callable[[int], None], start: int, stop: int) -> bool:
    function(start)
    return False


class _Native:
    """A table with its addresses filled in."""

    def __init__(self, planned: Table, regions: list[int]) -> None:
        self.table = table = planned.offsets.copy()
        self.workspace = (
            aligned_zeros((planned.workspace_bytes,), np.uint8) if planned.workspace_bytes else table
        )
        table += np.array([0, address_of(table), address_of(self.workspace), *regions])[planned.regions]
        self.words = table.data  # a memoryview is the quickest way to single words
        self._run = team.runner(table)

    def run(self, start: int, stop: int) -> bool:
        words = self.words
        words[runtime.CURRENT_STEP], words[runtime.HALTED] = start, 0
        self._run(stop)
        return words[runtime.HALTED] != 0
