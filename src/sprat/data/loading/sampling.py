"""Orders of samples other than the fair shuffle."""

from sprat.compiler import F64, I64, U32, U64, Tensor, Value, Var, loop
from sprat.kernels.random import mix


def fractions(y: Tensor, count: Value, key: Value) -> None:
    """Float64 draws in [0, 1)."""
    for i in loop(count):
        y[i] = (mix(key.astype(U64), i.astype(U64)) >> 11).astype(I64).astype(F64) * 2.0**-53


def firmware_shuffle(order: Tensor, count: Value, seed: Value) -> None:
    """Permute `order` in place as tiny_ai does. Its generator is biased: use it for nothing else."""
    state = Var(seed.astype(U32))
    for turn in loop(count - 1):
        i = count - 1 - turn.astype()
        state.value = state.value * 1664525 + 1013904223
        j = (state.value % (i + 1).astype(U32)).astype(I64)
        order[i], order[j] = order[j], order[i]
