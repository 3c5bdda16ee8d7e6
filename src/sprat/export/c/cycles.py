"""An estimate of the cycles that a prediction takes, from the instructions of its kernels."""

from collections.abc import Sequence

from sprat.compiler.chips import Chip
from sprat.compiler.counting import executed
from sprat.compiler.ir import COMPARISONS, Value
from sprat.export.steps import Step

_CORES = "cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55", "rv32", "avr"
CYCLES = {
    # What each kind costs with GCC at -O2, on those cores. python -m scripts.chip_costs fits them anew.
    "load": (3, 2, 1.6, 1.2, 2, 6),
    "store": (3, 1.5, 1.2, 1, 1.5, 6),
    "turn": (7, 5, 5, 1.5, 5, 16),
    "plain": (1.3, 1, 0.8, 0.8, 1, 5),
    "product": (1.5, 1, 0.5, 0.5, 1, 30),
    "choice": (3, 1.5, 1.5, 1.5, 2, 8),
    "wide": (6, 2, 1.5, 1.5, 3, 50),
    "wide product": (50, 4, 1, 1, 4, 300),
    "quotient": (60, 8, 8, 8, 20, 600),
    "float sum": (70, 50, 1, 1, 90, 110),
    "float product": (120, 45, 1.5, 1, 110, 140),
    "float quotient": (450, 160, 14, 14, 160, 480),
    "float comparison": (50, 40, 2, 2, 40, 60),
    "float conversion": (50, 30, 2, 2, 40, 70),
    "assembly": (1, 1, 1, 1, 1, 1),
}
_OF_FLOATS = {
    "+": ["float sum"],
    "-": ["float sum"],
    "*": ["float product"],
    "fma": ["float sum", "float product"],
    "/": ["float quotient"],
    "sqrt": ["float quotient"],
    "cast": ["float conversion"],
    **{op: ["float comparison"] for op in COMPARISONS},
}
_FREE = "var", "get", "set", "cast", "bitcast", "const"


def estimated_cycles(steps: Sequence[Step], chip: Chip) -> int:
    """Portable C is counted for a Cortex-M4. Memory is taken to have no wait states."""
    core = _CORES.index(chip.name if chip.name in _CORES else "cortex-m4")
    return round(sum(count * CYCLES[kind][core] for kind, count in tally(steps).items()))


def tally(steps: Sequence[Step]) -> dict[str, float]:
    """How often each kind of instruction runs."""
    counts = dict.fromkeys(CYCLES, 0.0)
    for step in steps:
        for node, times in executed(step.function):
            for kind in _kinds(node):
                counts[kind] += times
    return counts


def _kinds(node: Value) -> list[str]:
    types = {node.dtype, *[arg.dtype for arg in node.args]}
    if node.op in ("load", "store"):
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
