"""A program with its memory and machine code, ready to run."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import jit, runtime, team
from sprat.compiler.ir import Value
from sprat.compiler.memory import AllShards, Buffer, External, address_of, aligned_zeros, place
from sprat.compiler.program import HALT, Phase, Program
from sprat.compiler.tensor import Tensor, round_up

_Stage = Callable[[int, int], bool]  # runs steps, and says whether it halted
_RUN_SECONDS = 0.04
_PAGE = 4096  # prefetchers stop at a page's end, so shards a page apart never pull at each other's lines


class Executable:
    """Running allocates nothing. One thread at a time may use an executable."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._clock = memoryview(np.zeros(runtime.ENTRIES, np.int64).data)  # the header of the last table run
        self._pace = 1
        self._bound: dict[External, NDArray[Any]] = {}
        private = [buffer for buffer in program.buffers if not buffer.shared and buffer.first_use >= 0]
        offsets, span = place(private)
        pitch = round_up(span, _PAGE)
        self._places = {buffer: (offset, pitch * (not program.helpers)) for buffer, offset in offsets.items()}
        size = pitch * program.shards
        for buffer in program.buffers:
            if buffer.shared:
                self._places[buffer] = size, buffer.size * (not program.helpers)
                size += buffer.size * program.shards
        self.arena = aligned_zeros((size,), np.uint8)
        self._address: int = self.arena.ctypes.data
        self._uses: defaultdict[External, list[tuple[memoryview, int, int]]] = defaultdict(list)
        self._sections: dict[int, tuple[list[_Stage], memoryview]] = {}

    def bind(self, slot: Tensor, array: NDArray[Any]) -> None:
        """Point a slot at an array, which the caller has checked against what the kernels will touch."""
        external = slot.base
        self._bound[external] = array
        # A word that is written must travel to the other cores again, even if it is the same.
        if (address := address_of(array)) != external.address:
            external.address = address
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

    @property
    def reached(self) -> int:
        """The first step of the last run that was not completed."""
        return self._clock[runtime.CURRENT_STEP]

    def paced(self, start: int, stop: int, period: int = 1 << 30) -> Iterable[tuple[int, int]]:
        """Cut steps into runs of some hundredths of a second, between which Python answers Ctrl-C.

        No run crosses a multiple of `period`.
        """
        if stop - start <= self._pace // 16 + 1 and start % period + stop - start <= period:
            return [(start, stop)] * (start < stop)
        return self._timed_runs(start, stop, period)

    def _timed_runs(self, start: int, stop: int, period: int) -> Iterator[tuple[int, int]]:
        while start < stop:
            steps, began = min(self._pace, period - start % period, stop - start), time.perf_counter()
            yield start, start + steps
            fitting = int(steps * _RUN_SECONDS / max(time.perf_counter() - began, 1e-6))
            self._pace = max(1, min(fitting, 16 * self._pace))
            start += steps

    def locate(self, tensor: Tensor, shard: int) -> int:
        base, offset = tensor.base, tensor.offset.fixed * tensor.dtype.itemsize
        if isinstance(base, External):
            return base.address + offset
        buffer: Buffer = base.buffer if isinstance(base, AllShards) else base
        start, pitch = self._places[buffer]
        return self._address + start + offset + (pitch * shard if buffer is base else 0)

    def _link(self, section: int) -> tuple[list[_Stage], memoryview]:
        stages: list[_Stage] = []
        for stage in self.program.sections[section]:
            if not isinstance(stage, list):
                stages.append(functools.partial(_run_host, stage))
            elif any(stage):
                native = _Native(self, stage)
                stages.append(native.run)
        self._sections[section] = stages, native.words
        return self._sections[section]


def _run_host(function: Callable[[int], None], start: int, stop: int) -> bool:
    function(start)
    return False


class _Native:
    """Phases as a table for the runtime."""

    def __init__(self, executable: Executable, phases: list[Phase]) -> None:
        shards = executable.program.shards + executable.program.helpers
        phases = [phase for phase in phases if phase]
        calls = [call for phase in phases for call, _ in phase]
        self.codes = dict(zip(calls, jit.load(calls, executable.program.target), strict=True))
        pitch = round_up(max(code.workspace_bytes for code in self.codes.values()), _PAGE)
        self.workspace = aligned_zeros((pitch * shards,), np.uint8)
        workspace = self.workspace.ctypes.data

        words = [0] * (runtime.ENTRIES + len(phases) * shards)
        words[runtime.PHASES], words[runtime.SHARDS] = len(phases), shards
        externals: list[tuple[int, Tensor]] = []
        for number, phase in enumerate(phases):
            for shard in range(shards):
                words[runtime.ENTRIES + number * shards + shard] = len(words)
                for call in (call for call, owner in phase if owner in (None, shard)):
                    words += self.codes[call].address, len(call.operands) + 3, workspace + pitch * shard
                    for operand in call.operands:
                        if isinstance(operand, Value):
                            first, per_shard = operand.detail or (0, 0)
                            words.append(first + per_shard * shard)
                            continue
                        if isinstance(operand.base, External):
                            externals.append((len(words), operand))
                        words.append(executable.locate(operand, shard))
                words.append(0)

        self.table = np.array(words, np.int64)
        self.words = self.table.data  # a memoryview is the quickest way to single words
        for index, tensor in externals:
            if tensor.base is HALT.base:
                self.words[index] = self.table[runtime.HALTED :].ctypes.data
            else:
                executable._uses[tensor.base].append((self.words, index, words[index] - tensor.base.address))
        self._run = team.runner(self.table)

    def run(self, start: int, stop: int) -> bool:
        words = self.words
        words[runtime.CURRENT_STEP], words[runtime.HALTED] = start, 0
        self._run(stop)
        return words[runtime.HALTED] != 0
