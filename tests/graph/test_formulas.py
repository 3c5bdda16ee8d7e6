"""NumPy's functions while tracing. Run on float64 arrays, each formula is its own reference."""

import math

import numpy as np
import pytest
from reference import assert_close

from sprat import nn, ops
from sprat.graph.tracing.trace import BATCHES

RNG = np.random.default_rng(0)
X = RNG.standard_normal((5, 4, 6), np.float32)
TABLE = RNG.standard_normal((6, 3))
FORMULAS = {
    "operators": lambda x: (
        (-x + 2) * (3 - x) / (4 + x**2) - 1 / (1 + abs(x)) + 2**x + abs(x) ** 0.5 + (x + 9) ** -3
    ),
    "conditions": lambda x: (
        np.where((x > 0) & (x < 1) | ~(x >= -1), x, 0.5) + (x == 0) + (x != 0).astype(float) * np.sign(x)
    ),
    "functions": lambda x: (
        np.log2(2 + x * x)
        + np.expm1(x)
        + np.sinh(x) * np.cosh(x)
        + np.logaddexp(x, x[:, :1])
        + np.logaddexp(0, x)
    ),
    "whole numbers": lambda x: np.floor(3 * x) - np.ceil(2 * x) + (3 * x).astype(int) + x,
    "statistics": lambda x: (
        x.std(1, ddof=1)
        + x.min(1)
        + np.linalg.norm(x, axis=1)
        + x.mean((1, 2))[:, None]
        + x.sum(-1).max(1, keepdims=True)
    ),
    "slices": lambda x: (
        x[:, 1:3, ::-2]
        + x[..., -1, None][:, :2]
        + x[:, [3, 0]][..., :3]
        + np.split(x, [2], 1)[1][..., [0, 1, 5]]
    ),
    "shapes": lambda x: (
        np.pad(x, ((0, 0), (1, 0), (0, 2))).transpose(0, 2, 1).reshape(x.shape[0], -1)[:, None].squeeze(1)
    ),
    "repeats": lambda x: (
        np.tile(x[:, :2], (2, 1))
        + np.broadcast_to(x[:, :1], x.shape)
        + np.zeros((len(x), 4, 1))
        + np.ones_like(x)
    ),
    "steps": lambda x: np.concatenate([np.diff(x, axis=1), np.cumsum(x, axis=1)], axis=1),
    "products": lambda x: x @ TABLE + (x @ TABLE[:, 0])[..., None],
    "einsum": lambda x: (
        np.einsum("bij,bkj,kl->bil", x, x, TABLE[:4])
        + np.einsum("...ij->...i", x)[..., None]
        + (TABLE.T @ x.mT).mT
    ),
    "picks": lambda x: (
        np.take_along_axis(x, (x[..., :2] > 0).astype(int) * 3 - 1, axis=-1)
        + x[:, 0][np.arange(len(x)), (x[:, 0, 0] > 0).astype(int)][:, None, None]
    ),
    "tables": lambda x: (
        ops.one_hot((x[:, 0] > 0).astype(int), 6) @ TABLE * x[:, 1, :, None]
        + ops.one_hot((x[:, 1] > 0).astype(int), 3)
    ),
    "overflows": lambda x: (
        1 / (1 + np.exp(-100 * x)) + np.log(np.exp(99 * x) + 1) / 99 + np.logaddexp(x, -1e9)
    ),
    "rows": lambda x: (
        np.roll(np.triu(x, 1), 2, 1).prod(1) + x.argmax(1) + np.linalg.norm(x, 1, 1) + x[:, 0] % 2
    ),
    "ends": lambda x: np.pad(np.array_split(x, 4, -1)[1], ((0, 0), (0, 0), (1, 2)), constant_values=(1, 2)),
    "powers": lambda x: (x[..., None] ** np.arange(4)).sum(-1) + (x * 0).std(-1, keepdims=True),
    "folded": lambda x: (
        np.concatenate([rows := x.reshape(-1, 6), np.zeros((len(rows), 1)), rows @ TABLE], 1)[:, 1:]
        * np.repeat(x[:, 0, :1], 4, axis=0)
        + np.einsum("nij,nkj->nik", *[rows.reshape(-1, 3, 2)] * 2).mT.reshape(-1, 9)
        + ops.softmax(rows).max(1, keepdims=True)
        + ops.noise_like(rows[:, :1])
    ).reshape(len(x), -1),
    "rarer": lambda x: (
        np.arctanh(np.tanh(x) / 2) + np.arcsinh(x) + np.hypot(x, 2) + np.round(4 * x) + x.cumprod(1)
    ),
    "more rows": lambda x: (
        np.logaddexp.reduce(50 * x, 1) + np.ptp(x, 1) + np.average(x, 1, [1, 2, 3, 4]) + x[:, :3].prod(1)
    ),
    "more picks": lambda x: (
        x[np.arange(len(x)), x[..., 0].argmax(1), :4]
        + x[:, 1, [5, 3, 1, 1]]
        + np.diagonal(np.roll(x, (1, -2), (1, 2)), 1, 1, 2)
        + np.tensordot(np.pad(x, ((0, 0), (1, 1), (0, 0)), "reflect"), TABLE, (1, 0))[:, :4, 0]
    ),
    "loop": lambda x: sum(np.tanh(x[:, t] * t) for t in range(x.shape[1])) + ops.noise_like(x[:, 0]),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_gradients(name):
    formula, x = FORMULAS[name], X.astype(np.float64)
    layer = nn.Lambda(formula)
    assert_close(y := layer.forward(X), formula(x))
    dy, direction = RNG.standard_normal(y.shape), RNG.standard_normal(x.shape)
    slope = ((formula(x + 1e-7 * direction) - formula(x - 1e-7 * direction)) * dy).sum() / 2e-7
    assert (layer.backward(dy) * direction).sum() == pytest.approx(slope, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p, np.sqrt, np.sin, np.cos, ops.softplus])
