"""Sparse input. For a model that cannot read it by rows, its zeros are filled in a piece at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from sprat import nn
from sprat.arrays import Array
from sprat.sklearn.by_rows import ByRows

PIECE_BYTES = 16 << 20


def dense(x: Any) -> Array:
    return np.asarray(x.toarray(order="C") if issparse(x) else x)


def predicted(model: nn.Module, x: Any, *, chances: bool) -> Array:
    predict = model.predict_proba if chances else model.predict
    if isinstance(model, ByRows):
        with model.reading(x) as rows:
            return predict(rows)
    if (size := _rows_at_once(x)) >= x.shape[0]:
        return predict(dense(x))
    return np.concatenate([predict(dense(x[start : start + size])) for start in range(0, x.shape[0], size)])


@contextmanager
def training_data(model: nn.Module, x: Any, y: Array) -> Iterator[Any]:
    """A model that began on sparse rows keeps to them, since its optimizer's state belongs to it."""
    if isinstance(model, ByRows):
        with model.reading(x if issparse(x) else csr_array(x)) as rows:
            yield rows, y
    else:
        yield (dense(x), y) if _rows_at_once(x) >= len(y) else _Rows(x, y)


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
