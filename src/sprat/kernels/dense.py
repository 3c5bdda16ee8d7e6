"""Dense layers, on activations seen as `[row, feature, lane]`."""

from collections.abc import Iterator

from sprat.compiler import Shape, Span, Target, Tensor, Value, blocks, each, loop, merged, round_up
from sprat.kernels.activation import Activation
from sprat.kernels.copy import copy
from sprat.kernels.matmul.product import Finish, matmul

_PAGE_FLOATS, _ROWS_IN_A_SET = 1024, 5
FIRST_CACHE_FLOATS = 8192
_PANEL_FOR_SAMPLE_LANES = 12  # outputs, which a tile of one, two or four groups divides
_SUMS_IN_FLIGHT = 8  # that keep the multiply-add units busy


def by_row(x: Tensor) -> Tensor:
    return x.reshape(-1, *x.shape[-2:])


def epilogue(activation: Activation) -> Finish:
    """Stores activation(total * scale + bias), with or without a bias, and the scale of int8 weights."""

    def finish(total: Value, y: Tensor, bias: Tensor | None = None, scale: Tensor | None = None) -> None:
        total = total * scale.value if scale else total
        y.value = activation.apply(total + bias.value if bias else total)

    return finish


def with_bias(y: Tensor, bias: Tensor | None) -> list[Tensor]:
    """The outputs that `epilogue` takes, for a `y` whose last axis is the lanes."""
    return [y, bias.at(..., None)] if bias else [y]


def dense(y: Tensor, x: Tensor, w: Tensor, b: Tensor | None, activation: Activation) -> None:
    y, x = by_row(y), by_row(x)
    # Rows a page apart share a set of the first cache, so a tile of many would evict its own input.
    crowds = x.shape[2] > 1 and x.shape[0] > _ROWS_IN_A_SET and x.strides[0] % _PAGE_FLOATS == 0
    if not crowds:
        matmul("ril,io->rol", with_bias(y, b), x, w, epilogue(activation))
        return
    for rows in blocks(x.shape[0], _ROWS_IN_A_SET):
        matmul("ril,io->rol", with_bias(y.at(rows), b), x.at(rows), w, epilogue(activation))


def panels_for(y: Tensor, w: Tensor, target: Target) -> Shape | None:
    """The weight as [panel, input, output], each about a register tile wide. None if that does not pay."""
    (rows, outputs, width), inputs = y.shape, w.shape[0]
    if width > 1:
        widest, unit = _PANEL_FOR_SAMPLE_LANES, 1
    else:
        vectors = _SUMS_IN_FLIGHT if rows <= 2 else target.registers // 8
        widest, unit = vectors * target.lanes, target.lanes
    count = -(-outputs // widest)
    size = round_up(-(-outputs // count), unit)
    if w.size <= FIRST_CACHE_FLOATS or size == w.strides[0] or outputs < unit:
        return None
    return count, inputs, size


def _panels(panels: Tensor, outputs: int) -> Iterator[tuple[Span, Tensor]]:
    size = panels.shape[2]
    count, rest = divmod(outputs, size)
    for number in loop(count):
        yield Span(number * size, size), panels.at(number)
    if rest:
        yield Span(count * size, rest), panels.at(count, ..., slice(rest))


def pack(panels: Tensor, w: Tensor) -> None:
    for columns, panel in _panels(panels, w.shape[1]):
        copy(panel, w.at(..., columns))


def dense_packed(y: Tensor, x: Tensor, panels: Tensor, b: Tensor | None, activation: Activation) -> None:
    for columns, panel in _panels(panels, y.shape[1]):
        dense(y.at(slice(None), columns), x, panel, b and b.at(columns), activation)


def rescale(y: Tensor, scale: Tensor, bias: Tensor | None, activation: Activation) -> None:
    """The epilogue of a float product of int8 weights, in place."""
    y, scale, *biases = merged(*[x.broadcast(y.shape) for x in (y, scale, bias) if x])
    for at in each(y.shape):
        epilogue(activation)(y[at], y.at(*at), biases[0].at(*at) if biases else None, scale.at(*at))


def dense_part(partial: Tensor, x: Tensor, w: Tensor) -> None:
    """What some of the input features add to the outputs of all shards, s."""
    matmul("sril,io->srol", partial, x, w)


def dense_from_parts(y: Tensor, partials: Tensor, b: Tensor | None, activation: Activation) -> None:
    outs = with_bias(by_row(y), b)
    for at in each(outs[0].shape):
        total = sum((partials[k, *at] for k in range(1, partials.shape[0])), partials[0, *at])
        epilogue(activation)(total, *[out.broadcast(outs[0].shape).at(*at) for out in outs])


def dense_part_gradient(dx: Tensor, dy: Tensor, w: Tensor) -> None:
    matmul("srol,io->sril", dx, dy, w)


def dense_input_gradient(dx: Tensor, dy: Tensor, w: Tensor) -> None:
    matmul("rol,io->ril", by_row(dx), by_row(dy), w)


def dense_weight_gradient(dw: Tensor, x: Tensor, dy: Tensor) -> None:
    matmul("ril,rol->io", dw, by_row(x), by_row(dy))