def test_functions_hold_over_their_whole_range(function):
    x = np.float32([[-1e4, -200, -80, -1, -1e-6, 0, 1e-30, 1e-6, 0.5, math.pi, 80, 200, 9999]])
    with np.errstate(all="ignore"):
        wanted = function(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(
        nn.Lambda(function).forward(x), wanted, 4e-6, 3e-7 * (function in (np.sin, np.cos)) + 1e-37
    )


@pytest.mark.parametrize("width", BATCHES[:2])
def test_an_axis_may_be_as_long_as_the_batch_of_a_trace(width):
    model = nn.Sequential(nn.Dense(6, width), nn.Lambda(lambda x: x * np.ones(width)))
    assert model.output_shape((6,)) == (width,)


def branches(x):
    if x.sum(axis=(1, 2)) > 0:
        return x
    return -x


def writes(x):
    x[:, 0] = 0
    return x


def adds_to_an_array(x):
    total = np.zeros(6)
    total += x
    return total


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        (branches, r"branch on a value.*np\.where.*if x\.sum"),
        (writes, r"in place.*x\[:, 0\] = 0"),
        (adds_to_an_array, r"a = a \+ b.*total \+= x"),
        (lambda x: x - x.mean(), "mix the samples.*axis=-1"),
        (lambda x: x - x.mean(axis=0), "mix the samples"),
        (lambda x: x[0], "mix the samples"),
        (lambda x: x[::-1], "mix the samples"),
        (lambda x: x[:5000], "mix the samples"),
        (lambda x: x.T, "mix the samples"),
        (lambda x: x.reshape(-1, 6), r"mix the samples.*y\.reshape\(len\(x\), 4, -1\)"),
        (lambda x: x.reshape(6, -1), "mix the samples"),
        (lambda x: x.reshape(-1, 6)[::-1].reshape(x.shape), "mix the samples"),
        (lambda x: x.reshape(-1, 6).mean(0) + x, "mix the samples"),
        (lambda x: x.reshape(-1, 6) + x[:, 0], r"mix the samples.*np\.repeat"),
        (lambda x: np.tile(x, (2, 1, 1)).reshape(len(x), -1), "mix the samples"),
        (lambda x: x.view(-1), "Use reshape"),
        (lambda x: x[:, 0] @ x[:, 0].T, "mix the samples"),
        (lambda x: np.einsum("aij,bij->ab", x, x), "mix the samples"),
        (lambda x: np.concatenate([x, x]), "mix the samples"),
        (lambda x: np.stack(list(x), 1), "mix the samples"),
        (lambda x: x[:, 0, :1] - x[:, 0, 0], r"mix the samples.*y\[:, None\]"),
        (lambda x: ops.softmax(x, axis=0), "mix the samples"),
        (lambda x: x / len(x), "length of a batch"),
        (lambda x: x + np.random.default_rng().random(6), "noise_like"),
        (lambda x: np.sort(x), r"np\.sort cannot be traced"),
        (lambda x: x.median(-1), "median cannot be traced"),
        (lambda x: np.sum(x, axis=1, where=x > 0), "where="),
        (lambda x: x * math.exp(x[:, 0, 0]), r"np\.exp for math\.exp"),
        (lambda x: np.array([x, x]), r"np\.stack"),
        (lambda x: x[x > 0], r"np\.where"),
        (lambda x: x + np.ones(5), "cannot combine"),
        (lambda x: x[:, 4], "out of bounds"),
        (lambda x: nn.Dense(5, 2)(x), "takes 5 features"),
    ],
)
def test_what_cannot_be_traced_names_the_line_and_a_remedy(formula, remedy):
    with pytest.raises((TypeError, ValueError, IndexError), match=remedy) as caught:
        nn.Sequential(nn.Lambda(formula)).forward(X)
    assert f"{__file__}:" in str(caught.value)
