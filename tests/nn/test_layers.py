"""The contract that every layer keeps."""

import pickle

import numpy as np
import pytest
import torch
from layer_table import BUILT_IN, LAYERS
from reference import Twin, assert_close, assert_passes_agree, randomise
from stacks import force

import sprat
from sprat import nn
from sprat.compiler.target import host_target

LAYOUTS = {"sample lanes": (17, True, 2, 0), "channel lanes": (7, False, 2, 0), "helped": (3, False, 1, 2)}


def test_the_table_has_every_layer():
    tested = {type(layer) for build, _ in LAYERS.values() for _, layer in nn.Sequential(*build()).walk()}
    assert tested == BUILT_IN


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients_agree_with_pytorch(name, layout, monkeypatch):
    (build, shape), (batch, *choice) = LAYERS[name], LAYOUTS[layout]
    force(monkeypatch, host_target(), *choice)
    rng = np.random.default_rng(1)
    model = randomise(nn.Sequential(*build()), rng)
    for training in [False] if name == "dropout" else [True, False]:
        assert_passes_agree(model, rng.standard_normal((batch, *shape), np.float32), rng, training)
    model.task, x = "values", rng.standard_normal((batch, *shape), np.float32)
    assert_close(model.predict(x), Twin(model)(x, training=False))


@pytest.mark.parametrize("name", LAYERS)
def test_saved_and_pickled_models_give_the_same_bits(name, tmp_path):
    build, shape = LAYERS[name]
    rng = np.random.default_rng(2)
    model, x = randomise(nn.Sequential(*build()), rng), rng.standard_normal((1, *shape), np.float32)
    wanted = model.forward(x)
    model.save(tmp_path / "model")
    for twin in sprat.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert repr(twin) == repr(model)
        assert np.array_equal(twin.forward(x), wanted)


@pytest.mark.parametrize("name", ["Sigmoid", "Tanh", "GELU", "SiLU", "Softmax"])
def test_activations_hold_far_from_zero(name):
    model = nn.Sequential(*LAYERS[name][0]())
    x = np.array([[-1e6, -200, -88, -20, -1e-4, 0, 1e-20, 3, 20, 89, 200, 1e6, 1e18]], np.float32)
    np.testing.assert_allclose(model.forward(x), Twin(model)(x).numpy(), rtol=1e-5, atol=1e-19)
    inputs = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    Twin(model)(inputs).sum().backward()
    assert_close(model.backward(np.ones_like(x)), inputs.grad, 1e-6)


@pytest.mark.parametrize("sample_lanes", [False, True])
def test_the_first_of_equal_classes_wins(sample_lanes, monkeypatch):
    force(monkeypatch, host_target(), sample_lanes, 1)
    x = np.random.default_rng(0).integers(0, 9, (100, 37)).astype(np.float32)
    assert nn.Sequential(nn.Flatten()).predict(x).tolist() == x.argmax(1).tolist()


def test_max_pool_gives_a_tie_to_the_first_place():
    pool = nn.MaxPool1D(2)
    pool.forward(np.ones((1, 4, 1)))
    assert pool.backward([[[2], [3]]]).ravel().tolist() == [2, 0, 3, 0]


@pytest.mark.parametrize("layout", ["sample lanes", "channel lanes"])
def test_convolutions_apply_the_batch_norms_before_them(layout, monkeypatch):
    (batch, *choice), rng = LAYOUTS[layout], np.random.default_rng(0)
    force(monkeypatch, host_target(), *choice)
    model = nn.Sequential(
        *[nn.BatchNorm(7), nn.ReLU(), nn.Conv2D(7, 7, 3, padding="same", groups=7, bias=False)],
        *[nn.BatchNorm(7), nn.Conv2D(7, 5, 2, stride=2)],
    )
    assert_passes_agree(randomise(model, rng), rng.standard_normal((batch, 9, 6, 7), np.float32), rng, True)


def test_batch_norm_is_accurate_far_from_zero():
    rng = np.random.default_rng(0)
    model, x = nn.Sequential(nn.BatchNorm(3)), (1000 + rng.standard_normal((64, 500, 3))).astype(np.float32)
    assert_close(model.forward(x, training=True), Twin(model)(x), 1e-4)


def test_dropout_scales_what_it_keeps_and_draws_anew(monkeypatch):
    x, masks = np.ones((33, 1000), np.float32), []
    for sample_lanes, shards in (True, 1), (False, 3):
        force(monkeypatch, host_target(), sample_lanes, shards)
        model = nn.Sequential(nn.Dropout(0.2))
        y = model.forward(x, training=True)
        assert set(np.unique(y)) == {0, 1.25}
        assert np.array_equal(model.backward(x), y)
        assert abs((y == 0).mean() - 0.2) < 0.01
        assert np.abs(np.corrcoef(y) - np.eye(33)).max() < 0.15
        assert not np.array_equal(model.forward(x, training=True), y)
        masks.append(y)
    assert np.array_equal(*masks)


def test_patches_are_those_of_patch_records(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    sprat.data.write_patch_records(sprat.data.TensorDataset(images, np.arange(2)), tmp_path / "records", 4)
    assert_close(
        nn.Patches(4).forward(images / 127.5 - 1)[1], sprat.data.PatchRecords(tmp_path / "records")[1][0]
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Dense(0, 3), "in_features must be at least 1"),
        (lambda: nn.Dense(2.5, 3), "whole number"),
        (lambda: nn.Dense(10**6, 10**6), "past the limit"),
        (lambda: nn.Conv2D(3, 8, 3, groups=2), "must divide"),
        (lambda: nn.Conv1D(3, 8, 3, padding="full"), "padding must be"),
        (lambda: nn.Conv1D(3, 8, (3, 3)), "one number or 1"),
        (lambda: nn.Attention(10, 3), "must divide"),
        (lambda: nn.Dropout(1.5), "from 0 to 1"),
        (lambda: nn.Standardize([0, 0], [1, 0]), "channel 1"),
        (lambda: nn.Standardize(np.nan, 1), "finite"),
        (lambda: nn.Reshape(-1, -1), "at most one"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
