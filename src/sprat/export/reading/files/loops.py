"""Loops, which is how Keras writes its recurrent layers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.export.reading.files.layers import recurred, recurrent_layer
from sprat.export.reading.files.operators import Body
from sprat.export.reading.files.tensors import Tensor
from sprat.export.reading.views import Unsupported

_KERAS_GATES = {nn.GRU: (1, 0, 2), nn.LSTM: (0, 1, 2, 3)}
_MOST_GUESSES, _TOLERANCE = 32, 1e-4


def looped(run: Callable[[Sequence[Any]], list[Any]], inputs: Sequence[Any], body: Body) -> list[Any]:
    """A GRU or an LSTM where the loop computes one, and else its steps written out.

    Converters spell a cell in many ways. So the loop is run on random numbers, and compared with each layer
    that its weights could make.
    """
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    if len(tensors) != 1 or (x := tensors[0]).ndim != 3 or x.shape[1] != 1:
        return run(inputs)
    probe = np.random.default_rng(0).standard_normal(x.shape, np.float32)
    arrays = [
        a for a in (*inputs, *body.arrays.values()) if isinstance(a, np.ndarray) and a.dtype.kind == "f"
    ]
    found = None
    for layer in itertools.islice(_guesses(arrays, x.shape[2]), _MOST_GUESSES):
        found = found or run([probe if value is x else value for value in inputs])
        states = layer(probe.swapaxes(0, 1))[0]
        if any(_is_close(y, states) or _is_close(y, states[-1]) for y in found):
            every, last = recurred(x.reshape(x.shape[::2]), layer)
            return [_matched(y, states, every, last) for y in found]
    return run(inputs)


def _matched(y: Any, states: Array, every: Tensor, last: Tensor) -> Tensor | Unsupported:
    """The layer's output that stands for one of the loop's."""
    if _is_close(y, states[-1]):
        return last.reshape(y.shape)
    if _is_close(y, states):
        return every.reshape(y.shape)
    return Unsupported("uses more of a recurrent layer than its hidden states.")


def _is_close(y: Any, wanted: Array) -> bool:
    is_alike = isinstance(y, np.ndarray) and y.size == wanted.size
    return is_alike and bool(abs(y.ravel() - wanted.ravel()).max() < _TOLERANCE * abs(wanted).max())


def _guesses(arrays: Sequence[Array], features: int) -> Iterator[Any]:
    matrices = [own for array in arrays if array.ndim == 2 and array.any() for own in (array, array.T)]
    for (w, u), (kind, order) in itertools.product(
        itertools.permutations(matrices[:16], 2), _KERAS_GATES.items()
    ):
        if w.shape == (features, width := len(order) * len(u)) and u.shape[1] == width:
            vectors = [a for a in arrays if a.size in (width, 2 * width) and a.shape[-1] == width]
            biases = [*[row for a in vectors for row in a.reshape(-1, width)], *np.zeros((2, width))]
            for pair in itertools.permutations(biases, 2):
                yield recurrent_layer(kind, order, [(w, u, *pair)])
