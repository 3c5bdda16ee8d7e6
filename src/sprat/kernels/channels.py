"""Work on each channel of activations seen as `[group, position, channel, lane]`."""

from collections.abc import Callable, Sequence
from itertools import chain

from sprat.compiler import (
    Index,
    Shape,
    Tensor,
    Value,
    Var,
    blocks,
    constant,
    current,
    each,
    grid,
    lanes,
    loop,
    where,
)
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.batch import Batch
from sprat.kernels.copy import fill
from sprat.kernels.reduce import across_lanes

At = tuple[Index, ...]
_ACCUMULATORS = 4  # enough to hide the latency of an addition


def by_channel(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], -1, *x.shape[-2:])


def channel_sums(
    sums: Sequence[Tensor], shape: Shape, terms: Callable[[At], Sequence[Value]], batch: Batch | None = None
) -> None:
    """sums[k][c] = terms(at)[k] added over all of channel c; given a batch, over its real samples only."""
    groups, positions, channels, width = shape
    per_register = current().target.lanes if width == 1 else 1
    for block in blocks(channels, per_register * max(1, _ACCUMULATORS // len(sums))):
        starts = range(0, block.length, per_register)
        columns = [(Index.of(block.start) + c).spread(min(per_register, block.length - c)) for c in starts]
        lane = Index().spread(width)
        totals = [[Var(constant(0.0, width=max(width, c.width))) for _ in sums] for c in columns]
        for g in loop(groups):
            # Adding up each sample first keeps the rounding error of long sums small.
            own = [[Var(constant(0.0, width=max(width, c.width))) for _ in sums] for c in columns]
            for p in loop(positions):
                for c, row in zip(columns, own, strict=True):
                    for part, term in zip(row, terms((g, p, c, lane)), strict=True):
                        part.value = part.value + term if positions > 1 else term
            for whole, part in zip(chain(*totals), chain(*own), strict=True):
                whole.value += where(batch.holds(g * width + lane), part.value, 0.0) if batch else part.value
        for c, row in zip(columns, totals, strict=True):
            for result, whole in zip(sums, row, strict=True):
                result[c] = whole.value if width == 1 else across_lanes(whole.value)


def epilogue_backward(dy: Tensor, db: Tensor | None, y: Tensor, activation: Activation) -> None:
    """For y = activation(z + b) with a fused activation: turns dy into dz in place, and sums db."""
    dy, y = by_channel(dy), by_channel(y)

    def through(at: At) -> list[Value]:
        dz = activation.chain(dy[at], y[at], y[at])
        if activation != Identity():
            dy[at] = dz
        return [dz]

    if db:
        channel_sums([db], dy.shape, through)
    else:
        for at in each(dy.shape):
            through(at)


def standardize(y: Tensor, x: Tensor, mean: Tensor | None, std: Tensor) -> None:
    channels = std.shape[0]
    y, x = (t.reshape(-1, channels, t.shape[-1]) for t in (y, x))
    if channels == 1:
        y, x = y.reshape(1, 1, -1), x.reshape(1, 1, -1)
    for p, c, lane in each(y.shape):
        y[p, c, lane] = (x[p, c, lane] - mean[c] if mean else x[p, c, lane]) / std[c]


def global_average(y: Tensor, x: Tensor) -> None:
    x = x.reshape(x.shape[0], -1, y.size // y.shape[0])
    y = y.reshape(y.shape[0], -1)
    fill(y)
    for g, p in grid(*x.shape[:2]):
        for c in lanes(y.shape[1]):
            y[g, c] += x[g, p, c] * (1 / x.shape[1])


def global_average_backward(dx: Tensor, dy: Tensor) -> None:
    dx = dx.reshape(dx.shape[0], -1, dy.size // dy.shape[0])
    dy = dy.reshape(dy.shape[0], -1)
    for g, p, c in each(dx.shape):
        dx[g, p, c] = dy[g, c] * (1 / dx.shape[1])
