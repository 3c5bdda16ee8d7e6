"""Placing the buffers of some steps in the memory that the caller supplies."""

from collections import defaultdict
from collections.abc import Sequence

from sprat.compiler.memory import Buffer, place_tightly
from sprat.compiler.tensor import round_up
from sprat.export.steps import Fleeting, Step, extent
from sprat.kernels.int8 import SLACK

ARENA_ALIGNMENT = 16


def plan_arena(steps: Sequence[Step]) -> tuple[dict[Buffer | Step, int], int]:
    """The offset of each buffer and of each step's workspace, and the bytes that they span."""
    needs: dict[Buffer | Step, Buffer] = {}
    loops: dict[object, list[int]] = defaultdict(list)  # the numbers of their steps
    for number, step in enumerate(steps):
        if step.pace:
            loops[step.pace.loop].append(number)

    def reserve(owner: Buffer | Step, size: int, uses: list[int]) -> None:
        need = needs.setdefault(owner, Buffer(0, first_use=uses[0]))
        need.size, need.last_use = max(need.size, round_up(size, 4)), uses[-1]

    for number, step in enumerate(steps):
        if step.function.workspace_bytes:
            reserve(step, step.function.workspace_bytes, [number])
        for x in step.tensors():
            if isinstance(x.base, Buffer):
                lasts = not isinstance(x.base, Fleeting)  # through all ticks of a loop
                reserve(x.base, extent(x), loops[step.pace.loop] if step.pace and lasts else [number])
    offsets, span = place_tightly(list(needs.values()))
    if any(step.target.chip.thumb for step in steps):
        span += SLACK
    return {owner: offsets[need] for owner, need in needs.items()}, round_up(max(span, 1), ARENA_ALIGNMENT)
