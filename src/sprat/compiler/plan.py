"""Where a program's memory lies, and its calls as tables, both apart from any address.

Every word of a table is an offset into a region: the arena, a workspace, or one of the arrays that a copy of
the program replaces. Any number of executables therefore share one plan.
"""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import jit, runtime
from sprat.compiler.ir import Value
from sprat.compiler.memory import AllShards, Buffer, External, address_of, place
from sprat.compiler.program import HALT, Phase, Program
from sprat.compiler.tensor import Tensor, round_up

ABSOLUTE, TABLE, WORKSPACE, ARENA, ARRAYS = range(5)  # the regions
_PAGE = 4096  # prefetchers stop at a page's end, so shards a page apart never pull at each other's lines


class Plan:
    """It does not keep `arrays` alive. Those that the program wraps besides are shared by all its copies."""

    def __init__(self, program: Program, arrays: Sequence[NDArray[Any]] = ()) -> None:
        self.program = program
        self.pace = 1
        """The steps that take some hundredths of a second."""
        private = [buffer for buffer in program.buffers if not buffer.shared and buffer.first_use >= 0]
        offsets, span = place(private)
        pitch = round_up(span, _PAGE)
        self._places = {buffer: (offset, pitch * (not program.helpers)) for buffer, offset in offsets.items()}
        self.arena_bytes = pitch * program.shards
        for buffer in program.buffers:
            if buffer.shared:
                self._places[buffer] = self.arena_bytes, buffer.size * (not program.helpers)
                self.arena_bytes += buffer.size * program.shards
        self._moving = {HALT.base: (TABLE, 8 * runtime.HALTED)}
        self._sections: dict[int, list[Table | Callable[[int], None]]] = {}
        if arrays:
            self._let_go(arrays)

    @property
    def constant_bytes(self) -> int:
        return sum(getattr(external.keep, "nbytes", 0) for external in self._externals())

    def section(self, number: int) -> list["Table | Callable[[int], None]"]:
        """Its machine code is loaded on first use."""
        if number not in self._sections:
            self._sections[number] = [
                Table(self, stage) if isinstance(stage, list) else stage
                for stage in self.program.sections[number]
                if not isinstance(stage, list) or any(stage)
            ]
        return self._sections[number]

    def locate(self, tensor: Tensor, shard: int) -> tuple[int, int]:
        """The region, and the offset into it."""
        base, offset = tensor.base, tensor.offset.fixed * tensor.dtype.itemsize
        if isinstance(base, External):
            region, start = self._moving.get(base) or (ABSOLUTE, base.address)
            return region, start + offset
        buffer: Buffer = base.buffer if isinstance(base, AllShards) else base
        start, pitch = self._places[buffer]
        return ARENA, start + offset + (pitch * shard if buffer is base else 0)

    def _externals(self) -> set[External]:
        return {tensor.base for tensor in self._tensors() if isinstance(tensor.base, External)}

    def _tensors(self) -> Iterator[Tensor]:
        for stage in chain(*self.program.sections):
            if isinstance(stage, list):
                for call, _ in chain(*stage):
                    yield from (operand for operand in call.operands if isinstance(operand, Tensor))

    def _let_go(self, arrays: Sequence[NDArray[Any]]) -> None:
        spans = sorted((address_of(array), array.nbytes, number) for number, array in enumerate(arrays))
        for external in self._externals():
            start, size, number = spans[bisect.bisect(spans, external.address, key=lambda span: span[0]) - 1]
            if start <= external.address < start + size:
                self._moving[external], external.keep = (ARRAYS + number, external.address - start), None


class Table:
    """Phases in the runtime's form."""

    def __init__(self, plan: Plan, phases: list[Phase]) -> None:
        shards = plan.program.shards + plan.program.helpers
        phases = [phase for phase in phases if phase]
        calls = [call for phase in phases for call, _ in phase]
        self._codes = codes = dict(zip(calls, jit.load(calls, plan.program.target), strict=True))
        pitch = round_up(max(code.workspace_bytes for code in codes.values()), _PAGE)
        self.workspace_bytes = pitch * shards
        self.slots: defaultdict[External, list[tuple[int, int]]] = defaultdict(list)
        """The words that point into each slot, with their offsets."""

        words = [(ABSOLUTE, 0)] * (runtime.ENTRIES + len(phases) * shards)
        words[runtime.PHASES], words[runtime.SHARDS] = (ABSOLUTE, len(phases)), (ABSOLUTE, shards)
        for number, phase in enumerate(phases):
            for shard in range(shards):
                words[runtime.ENTRIES + number * shards + shard] = ABSOLUTE, len(words)
                for call in (call for call, owner in phase if owner in (None, shard)):
                    words += (ABSOLUTE, codes[call].address), (ABSOLUTE, len(call.operands) + 3)
                    words.append((WORKSPACE, pitch * shard))
                    for operand in call.operands:
                        if isinstance(operand, Value):
                            first, per_shard = operand.detail or (0, 0)
                            words.append((ABSOLUTE, first + per_shard * shard))
                            continue
                        region, offset = plan.locate(operand, shard)
                        if region == ABSOLUTE and not operand.base.address:
                            self.slots[operand.base].append((len(words), offset))
                        words.append((region, offset))
                counter = plan.program.repeated.get(id(phase))
                words += (ABSOLUTE, 0), plan.locate(counter, shard) if counter else (ABSOLUTE, 0)
        self.regions, self.offsets = (np.array(column, np.int64) for column in zip(*words, strict=True))
