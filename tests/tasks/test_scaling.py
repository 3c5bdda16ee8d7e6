"""Glitches, long tails and constants among inputs and targets."""

import numpy as np
import pytest
from export.tools import classify_here
from tasks.made_up import write_csv

import sprat
from sprat import data, nn
from sprat.tasks.recipes.scaling import fit_scalings, spreads_of
from sprat.tasks.recipes.targets import without_garbage


@pytest.mark.parametrize("code", [65535, -9999, 3e38])
@pytest.mark.parametrize("share", [0.001, 0.1])
@pytest.mark.parametrize("shape", [(1000, 1, 2), (30, 40, 2)])
def test_error_codes_do_not_move_the_scale(code, share, shape):
    x = np.random.default_rng(0).normal(20, 2, shape)
    x.reshape(-1, 2)[:: round(1 / share), 0] = code
    mean, std, low, high = spreads_of(x)[0]
    np.testing.assert_allclose([mean, std], [[20, 20], [2, 2]], rtol=0.07)
    assert 0 < low.min() <= low.max() < 14 < 26 < high.min() <= high.max() < 40


def test_flags_and_spikes_are_kept():
    random = np.random.default_rng(0)
    x = random.normal(0, 0.01, (400, 50, 2))
    x[::10, 7, 0], x[..., 1], x[3, 3, 1] = random.uniform(5, 50, 40), 0, 1
    _, std, low, high = spreads_of(x)[0]
    np.testing.assert_allclose(std, x.std((0, 1)))
    assert ((low <= x) & (x <= high)).all()


def test_a_flag_that_the_selection_misses_is_no_constant():
    x = np.zeros((600, 4000), np.float32)
    x[1, 5] = 1
    (scaling,) = fit_scalings(
        data.TensorDataset(x, np.arange(600) % 2), {"kind": "vectors", "sample_shape": [4000]}
    )
    assert np.flatnonzero(scaling.high > scaling.low).tolist() == [5]


def test_glitches_in_training_and_later_and_a_constant(cli):
    random = np.random.default_rng(0)
    size = random.normal(0, 1, 300)
    rows = np.column_stack([size, np.zeros(300), 3 * size + 50]).round(3)
    rows[5, 0], rows[9, 2], rows[200:, 1] = 65535, -9999, 40
    header = ["size", "flag", "cost"]
    train, test = (
        write_csv("a.csv", header, rows[:200].tolist()),
        write_csv("b.csv", header, rows[200:].tolist()),
    )
    assert cli("train", train, "--test", test, "--label", "cost", "--json").json["r2"] > 0.9
    usual, changed, glitch = sprat.load("model.safetensors").predict([[1, 0], [1, 1e6], [65535, 0]])
    assert usual == changed
    assert 50 < glitch < 80


@pytest.mark.parametrize("int8", [False, True])
def test_c_has_the_same_limits(tmp_path, int8):
    scaling = nn.Standardize([1000, 7], [10, 1], low=[980, 7], high=[1030, 7])
    model = nn.Sequential(scaling, input_shape=(2,))
    model.task = "values"
    x = np.float32([[65535, 0], [-9999, 1e6], [1010, 7]])
    sprat.export_c(model, tmp_path, name="net", int8=x if int8 else None)
    for found in classify_here(tmp_path, x)[0], model.predict(x):
        np.testing.assert_allclose(found, [[3, 0], [-2, 0], [1, 0]], atol=0.02)


def test_limits_hide_no_infinity_and_are_stored_only_if_set():
    model = nn.Sequential(nn.Standardize(0, 1, high=5), nn.Dense(1, 2))
    with pytest.raises(ValueError, match="Sample 0 has an infinite value"):
        model.predict([[np.inf]])
    assert nn.Standardize(0, 1).settings() == {"mean": [0], "std": [1]}
    with pytest.raises(ValueError, match="low must be at most high"):
        nn.Standardize(0, 1, low=2, high=1)


@pytest.mark.parametrize("is_signal", [False, True])
def test_a_long_tail_is_clipped_unless_it_is_the_signal(cli, is_signal):
    random = np.random.default_rng(0)
    x, y, far = random.normal(size=(600, 3)), np.arange(600) % 2, random.random(600) < 0.15
    if is_signal:
        x[far, 0], y = (1e4 * (1 + y) + random.normal(0, 500, 600))[far], (1 + y) * far
    else:
        x[:, 0] = np.where(far, random.uniform(1e3, 6e4, 600), x[:, 0] + 8 * y)
    np.savez("a.npz", x=x, y=y)
    assert cli("train", "a.npz", "--json").json["accuracy"] > (0.98 if is_signal else 0.85)


@pytest.mark.parametrize("is_garbage", [True, False])
def test_far_targets_are_trained_on_only_if_the_inputs_explain_them(cli, is_garbage):
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 400, 2))
    y, far = 3 * x[:, 0] + 50, np.arange(12) if is_garbage else x[:, 1].argsort()[-12:]
    y[far] = random.uniform(1e3, 6e4, 12)
    if is_garbage:
        np.savez("a.npz", x_train=x, y_train=y, x_test=new, y_test=3 * new[:, 0] + 50)
        assert cli("train", "a.npz", "--json").json["r2"] > 0.9
    else:
        assert without_garbage(data.TensorDataset(x, y)) is None
