"""The operators of a file that become layers. Weights come in Sprat's order, and tensors channels-first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.export.reading import layers
from sprat.export.reading.arithmetic import matmul_equation
from sprat.export.reading.files.arithmetic import einsum, mapped
from sprat.export.reading.files.tensors import (
    Tensor,
    checked,
    kept_axes,
    known,
    lean,
    on_axes,
    padded,
    taken,
    tensor,
    with_length,
)
from sprat.export.reading.states import last_state
from sprat.export.reading.views import BATCH, Unsupported, View, then


def holding(layer: Any, index: Any = None, /, **weights: Any) -> Any:
    """The layer with these weights. `index` reorders the features, which are the first axis of `weight`."""
    for name, parameter in layer._declared.items():
        values = known(weights[name], "its weights")
        if values.shape != parameter.shape:
            raise Unsupported(f"needs the shape {parameter.shape} for its {name}, but has {values.shape}.")
        if not np.isfinite(values.astype(np.float32)).all():
            raise Unsupported("has weights that are not finite.")
        is_reordered = index is not None and values.ndim == weights["weight"].ndim
        parameter.array[...] = values[index] if is_reordered else values
    return layer


def matmul(a: Any, b: Any, bias: Any = None) -> Any:
    if isinstance(a, Tensor) and not isinstance(b, Tensor) and b.size == np.prod(b.shape[-2:]) and b.ndim > 1:
        weight = b.reshape(b.shape[-2:])
        if a.shape[-1:] != weight.shape[:1]:
            raise Unsupported(f"cannot multiply the shapes {a.shape} and {b.shape}.")
        layer = nn.Dense(*weight.shape, bias=False)
        view = layers.dense(lean(a, -1)[0], lambda index: holding(layer, index, weight=weight))
        y = tensor(view, (*[1] * (b.ndim - a.ndim), *a.shape[:-1], weight.shape[1]))
    else:
        y = einsum(matmul_equation(a.ndim, b.ndim), a, b)
    return y if bias is None else mapped(np.add, y, bias)  # which tidying moves into the layer


def normed(x: Tensor, axis: int, layer: nn.Layer, **weights: Any) -> Tensor:
    if x.shape[axis] != weights["weight"].size:
        raise Unsupported(f"has weights for {weights['weight'].size} channels, but receives {x.shape[axis]}.")
    return tensor(layers.normed(*lean(x, axis), lambda index: holding(layer, index, **weights)), x.shape)


def gathered(x: Any, axis: int, indices: Any) -> Any:
    """Indices that are computed pick the rows of a table."""
    if not isinstance(indices, Tensor):
        return taken(x, axis, indices)
    table = known(x, "both the table and the indices")
    if axis % table.ndim:
        raise Unsupported("picks computed positions on another axis than the first.")
    view, rows = on_axes(indices, kept_axes(indices.shape), indices), table.reshape(len(table), -1)
    if view.step.action is np.trunc:  # the layer drops fractions itself
        view = replace(view, step=view.step.inputs[0])
    if np.array_equal(table, np.arange(len(table))):  # which is how Sprat's own files check an index
        return indices
    step = then(holding(nn.Embedding(*rows.shape), weight=rows), view.arranged(view.order))
    view = View.of(step, (*view.shape, rows.shape[1]), (*view.order, view.rank))
    return tensor(view, (*indices.shape, *table.shape[1:]))


class Window(NamedTuple):
    """Each part has a number for each axis of positions."""

    size: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    margins: Sequence[Sequence[int]]

    @staticmethod
    def same(x: Any, size: Any, stride: Any, dilation: Any, *, lower: bool = False) -> "Window":
        """It gives ceil(length / stride) positions. An odd zero is at the end, unless `lower`."""
        reach = np.subtract(size, 1) * dilation + 1
        zeros = np.maximum(np.subtract(x.shape[2:], 1) // stride * stride + reach - x.shape[2:], 0)
        first = (zeros + lower) // 2
        return Window(size, stride, dilation, np.stack([first, zeros - first], 1).tolist())


def _on_positions(x: Any, window: Window, apply: Callable[[View, Window], View]) -> Tensor:
    """An axis of one position that the window leaves alone goes, so Keras's Conv1D is one again."""
    if not isinstance(x, Tensor) or x.shape[:1] != (1,) or {*map(len, window)} != {x.ndim - 2}:
        raise Unsupported(
            f"takes one sample with {len(window.size)} axes of positions, not the shape {x.shape}."
        )
    is_needed = [max(n, window.size[k]) > 1 or any(window.margins[k]) for k, n in enumerate(x.shape[2:])]
    axes = [
        k for k, needed in enumerate(is_needed) if needed or (len(is_needed) == 1 and window.stride[k] > 1)
    ]
    axes = axes or list(range(x.ndim - 2))[:2]
    if len(axes) not in (1, 2):
        raise Unsupported(f"works on {len(axes)} axes of positions, but Sprat's layers have one or two.")
    own = Window._make([part[k] for k in axes] for part in window)
    y = apply(on_axes(x, [1, *[k + 2 for k in axes]], x), own)
    lengths = dict(zip(axes, y.shape[2:], strict=True))
    return tensor(y, (1, y.shape[1], *[lengths.get(k, 1) for k in range(x.ndim - 2)]))


