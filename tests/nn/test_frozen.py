"""Weights that are folded, packed and transformed ahead give the same answers, and never old ones."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sprat
from sprat import nn
from sprat.graph.running import chunks
from sprat.graph.running.likeness import SHELF


def samples(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def by_formula(model, x):
    """Of dense layers with ReLU between them, in float64."""
    *hidden, last = (layer for layer in model if isinstance(layer, nn.Dense))
    y = x.astype(np.float64)
    for layer in hidden:
        y = np.maximum(y @ layer.weight + layer.bias, 0)
    return y @ last.weight + last.bias


def works_ahead(frozen):
    return [inference.chunk.works_ahead for _, inference in frozen._model._runner._inferences.items()]


@pytest.mark.parametrize("count", [1, 5, 64])
def test_packed_weights_give_the_products(count):
    model, x = nn.MLP([70, 141, 3]), samples(count, 70)
    model[0].bias = samples(141)
    frozen = model.frozen()
    np.testing.assert_allclose(frozen.forward(x), by_formula(model, x), atol=2e-5)
    assert works_ahead(frozen) == [True]


@pytest.mark.parametrize("count", [4, 7])  # which fill their chunk, or not
def test_rows_that_are_read_in_place_are_still_checked(count):
    model, x = nn.MLP([70, 141, 3]), samples(count, 70)
    model[0].weight[9] = -1  # so that the ReLU would hide an infinity
    frozen = model.frozen()
    np.testing.assert_allclose(frozen.forward(x), by_formula(model, x), atol=2e-5)
    x[count - 1, 9] = np.inf
    with pytest.raises(ValueError, match=f"Sample {count - 1}"):
        frozen.forward(x)


def test_folded_norms_and_transformed_kernels_give_what_the_layers_do():
    model = nn.Sequential(
        *[nn.Conv2D(16, 20, 3, padding="same"), nn.BatchNorm(20), nn.ReLU(), nn.GlobalAvgPool()],
        *[nn.Dense(20, 9), nn.BatchNorm(9)],
    )
    rng, x = np.random.default_rng(1), samples(1, 12, 12, 16)
    for norm in model[1], model[5]:
        for parameter in norm.named_parameters().values():
            parameter.value = rng.uniform(0.5, 2, parameter.shape)
    np.testing.assert_allclose(model.frozen().forward(x), model.forward(x), atol=5e-5)


def test_batches_of_other_sizes_share_the_packed_weights():
    model = nn.MLP([70, 141, 3])
    frozen = model.frozen()
    for count in 4, 5, 4:
        np.testing.assert_allclose(frozen.forward(x := samples(count, 70)), by_formula(model, x), atol=2e-5)
    first, second = (
        inference.executable.arrays[-1] for _, inference in frozen._model._runner._inferences.items()
    )
    assert first is second and first.ndim == 3


def test_a_frozen_model_is_a_copy():
    model, x = nn.MLP([70, 141, 3]), samples(5, 70)
    model.classes = ["a", "b", "c"]
    frozen, logits = model.frozen(), by_formula(model, x)
    sprat.Trainer(model, sprat.Adam(0.1)).step(x, np.arange(5) % 3)
    model[0].weight[...] *= -2
    for each in frozen, pickle.loads(pickle.dumps(frozen)):
        np.testing.assert_allclose(each.forward(x), logits, atol=2e-5)
        assert each.predict(x).tolist() == logits.argmax(1).tolist() and each.classes == ["a", "b", "c"]
    np.testing.assert_allclose(model.frozen().forward(x), by_formula(model, x), atol=1e-3)


def test_a_live_model_works_ahead_again_in_each_call(monkeypatch):
    monkeypatch.setattr(chunks, "_repays_work_ahead", lambda *_: True)
    monkeypatch.setattr("sprat.graph.running.compiled.SHELF", type(SHELF)())
    x = samples(5, 70)
    for seed in range(2):  # the second takes a copy of the first one's programs
        model = nn.MLP([70, 141, 3], seed=seed)
        model.task, weight = "values", model[0].weight
        for _ in range(2):
            np.testing.assert_allclose(model.predict(x), by_formula(model, x), atol=5e-5)
            weight *= -1.5
        assert all(inference.ahead for _, inference in model._runner._inferences.items())


def test_small_calls_keep_their_results_apart_and_name_bad_samples():
    model, x = nn.MLP([70, 141, 3]), samples(40, 70)
    frozen = model.frozen()
    with ThreadPoolExecutor(4) as pool:  # 5 and 6 samples share a program
        parts = list(pool.map(lambda k: frozen.forward(x[k : k + 5 + k % 2]), range(30)))
    for k, part in enumerate(parts):
        np.testing.assert_allclose(part, by_formula(model, x[k : k + 5 + k % 2]), atol=2e-5)
    x[3, 2] = np.nan
    with pytest.raises(ValueError, match="Sample 3"):
        frozen.forward(x[:5])
    np.testing.assert_array_equal(frozen.forward(x[4:9]), parts[4])
