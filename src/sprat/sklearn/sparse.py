"""Sparse input, whose zeros are filled in a piece at a time, since models compute on dense arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from sprat.arrays import Array

PIECE_BYTES = 256 << 20


def dense(x: Any) -> Array:
    return np.asarray(x.toarray(order="C") if issparse(x) else x)


def in_pieces(predict: Callable[[Array], Array], x: Any) -> Array:
    if (size := _rows_at_once(x)) >= x.shape[0]:
        return predict(dense(x))
    return np.concatenate([predict(dense(x[start : start + size])) for start in range(0, x.shape[0], size)])


def training_data(x: Any, y: Array) -> Any:
    return (dense(x), y) if _rows_at_once(x) >= len(y) else _Rows(x, y)


def _rows_at_once(x: Any) -> int:
    return int(max(1, PIECE_BYTES // (4 * x.shape[1])) if issparse(x) else x.shape[0])


class _Rows:
    def __init__(self, x: Any, y: Array) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: int) -> tuple[Array, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[tuple[Array, Any]]:
        return list(zip(dense(self.x[indices]), self.y[indices], strict=True))
