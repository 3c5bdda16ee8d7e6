"""A bound on the stack that a prediction takes, with GCC or Clang at -O2 or -Os."""

from collections.abc import Sequence

from sprat.compiler.ir import instructions
from sprat.compiler.tensor import round_up
from sprat.export.steps import Step


def stack_bytes(steps: Sequence[Step]) -> int:
    """Kernels call no kernels and keep no arrays, so it is registers that are saved or spilt."""
    longest = max((sum(1 for _ in instructions(step.function.body)) for step in steps), default=0)
    return round_up(384 + 2 * longest, 16)
