"""A program with its memory and machine code, ready to run."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import jit, runtime, team
from sprat.compiler.ir import Value
from sprat.compiler.memory import AllShards, Buffer, External, aligned_zeros, place
from sprat.compiler.program import HALT, Phase, Program
from sprat.compiler.tensor import Tensor, round_up

_PAGE = 4096  # prefetchers stop at a page's end, so shards a page apart never pull at each other's lines


class Executable:
    """Running allocates nothing. One thread at a time may use an executable."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.halted_step = 0
        private = [buffer for buffer in program.buffers if not buffer.shared and buffer.first_use >= 0]
        offsets, span = place(private)
        pitch = round_up(span, _PAGE)
        self._places = {buffer: (offset, pitch) for buffer, offset in offsets.items()}
        size = pitch * program.shards
        for buffer in program.buffers:
            if buffer.shared:
                self._places[buffer] = size, buffer.size
                size += buffer.size * program.shards
        self.arena = aligned_zeros((size,), np.uint8)
        self._address: int = self.arena.ctypes.data
        self._uses: defaultdict[External, list[tuple[memoryview, int, int]]] = defaultdict(list)
        self._sections: dict[int, list[_Native | Callable[[int], None]]] = {}

    def bind(self, slot: Tensor, array: NDArray[Any]) -> None:
        """Point a slot at an array, which the caller has checked against what the kernels will touch."""
        external = slot.base
        if external.keep is not array:
            external.address, external.keep = array.ctypes.data, array
            for words, index, offset in self._uses[external]:
                words[index] = external.address + offset

    def release(self, slot: Tensor) -> None:
        """Let go of a slot's array. Bind another before the next run."""
        slot.base.keep = None

    def view(self, tensor: Tensor) -> NDArray[Any]:
        """The memory of a tensor from `Program.all_shards`."""
        strides = [stride * tensor.dtype.itemsize for stride in tensor.strides]
        offset = self.locate(tensor, 0) - self._address
        return np.ndarray(tensor.shape, tensor.dtype, self.arena.data, offset, strides)

    def run(self, start: int = 0, stop: int = 1, section: int = 0) -> int:
        """Run steps. Returns 0, or what a kernel stored in HALT during `halted_step`."""
        stages = self._sections.get(section) or self._link(section)
        if len(stages) > 1 and stop - start > 1:
            return next(filter(None, (self.run(step, step + 1, section) for step in range(start, stop))), 0)
        for stage in stages:
            if not isinstance(stage, _Native):
                stage(start)
                continue
            words = stage.words
            words[runtime.CURRENT_STEP] = start
            words[runtime.HALTED] = 0
            stage.run(stop)
            if words[runtime.HALTED]:
                self.halted_step = words[runtime.CURRENT_STEP]
                return words[runtime.HALTED]
        return 0

    def locate(self, tensor: Tensor, shard: int) -> int:
        base, offset = tensor.base, tensor.offset.fixed * tensor.dtype.itemsize
        if isinstance(base, External):
            return base.address + offset
        buffer: Buffer = base.buffer if isinstance(base, AllShards) else base
        start, pitch = self._places[buffer]
        return self._address + start + offset + (pitch * shard if buffer is base else 0)

    def _link(self, section: int) -> list["_Native | Callable[[int], None]"]:
        stages = self.program.sections[section]
        self._sections[section] = [_Native(self, s) if isinstance(s, list) else s for s in stages]
        return self._sections[section]


class _Native:
    """Phases as a table for the runtime."""

    def __init__(self, executable: Executable, phases: list[Phase]) -> None:
        shards, phases = executable.program.shards, [phase for phase in phases if phase]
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
            if tensor is HALT:
                self.words[index] = self.table[runtime.HALTED :].ctypes.data
            else:
                executable._uses[tensor.base].append((self.words, index, words[index] - tensor.base.address))
        self.run = team.runner(self.table)
