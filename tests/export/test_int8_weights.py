"""Int8 weights under float activations, and recurrent layers on a chip."""

import numpy as np
import pytest
from export.models import build, with_task
from export.tools import classify_emulated, classify_here, firmware
from reference import randomise

import sprat
from sprat import nn


class Mixed(nn.Module):
    """Each operation that has a rule for its weights."""

    def __init__(self):
        self.conv = nn.Sequential(nn.Conv1D(3, 9, 2, padding="causal"), nn.ReLU(), nn.MaxPool1D(2))
        self.gru, self.lstm = nn.GRU(9, 8, sequence=True), nn.LSTM(1, 3, bidirectional=True)
        self.kind, self.head = nn.Embedding(20, 8), nn.Dense(14, 9)
        self.left, self.right = nn.Parameter(np.ones((2, 3))), nn.Parameter(np.ones((8, 2, 8)))
        self.input_shape, self.task = ((6, 3), ()), "values"

    def call(self, window, kind):
        steps = np.einsum("ut,btc->buc", self.left, self.gru(self.conv(window)))
        x = np.einsum("buc,ouc->bo", steps, self.right) + self.kind(kind)
        return self.head(np.concatenate([x, self.lstm(window[..., :1])], 1))


def samples(count, rng):
    return rng.standard_normal((count, 6, 3), np.float32), rng.integers(0, 20, count)


def test_c_computes_the_float_model_with_rounded_weights(tmp_path):
    rng = np.random.default_rng(0)
    model, x = randomise(Mixed(), rng), samples(30, rng)
    export = sprat.export_c(model, tmp_path, name="net", int8=x)
    assert export.form == export.comparison.form == "int8 weights"
    before, state = model.predict(x), model.state_dict()
    summed = {"kind.weight": 1, "left": 1, "right": (1, 2), "conv.0.weight": (0, 1)}
    for name, w in state.items():
        if w.ndim > 1:
            scale = abs(w).max(summed.get(name, 0), keepdims=True) / 127
            state[name] = np.rint(w / scale) * scale
    model.load_state_dict(state)
    wanted, flat = model.predict(x), np.column_stack([x[0].reshape(30, -1), x[1]])
    assert abs(wanted - before).max() > 5e-3
    flat[-4:, -1] = 20, -1, 0.5, np.nan
    flat[-5, 0] = np.nan
    found, labels = classify_here(tmp_path, flat)
    for outputs in found[:-5], export.outputs(x)[:-5]:
        np.testing.assert_allclose(outputs, wanted[:-5], atol=5e-4)
    assert np.isnan(found[-5]).all() and labels[-5:].tolist() == [0, -1, -1, -1, -1]
    with pytest.raises(IndexError, match="out of the model's range"):
        export.outputs((x[0], x[1] + 1))


@pytest.mark.parametrize("name", ["token-layers", "sequence-layers"])
def test_every_layer_stays_near_float(name):
    model, x = build(name, 8)
    export = sprat.export_c(model, None, name="net", int8=x)
    np.testing.assert_allclose(export.outputs(x), model.predict_proba(x), atol=0.02)


def test_a_large_drop_is_an_error():
    model = with_task(
        "values", nn.Dense(2, 1), nn.Lambda(lambda x: np.maximum(x, x.mean(1, keepdims=True))), shape=(2, 2)
    )
    model[0].weight = [[1e3], [1e-3]]
    x = np.random.default_rng(0).standard_normal((50, 2, 2)) * [1e-3, 1e3]
    with pytest.raises(ValueError, match=r"loses too much.*with int8 weights"):
        sprat.export_c(model, None, name="net", int8=x)


def test_targets_that_are_unlike_the_outputs_are_left_aside():
    model, x = with_task("values", nn.GRU(2, 3), shape=(4, 2)), np.random.default_rng(0).random((9, 4, 2))
    assert not sprat.export_c(model, None, name="net", int8=(x, np.ones(9))).comparison.labelled


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_ram_does_not_grow_with_the_steps(kind):
    models = (nn.Sequential(kind(2, 8, bidirectional=True), input_shape=(steps, 2)) for steps in (2, 200))
    assert len({sprat.export_c(model, None, name="net").arena_bytes for model in models}) == 1


@pytest.mark.slow
def test_an_lstm_on_the_cortex_m4(tmp_path):
    model = nn.Sequential(nn.LSTM(14, 64), nn.Dense(64, 6), input_shape=(5, 14))
    x, costs = np.random.default_rng(0).standard_normal((8, 5, 14), np.float32), []
    for int8 in None, x:
        export = sprat.export_c(model, tmp_path, name="net", int8=int8)
        outputs, _, instructions = classify_emulated(tmp_path, x)
        np.testing.assert_allclose(outputs, export.outputs(x), atol=1e-5)
        costs.append([instructions, firmware(tmp_path).flash_bytes, export.arena_bytes])
    assert (np.divide(costs[1], costs[0]) < [1.25, 1 / 3, 1.1]).all()
