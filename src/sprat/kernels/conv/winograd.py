"""Winograd's form of a convolution along one axis.

`tile` outputs of a kernel of `size` need tile * size products directly, and tile + size - 1 as
    y = outputs @ ((weights @ w) * (inputs @ x)).
The matrices come from evaluating polynomials at a few points and at infinity (Toom-Cook).
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import Tensor, Value, constant, each, fma, merged
from sprat.kernels.matmul.product import Finish, assign

Matrix = NDArray[np.float64]

# By the number of products. These points, and no more than eight, keep the rounding error within
# a few times that of the direct sum.
POINTS = {4: (0, 1, -1), 6: (0, 0.625, -0.625, 1.5, -1.5), 8: (0, 1, -1, 0.5, -0.5, 2, -2)}


class Transforms(NamedTuple):
    inputs: Matrix
    weights: Matrix
    outputs: Matrix


@functools.cache
def transforms(tile: int, size: int) -> Transforms:
    products = tile + size - 1

    def evaluation(terms: int) -> Matrix:
        return np.vstack([np.vander(POINTS[products], terms, increasing=True), np.eye(terms)[-1]])

    inputs = np.linalg.inv(evaluation(products)).T.round(12)
    # A 1 in each row saves a multiplication. The weights, which are transformed least often, make up for it.
    scale = np.array([[row[row != 0][-1]] for row in inputs])
    return Transforms((inputs / scale).round(9), evaluation(size) * scale, evaluation(tile).T)


def transform(outs: list[Tensor], x: Tensor, matrix: Matrix, finish: Finish = assign) -> None:
    """outs[0][r] = sum(matrix[r, k] * x[k]), elementwise. `finish` is as for `matmul`."""
    outs = [out.broadcast(outs[0].shape) for out in outs]
    rows = merged(
        *[x.at(k) for k in range(x.shape[0])], *[out.at(r) for r in range(len(matrix)) for out in outs]
    )
    for at in each(rows[0].shape):
        values = [row[at] for row in rows[: x.shape[0]]]
        cells = iter(rows[x.shape[0] :])
        for coefficients in matrix:
            finish(_combination(coefficients, values), *[next(cells).at(*at) for _ in outs])


def _combination(coefficients: Matrix, values: list[Value]) -> Value:
    terms = sorted(((c, v) for c, v in zip(coefficients, values, strict=True) if c), key=lambda t: t[0] != 1)
    result = constant(0.0)
    for k, (coefficient, value) in enumerate(terms):
        if k == 0:
            result = value if coefficient == 1 else value * coefficient
        elif abs(coefficient) == 1:
            result = result + value if coefficient > 0 else result - value
        else:
            result = fma(value, coefficient, result)
    return result
