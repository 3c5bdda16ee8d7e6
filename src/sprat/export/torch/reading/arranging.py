"""The rules for functions that move, pick, join or repeat values."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sprat import nn
from sprat.export.reading.arranging import joined, padded, picked, tiled
from sprat.export.reading.states import last_state
from sprat.export.reading.views import Unsupported, View, aligned, then
from sprat.export.torch.reading.recorder import RULES, Recorder, rule

RULES |= dict.fromkeys(("squeeze", "unsqueeze"), lambda r, y, x, *_, **__: r.view(x).reshaped(y.shape))


@rule("view view_as reshape reshape_as flatten unflatten")
def _reshape(r: Recorder, y: Any, x: Any, *_: Any, **__: Any) -> View:
    """A Flatten keeps its place in a chain. It leaves the values in Sprat's order."""
    view = r.view(x).reshaped(y.shape)
    is_flatten = y.dim() == 2 and x.dim() > 1 and view.batch == 0 and view.step.action is not last_state
    return view.mapped(nn.Flatten()) if is_flatten else view


def _permutation(function: Any) -> Any:
    def apply(r: Recorder, y: Any, x: Any, *arguments: Any, **keywords: Any) -> View:
        numbered = torch.empty(tuple(range(2, x.dim() + 2)), device="meta")  # lengths tell places
        return r.view(x).permuted([n - 2 for n in function(numbered, *arguments, **keywords).shape])

    return apply


_MOVES = "permute", "transpose", "swapaxes", "swapdims", "movedim", "moveaxis", "t"
RULES |= {name: _permutation(getattr(torch.Tensor, name)) for name in _MOVES}
RULES |= {name: _permutation(getattr(torch.Tensor, name).__get__) for name in ("T", "mT")}


@rule("getitem")
def _index(r: Recorder, y: Any, x: Any, key: Any) -> Any:
    view, keys = r.view(x), list(key) if isinstance(key, tuple) else [key]
    if view.parts and isinstance(keys[0], int):
        view, keys = view.parts[keys[0]], keys[1:]
    if view.batch is None and view.rank == 2 and r.is_computed(key) and key.dtype != torch.bool:
        return RULES["embedding"](r, y, key, x)
    lists = [k for k in keys if not (k is None or k is ... or isinstance(k, int | slice))]
    if len(lists) > 1 or any(r.is_computed(k) or np.ndim(k) > 1 for k in lists):
        raise Unsupported("indexes by computed values or by several lists. Use torch.gather or torch.where.")
    keys = [k for k in keys if k is not None]
    spare = [slice(None)] * (view.rank - len(keys) + 1)
    for axis, k in enumerate(itertools.chain.from_iterable(spare if k is ... else [k] for k in keys)):
        if not isinstance(k, slice):
            k = np.atleast_1d(np.arange(view.shape[axis])[k.cpu().numpy() if torch.is_tensor(k) else k])
        view = picked(view, axis, k)
    return view.reshaped(y.shape)


@rule("chunk split split_with_sizes tensor_split unbind")
def _split(r: Recorder, y: Any, x: Any, *arguments: Any, dim: int = 0, **_: Any) -> Sequence[View]:
    view, is_unbound = r.view(x), y[0].dim() < x.dim()
    place = 0 if is_unbound else 1  # of `dim`, after any sizes
    dim = arguments[place] if len(arguments) > place else dim
    ends = [0, *itertools.accumulate(1 if is_unbound else part.shape[dim] for part in y)]
    parts = [picked(view, dim, slice(*pair)) for pair in itertools.pairwise(ends)]
    return [part.reshaped(tensor.shape) for part, tensor in zip(parts, y, strict=True)]


RULES["narrow"] = lambda r, y, x, dim, start, length: picked(
    r.view(x), dim, slice(start, start + length or None)
)
RULES["select"] = lambda r, y, x, dim, index: picked(r.view(x), dim, [index]).reshaped(y.shape)
RULES["index_select"] = lambda r, y, x, dim, index: _index(r, y, x, (*[slice(None)] * (dim % x.dim()), index))


@rule("flip")
def _flip(r: Recorder, y: Any, x: Any, *axes: Any, dims: Any = None) -> View:
    return r.view(x).along(np.ravel(axes or dims).tolist(), y.shape, lambda x, *own: np.flip(x, own))


@rule("gather")
def _gather(r: Recorder, y: Any, x: Any, dim: int, index: Any) -> View:
    lead, steps = aligned([r.view(x), r.view(index)])
    axis = lead.order.index(dim % lead.rank)
    return lead.after(then(lambda x, at: np.take_along_axis(x, at, axis), *steps), y.shape, lead.order)


@rule("cat concat concatenate")
def _cat(r: Recorder, y: Any, tensors: Any, dim: int = 0, axis: int | None = None) -> View:
    return joined([r.view(x) for x in tensors if x.numel()], dim if axis is None else axis, y.shape)


@rule("stack")
def _stack(r: Recorder, y: Any, tensors: Any, dim: int = 0) -> View:
    return joined([r.view(x).reshaped(x.unsqueeze(dim).shape) for x in tensors], dim, y.shape)


@rule("expand expand_as broadcast_to repeat tile")
def _tile(r: Recorder, y: Any, x: Any, *_: Any, **__: Any) -> View:
    return tiled(r.view(x).reshaped((*[1] * (y.dim() - x.dim()), *x.shape)), y.shape)


@rule("repeat_interleave")
def _repeat(r: Recorder, y: Any, x: Any, repeats: int, dim: int) -> View:
    return r.view(x).along([dim], y.shape, lambda x, axis: np.repeat(x, repeats, axis))


@rule("pad")
def _pad(r: Recorder, y: Any, x: Any, pad: Sequence[int], mode: str = "constant", value: Any = None) -> View:
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    widths, own = [(0, 0)] * (x.dim() - len(pairs)) + pairs[::-1], {"replicate": "edge", "circular": "wrap"}
    return padded(r.view(x), widths, own.get(mode, mode), r.view(value or 0.0).step.action)
