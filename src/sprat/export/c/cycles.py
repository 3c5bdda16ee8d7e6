"""An estimate of the cycles that a prediction takes, from the instructions of its kernels."""

import re
from collections.abc import Sequence
from statistics import fmean

from sprat.compiler.chips import Chip
from sprat.compiler.counting import executed
from sprat.compiler.ir import COMPARISONS, Value
from sprat.compiler.thumb.printing import assembly
from sprat.export.steps import Step

CORES = "cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55", "rv32", "avr"
CYCLES = {
    # What each kind costs with GCC at -O2, on those cores, from python -m benchmarks.estimates --fit.
    "load": (2.9, 1.9, 1.6, 0.94, 2.7, 4.3),
    "store": (2.9, 1.5, 1.3, 1, 1.3, 6.7),
    "turn": (6.1, 4.3, 4.6, 1.4, 3.1, 12),
    "plain": (1.1, 0.87, 0.82, 1.1, 0.78, 6.3),
    "product": (1.5, 1, 0.53, 0.61, 2.6, 89),
    "choice": (2.7, 1.4, 1.5, 1.7, 1.4, 9.1),
    "wide": (6, 2, 1.5, 1.5, 2.5, 50),
    "wide product": (50, 3.9, 1, 1, 3.2, 300),
    "quotient": (57, 8, 8, 8.3, 20, 640),
    "float sum": (74, 45, 1.1, 0.62, 94, 120),
    "float product": (150, 46, 1.7, 0.61, 120, 160),
    "float quotient": (600, 210, 28, 28, 180, 630),
    "float comparison": (47, 34, 2.2, 2.5, 39, 54),
    "float conversion": (54, 33, 2.3, 3.6, 46, 66),
    "call": (18, 11, 11, 13, 9.9, 41),
    "assembly": (0.94, 1.3, 1, 1, 1, 1),
    "assembly access": (1, 0.61, 0.58, 0.2, 1, 1),
    "assembly branch": (1, 2, 2, 1.9, 1, 1),
    "assembly vector": (1, 1, 1, 0.43, 1, 1),
}
_OF_FLOATS = {
    "+": ["float sum"],
    "-": ["float sum"],
    "*": ["float product"],
    "fma": ["float sum", "float product"],
    "/": ["float quotient"],
    "sqrt": ["float quotient"],
    "cast": ["float conversion"],
    "to_byte": ["float conversion"],
    **{op: ["float comparison"] for op in COMPARISONS},
}
_FREE = "var", "get", "set", "cast", "bitcast", "const"


def estimated_cycles(counts: dict[str, float], chip: Chip) -> int:
    """Portable C is counted for a Cortex-M4. Memory is taken to have no wait states."""
    core = CORES.index(chip.name if chip.name in CORES else "cortex-m4")
    return round(sum(count * CYCLES[kind][core] for kind, count in counts.items()))


def float_share(counts: dict[str, float]) -> float:
    """Of the kinds of float instruction, the share that is used."""
    return fmean(count > 0 for kind, count in counts.items() if kind.startswith("float"))


def tally(steps: Sequence[Step]) -> dict[str, float]:
    """How often each kind of instruction runs."""
    counts = dict.fromkeys(CYCLES, 0.0)
    for step in steps:
        counts["call"] += step.repeats
        for node, times in executed(step.function, step.repeats):
            for kind in _kinds(node):
                counts[kind] += times
            for line, runs in assembly(node.detail).lines if node.op == "call" else ():
                for kind in _kinds_of_line(line):
                    counts[kind] += times * runs
    return counts


def _kinds_of_line(line: str) -> list[str]:
    mnemonic, _, operands = line.partition(" ")
    if mnemonic.startswith("v"):
        return ["assembly", "assembly vector"]
    if re.match(r"ldm|stm|push|pop|ldrd|strd", mnemonic):
        return ["assembly", *["assembly access"] * max(2, operands.count(","))]
    if re.match(r"ldr|str", mnemonic):
        return ["assembly", "assembly access"]
    if re.fullmatch(r"b(ne|l)?(\.w)?", mnemonic):
        return ["assembly", "assembly branch"]
    return ["assembly"]


def _kinds(node: Value) -> list[str]:
    types = {node.dtype, *[arg.dtype for arg in node.args]}
    if node.op in ("load", "store", "call"):
        return [node.op]
    if node.op in ("loop", "repeat"):
        return ["turn"]
    if node.op in _OF_FLOATS and any(dtype.kind == "f" for dtype in types):
        return _OF_FLOATS[node.op]
    if node.op in _FREE:
        return []
    if node.op in ("where", "when", "leave_unless"):
        return ["choice"]
    if node.op in ("/", "%"):
        return ["quotient"]
    if node.dtype.itemsize == 8 and _reads_data(node):
        return ["wide product" if node.op == "*" else "wide"]
    return ["product" if node.op == "*" else "plain"]


def _reads_data(node: Value) -> bool:
    """Unlike a position, which is int64 in the kernel language but narrower in C."""
    return node.op in ("load", "get") or any(map(_reads_data, node.args))
