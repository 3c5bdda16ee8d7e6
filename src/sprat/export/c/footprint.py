"""The code and the stack that compilers make of a model's kernels. benchmarks/estimates.py checks both."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sprat.compiler.chips import Chip
from sprat.compiler.ir import Value, instructions
from sprat.compiler.tensor import round_up
from sprat.compiler.thumb.printing import assembly
from sprat.export.c.source import Source
from sprat.export.steps import Step
from sprat.graph.formulas.scan import scan

AVR_ARRAY_BYTES, AVR_WEIGHT_BYTES = 32_767, 60_000  # pointers reach 64 KiB of flash, which others share
_LIBRARY_STACK, _SAVED_REGISTERS, _CALLER, _CALL = 96, 96, 64, 16  # bytes
_HOISTED_BYTES = 2048  # at most, of a recurrent layer's weights


class _Bytes(NamedTuple):
    instruction: float  # of the kernel language, with GCC at -O2
    float_operation: float  # more for one outside a multiply-add, as in an FFT, whose values are often spilt
    line: float  # of assembly
    float_library: int
    spills: int  # at most, times the root of a kernel's instructions


_BYTES = {
    "portable": _Bytes(2.55, 3, 0, 300, 20),
    "cortex-m0": _Bytes(4.05, 10, 1.95, 3960, 14),
    "cortex-m3": _Bytes(4.05, 7, 3.6, 1840, 14),
    "cortex-m4": _Bytes(2.7, 3, 3.8, 300, 14),
    "cortex-m55": _Bytes(3.15, 2, 3.85, 120, 20),
    "rv32": _Bytes(3.35, 8, 0, 5240, 20),
    "avr": _Bytes(10.6, 18, 0, 1360, 14),
}


def code_bytes(source: Source, chip: Chip, float_share: float) -> int:
    """An estimate, for the kernels that have been printed so far."""
    sizes = _BYTES[chip.name]
    nodes = [node for function in source.kernels for node in instructions(function.body)]
    kernels = sum(_node_bytes(node, sizes) for node in nodes) + sizes.line * source.assembly_lines
    return round(kernels + _CALL * source.call_count + sizes.float_library * float_share)


def _node_bytes(node: Value, sizes: _Bytes) -> float:
    if node.op in ("+", "-", "*") and node.dtype.kind == "f":
        return sizes.instruction + sizes.float_operation
    return sizes.instruction * {"fma": 2, "cast": 0}.get(node.op, 1)  # loads widen and stores narrow for free


def stack_bytes(steps: Sequence[Step], chip: Chip) -> int:
    """A bound for GCC and Clang at -O2 and -Os. No function keeps an array, so it is all spilt registers."""
    deepest = 0.0
    for step in steps:
        nodes = list(instructions(step.function.body))
        routines = [assembly(node.detail).stack_bytes for node in nodes if node.op == "call"]
        frame = _SAVED_REGISTERS + _BYTES[chip.name].spills * math.sqrt(len(nodes))
        if step.call.kernel is scan and chip.name == "cortex-m55":  # Clang copies them to the stack there
            frame += _HOISTED_BYTES
        deepest = max(deepest, frame + max([_LIBRARY_STACK, *routines]))
    return round_up(round(deepest) + _CALLER + 8 * sum(bool(step.pace) for step in steps), 16)


def check_fits_avr(source: Source) -> None:
    remedy = "Take a smaller model, in int8: sprat search finds one for this target."
    if source.largest_constant > AVR_ARRAY_BYTES:
        raise ValueError(
            f"A layer has {source.largest_constant:,} bytes of weights, and an array on AVR holds at most "
            f"{AVR_ARRAY_BYTES:,}. {remedy}"
        )
    if source.constant_bytes > AVR_WEIGHT_BYTES:
        raise ValueError(
            f"The weights take {source.constant_bytes:,} bytes, and on AVR at most {AVR_WEIGHT_BYTES:,} "
            f"can be read. {remedy}"
        )
