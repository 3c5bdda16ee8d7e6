"""A checkpoint knows a formula by its graph, so a formula must trace as it did in every release."""

import json
from pathlib import Path

import numpy as np

from sprat import nn
from sprat.nn.saving import graph_digest

FORMULAS = {
    "arithmetic": lambda x: np.where(x > 0, x**2, np.expm1(x)) / (1 + abs(x)) + np.clip(x, 0, 1) % 2,
    "statistics": lambda x: x.std(1) + x.min(1) + np.linalg.norm(x, axis=1) + x.argmax(1),
    "index lists": lambda x: x[:, [0, 2, 3, 1]][..., [5, 4, 3]],
    "products": lambda x: x.prod(1) + np.einsum("bij,bij->bj", x, x) + (x @ np.eye(6)).mean(1),
    "steps": lambda x: np.concatenate([np.diff(x, axis=1), np.cumsum(x, axis=1)], axis=1),
    "repeats": lambda x: np.tile(x[:, :2], (2, 1)) + np.repeat(x[:, :1], 4, 1) + np.ones_like(x),
    "padding": lambda x: np.roll(np.pad(x, ((0, 0), (1, 2), (0, 1)), constant_values=2), 2, -1),
    "picks": lambda x: np.take_along_axis(x, (x[..., :2] > 0).astype(int), axis=-1),
}


def digests():
    models = {name: nn.Sequential(nn.Lambda(formula)) for name, formula in FORMULAS.items()}
    return {name: graph_digest(model, model.graph(((4, 6),))) for name, model in models.items()}


def test_formulas_trace_to_the_graphs_that_checkpoints_hold():
    stored = Path(__file__).parents[1] / "fixtures" / "formula-digests-1.json"
    assert digests() == json.loads(stored.read_text())
