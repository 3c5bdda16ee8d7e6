"""Layers for the columns of a table."""

from functools import partial
from typing import Any

import numpy as np

from sprat.arrays import as_numbers, whole_number
from sprat.graph.node import ShapeError
from sprat.graph.operations import bins, dense
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, normal


class Bins(Layer):
    """A vector, and after it how far some of its columns have come through each of their bins, from 0 to 1.

    `edges` has a row of rising numbers for each of `columns`. Every column's first bin comes first.

    >>> Bins([1], [[0, 2, 4, 8]]).forward([[7, 3]]).tolist()
    [[7.0, 3.0, 1.0, 0.5, 0.0]]
    """

    def __init__(self, columns: Any, edges: Any) -> None:
        self.columns = [whole_number(column, "A column", 0) for column in columns]
        array = as_numbers(edges, "edges").astype(np.float32)
        if array.ndim != 2 or not 0 < len(array) == len(self.columns) or array.shape[1] < 2:
            raise ValueError(
                f"edges needs two or more numbers for each of {len(self.columns)} columns, not {array.shape}."
            )
        if not np.isfinite(array).all() or (np.diff(array) < np.finfo(np.float32).tiny).any():
            raise ValueError("Each column's edges must be finite, and each greater than the one before.")
        self.edges = array.tolist()

    def __repr__(self) -> str:
        return f"Bins({len(self.edges[0]) - 1} for each of {len(self.columns)} columns)"

    def call(self, x: Any) -> Any:
        edges = np.array(self.edges, np.float32).T.copy()
        return x.through(bins.Bins(tuple(self.columns)), edges[:-1], 1 / np.diff(edges, axis=0))


class OneHotEmbedding(Layer):
    """Each span `(start, stop)` of a vector, which is a one-hot category, becomes `features` learned numbers.

    The other columns pass. `weight` has a row for each column of the spans, normal with spread 0.05 at first,
    so that a value which training seldom sees stays close to an unknown one, which gives zeros.

    >>> OneHotEmbedding([(2, 102)], 8).forward(np.zeros((1, 103))).shape
    (1, 11)
    """

    weight = Weight()

    def __init__(self, spans: Any, features: int) -> None:
        self.spans = [[whole_number(end, "A span's end", 0) for end in span] for span in spans]
        self.features = whole_number(features, "features")
        ends = [end for span in self.spans for end in span]
        if not ends or ends != sorted(ends) or any(len(s) != 2 or s[0] == s[1] for s in self.spans):
            raise ValueError(f"spans must be pairs (start, stop) that rise and do not overlap, not {spans}.")
        rows = sum(stop - start for start, stop in self.spans)
        self._declared = {"weight": Parameter((rows, self.features), partial(normal, 0.05))}

    def call(self, x: Any) -> Any:
        if x.ndim != 2 or x.shape[1] < self.spans[-1][1]:
            raise ShapeError(f"needs a vector of {self.spans[-1][1]} or more, but receives {x.shape[1:]}.")
        parts, column, row = [], 0, 0
        for start, stop in self.spans:
            if column < start:
                parts.append(x[:, column:start])
            parts.append(x[:, start:stop].through(dense.Dense(), self.weight[row : row + stop - start]))
            column, row = stop, row + stop - start
        return np.concatenate([*parts, x[:, column:]] if column < x.shape[1] else parts, -1)
