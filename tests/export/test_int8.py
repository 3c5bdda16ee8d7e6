"""Calibration, and the check of int8 against float."""

import numpy as np
import pytest
from export.models import build, offset_batch_norm, with_task

import sprat
from sprat import data, nn, ops


def calibrated(model, samples, **options):
    return sprat.export_c(model, None, name="net", int8=samples, **options)


def lopsided():
    """The class lies in a column that is a million times smaller than the other."""
    x = np.random.default_rng(0).standard_normal((400, 2), np.float32) * np.float32([1e-3, 1e3])
    model = nn.MLP([2, 2])
    model[0].weight = [[-1e4, 1e4], [0, 0]]
    return model, x, (x[:, 0] > 0).astype(int)


def test_the_order_of_the_data_in_memory_does_not_matter():
    """As when PyTorch's channels are moved last."""
    model = nn.Sequential(nn.Conv1D(3, 5, 3), nn.Flatten(), nn.Dense(30, 2), input_shape=(8, 3))
    x = np.random.default_rng(0).standard_normal((50, 3, 8), np.float32).transpose(0, 2, 1)
    model.task = "values"
    assert calibrated(model, x).comparison == calibrated(model, x.copy()).comparison


FORMULAS = {
    "squeeze and excite": lambda a, b: a * ops.sigmoid(b.mean(1, keepdims=True)),
    "gate": lambda a, b: np.tanh(a) * ops.sigmoid(b),
    "by position": lambda a, b: np.maximum(a.max(-1, keepdims=True) * b, 0),
    "difference": lambda a, b: a - b.mean(1, keepdims=True),
    "one table": lambda a, b: a * (1 + np.tanh(a + 0.04 * a * a * a)) + b,
    "a step that is read twice": lambda a, b: (a + (h := np.tanh(a))) * b + h,
    "slopes": lambda a, b: np.maximum(a, 0) + np.minimum(a, 0) * np.arange(-2, 3),
    "numbers first": lambda a, b: np.arange(5) - np.tanh(a) * (b - np.arange(5)),
    "padding": lambda a, b: np.pad(a + 1, [(0, 0), (2, 1), (0, 3)]),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_of_two_activations_are_all_in_integers(name):
    layers = nn.Conv1D(3, 10, 3), nn.Lambda(lambda x: FORMULAS[name](x[..., :5], x[..., 5:]))
    model = nn.Sequential(*layers, input_shape=(9, 3))
    model.task, x = "values", np.random.default_rng(0).standard_normal((30, 9, 3), np.float32)
    export, wanted = calibrated(model, x), model.predict(x)
    assert export.form == "int8" and abs(export.outputs(x) - wanted).max() < 0.03 * np.ptp(wanted)


def test_a_large_drop_is_an_error_and_writes_nothing(tmp_path):
    model, x, y = lopsided()
    for samples in (x, y), x:
        with pytest.raises(ValueError, match=r"loses too much.*100\.00% in float.*Standardize"):
            sprat.export_c(model, tmp_path, name="net", int8=samples)
    assert not list(tmp_path.iterdir())
    assert calibrated(model, (x, y), max_drop=1).comparison.int8_score < 0.6
    model.task = "values"
    with pytest.raises(ValueError, match="loses too much"):
        calibrated(model, (x, model.predict(x)))


def test_the_loss_of_a_rare_class_is_an_error():
    model, x, _ = lopsided()
    y = (np.arange(1200) < 12).astype(int)
    x = np.tile(x, (3, 1))
    x[:, 0], model[0].bias, model.classes = y * 1e-3, [5, -5], ["fine", "fall"]
    with pytest.raises(ValueError, match="'fall' is 100% right in float, 0% in int8"):
        calibrated(model, (x, y))


def test_standardize_cures_it():
    _, x, y = lopsided()
    model = nn.Sequential(nn.Flatten(), nn.Standardize(0, [1e-3, 1e3]), nn.Dense(2, 2), input_shape=(1, 2))
    model[2].weight = [[-10, 10], [0, 0]]
    export = calibrated(model, (x, y))
    assert export.comparison.int8_score == np.mean(export.outputs(x).argmax(1) == y) > 0.98
    assert "100.00% in float" in str(export)


def test_a_batch_norm_on_the_raw_input_does_as_well():
    model, x = offset_batch_norm()
    np.testing.assert_allclose(calibrated(model, x).outputs(x), model.predict_proba(x), atol=0.03)


@pytest.mark.parametrize("name", ["untrained-sigmoid", "frozen-softmax", "flattened-sigmoid"])
def test_a_final_softmax_or_sigmoid_is_applied_once(name):
    model, x = build(name, 50)
    np.testing.assert_allclose(calibrated(model, x).outputs(x), model.predict_proba(x), atol=0.02)


def test_a_glitch_in_the_data_does_not_coarsen_the_grid():
    model, x = build("mlp", 500)
    spoiled = x.copy()
    spoiled[3, 5] = 32767
    assert abs(calibrated(model, spoiled).outputs(x) - model.predict_proba(x)).mean() < 0.005


def test_every_form_of_data_gives_the_same_model():
    model, x = build("mlp", 70)
    y = model.predict(x)
    dataset = data.TensorDataset(x, y)
    forms = (
        (x, y),
        dataset,
        data.DataLoader(dataset, 16),
        list(zip(x, y, strict=True)),
        x.astype(np.float64),
        data.TensorDataset(x),
        data.DataLoader(data.TensorDataset(x), 16),
        list(x),
        x.tolist(),
    )
    assert len({calibrated(model, form).outputs(x).tobytes() for form in forms}) == 1


def test_outputs_of_very_different_sizes_keep_their_precision():
    model = with_task("values", nn.Dense(3, 3), shape=(3,))
    model[0].weight, model[0].bias = np.diag([1e-4, 1e5, 0]), [0, 1e7, 2.5]
    x = np.random.default_rng(0).uniform(-1, 1, (100, 3)).astype(np.float32)
    errors = abs(calibrated(model, x).outputs(x) - model.predict(x)).max(0)
    assert (errors < [1e-6, 1e3, 1e-2]).all()


def test_dead_layers_and_constant_inputs():
    model = nn.MLP([3, 4, 2])
    model[0].weight[...], model[2].bias = 0, [1, 0]
    x = np.zeros((5, 3), np.float32)
    np.testing.assert_allclose(calibrated(model, x).outputs(x), model.predict_proba(x), atol=0.02)


@pytest.mark.parametrize("layer", [nn.LayerNorm(4), nn.Attention(4, 2), nn.Positions(3, 4), nn.ClassToken(4)])
def test_a_layer_that_keeps_the_activations_in_float_is_named(layer):
    export = calibrated(nn.Sequential(nn.Dense(4, 4), layer, input_shape=(3, 4)), np.ones((2, 3, 4)))
    for text in str(export), export.header.replace("\n * ", " "):
        assert f"Layer 1 ({type(layer).__name__}) has no integer form" in text and "with int8 weights" in text


def test_a_model_of_which_nothing_would_be_int8_is_refused():
    with pytest.raises(ValueError, match=r"Layer 0 \(LayerNorm\) has no int8 form"):
        calibrated(nn.Sequential(nn.LayerNorm(4), input_shape=4), np.ones((2, 4)))


@pytest.mark.parametrize(
    ("samples", "complaint"),
    [
        (True, "takes the data"),
        (np.ones((5, 76)), r"shape \(77,\)"),
        (np.ones((0, 77)), "empty"),
        (np.where(np.arange(5)[:, None] == 3, np.nan, np.ones((5, 77))), "Sample 3 has NaN"),
        ((np.ones((2, 77)), [0, 9]), "label 9"),
    ],
)
def test_bad_calibration_data_is_refused(samples, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        calibrated(build("mlp")[0], samples)
