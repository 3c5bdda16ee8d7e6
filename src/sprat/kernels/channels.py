"""Work on each channel of activations seen as `[group, position, channel, lane]`."""

from collections.abc import Callable, Sequence

from sprat.compiler import (
    Index,
    Shape,
    Tensor,
    Value,
    blocks,
    each,
    grid,
    lanes,
    loop,
    scratch,
    where,
)
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.batch import Batch
from sprat.kernels.copy import fill
from sprat.kernels.reduce import total

At = tuple[Index, ...]
_ROWS = 4  # added up in registers, so that few channels do not wait for their sums to pass through memory


def by_channel(x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], -1, *x.shape[-2:])


def channel_sums(
    sums: Sequence[Tensor], shape: Shape, terms: Callable[[At], Sequence[Value]], batch: Batch | None = None
) -> None:
    """sums[k][c] = terms(at)[k] added over all of channel c; given a batch, over its real samples only."""
    groups, positions, channels, width = shape
    partial = scratch(len(sums), channels, width)
    fill(partial)
    for g in loop(groups):
        # Adding up each sample first keeps the rounding error of long sums small.
        own = scratch(*partial.shape) if positions > 1 else None
        if own:
            fill(own)
            for span in blocks(positions, _ROWS):
                for c, lane in each((channels, width)):
                    rows = [terms((g, Index.of(span.start) + p, c, lane)) for p in range(span.length)]
                    for k, (first, *rest) in enumerate(zip(*rows, strict=True)):
                        own[k, c, lane] += sum(rest, first)
        for c, lane in each((channels, width)):
            found = [own[k, c, lane] for k in range(len(sums))] if own else terms((g, Index(), c, lane))
            for k, term in enumerate(found):
                partial[k, c, lane] += where(batch.holds(g * width + lane), term, 0.0) if batch else term
    for k, result in enumerate(sums):
        for c in lanes(channels) if width == 1 else loop(channels):
            result[c] = partial[k, c, 0] if width == 1 else total(width, partial.at(k, c).__getitem__)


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


def sum_positions(y: Tensor, x: Tensor, scale: float) -> None:
    """y[row, c] = the sum of x[row, position, c] * scale."""
    fill(y)
    for row, p in grid(*x.shape[:2]):
        for c in lanes(y.shape[1]):
            y[row, c] += x[row, p, c] * scale


def sum_positions_backward(dx: Tensor, dy: Tensor, scale: float) -> None:
    for row, p, c in each(dx.shape):
        dx[row, p, c] = dy[row, c] * scale