def convolved(x: Any, weight: Array, bias: Any, window: Window) -> Tensor:
    """The weight is `(*kernel, in / groups, out)`."""

    def apply(view: View, own: Window) -> View:
        def make(padding: Any) -> nn.Layer:
            settings: Any = {"stride": own.stride, "dilation": own.dilation, "bias": bias is not None}
            kind, groups = (nn.Conv1D, nn.Conv2D)[view.rank - 3], view.shape[1] // weight.shape[-2]
            return kind(view.shape[1], weight.shape[-1], own.size, padding=padding, groups=groups, **settings)

        kernel = weight.reshape(*own.size, *weight.shape[-2:])
        return layers.convolved(
            view, make, own.margins, lambda layer: holding(layer, weight=kernel, bias=bias)
        )

    return _on_positions(x, window, apply)


def deconvolved(x: Any, weight: Array, bias: Any, window: Window) -> Tensor:
    """The weight is `(*kernel, in, out)`. The margins are cut off the result, or added where negative."""

    def apply(view: View, own: Window) -> View:
        if max(own.dilation) > 1 or view.shape[1] != weight.shape[-2]:
            raise Unsupported("has groups or a dilation, which Sprat's transposed convolution lacks.")
        kind = nn.ConvTranspose1D if view.rank == 3 else nn.ConvTranspose2D
        before, after = np.transpose(own.margins)
        settings: Any = {"padding": before.tolist(), "output_padding": (before - after).tolist()}
        if (after > before).any():
            settings = {"padding": "same"}
        layer = kind(
            view.shape[1], weight.shape[-1], own.size, stride=own.stride, bias=bias is not None, **settings
        )
        if [layer.crops(k) for k in range(len(before))] != list(map(tuple, own.margins)):
            raise Unsupported(f"cuts {own.margins} off its result, which Sprat's layer cannot.")
        kernel = weight.reshape(*own.size, *weight.shape[-2:])
        return layers.spatial(view, holding(layer, weight=kernel, bias=bias))

    return _on_positions(x, window, apply)


def pooled(x: Any, window: Window, *, greatest: bool, counted: Any = None) -> Tensor:
    """`counted` are the margins that count as zeros in a mean.

    Repeating the edges changes no maximum, nor the mean of a value and its copy.
    """

    def apply(view: View, own: Window) -> View:
        kinds = (nn.MaxPool1D, nn.MaxPool2D) if greatest else (nn.AvgPool1D, nn.AvgPool2D)
        return layers.spatial(
            view, kinds[view.rank - 3](own.size, None if own.stride == own.size else own.stride)
        )

    if max(window.dilation) > 1:
        raise Unsupported("has a dilation, which Sprat's pooling lacks.")
    counted = np.zeros_like(window.margins) if counted is None else np.array(counted)
    by_edges = greatest or (max(window.size) <= 2 and not counted.any())
    wide = padded(x, [(0, 0), (0, 0), *window.margins], "edge" if by_edges else "constant")
    y = _on_positions(wide, window._replace(margins=[(0, 0)] * len(window.margins)), apply)
    for k, (size, stride, _, margins) in enumerate(zip(*window, strict=True)):
        if not by_edges and (counted[k] != margins).any():
            starts = np.arange(y.shape[2 + k]) * stride - margins[0]
            ends = np.minimum(starts + size, x.shape[2 + k] + counted[k, 1])
            counts = ends - np.maximum(starts, -counted[k, 0])
            y = mapped(np.multiply, y, (size / counts).reshape(-1, *[1] * (x.ndim - 3 - k)))
    return replace(y, limits=x.limits) if greatest else y


def resized(x: Any, places: Sequence[Array], *, is_linear: bool) -> Any:
    """`places` are where each new position lies among the old, for each axis of positions."""
    places = [np.clip(own, 0, n - 1) for own, n in zip(places, x.shape[2:], strict=True)]
    checked((*x.shape[:2], *map(len, places)))
    factors = [max(len(own) // n, 1) for own, n in zip(places, x.shape[2:], strict=True)]
    repeats = (np.arange(n).repeat(factor) for n, factor in zip(x.shape[2:], factors, strict=True))
    if (
        isinstance(x, Tensor)
        and len(x.shape) > 2
        and x.shape[0] == 1
        and all(map(np.array_equal, places, repeats))
    ):
        view = layers.spatial(on_axes(x, range(1, x.ndim), x), nn.Upsample(factors))
        return x.moved(view, (1, *view.shape[1:]))
    for axis, own in enumerate(places, 2):
        if is_linear:
            checked((len(own), x.shape[axis]))
            shares = np.maximum(1 - abs(own - np.arange(x.shape[axis])[:, None]), 0)
            letters = "abcdefgh"[: x.ndim]
            x = einsum(f"{letters},{letters[axis]}z->{letters.replace(letters[axis], 'z')}", x, shares)
        else:
            x = taken(x, axis, own.astype(int))
    return x


def recurrent_layer(kind: Any, order: Sequence[int], passes: Sequence[Sequence[Array]]) -> Any:
    """Each pass has the layer's four weights, with the gates last. `order` finds PyTorch's among those."""
    (features, _), (hidden, _) = passes[0][0].shape, passes[0][1].shape
    layer = kind(features, hidden, sequence=True, bidirectional=len(passes) > 1)
    arrays = [np.split(known(array), len(order), -1) for own in passes for array in own]
    weights = (np.concatenate([gates[k] for k in order], -1) for gates in arrays)
    return holding(layer, **dict(zip(layer._declared, weights, strict=True)))


def recurred(x: Tensor, layer: Any) -> tuple[Tensor, Tensor]:
    """For `(time, features)`, every step's state and the last one."""
    step = then(layer, x.view.arranged(range(3)))
    shape = with_length(x.shape, 1, step.note.shape[-1])
    last = View.of(then(last_state, step), (BATCH, shape[1]), range(2))
    return Tensor(View.of(step, (BATCH, *shape), range(3))), Tensor(last)
