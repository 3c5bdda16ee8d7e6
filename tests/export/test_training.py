"""Training in C, against the trainer."""

import copy
import functools

import numpy as np
import pytest
from export.models import answers, build
from export.tools import ROOT, train_in_c

import sprat
from sprat import nn

STORED = ROOT / "tests/fixtures/device_state_v1.bin"


@pytest.mark.parametrize(
    ("name", "learning", "optimizer", "loss", "size", "runner"),
    [
        ("mlp", None, sprat.Adam(1e-3), "cross_entropy", 1, "clang"),
        ("har", None, sprat.SGD(0.003, momentum=0.9), "cross_entropy", 2, "cortex-m4"),
        ("batch-norm", [-1], sprat.SGD(0.01), "cross_entropy", 1, "cortex-m4"),
        ("image-layers", None, sprat.SGD(0.01, weight_decay=0.1), "cross_entropy", 8, "gcc"),
        ("image-layers", [5, 14], sprat.AdamW(1e-3), "cross_entropy", 3, "gcc"),
        ("token-layers", None, sprat.SGD(0.01), "cross_entropy", 2, "gcc"),
        ("binary", None, sprat.Adam(1e-2), "binary_cross_entropy", 4, "gcc"),
        ("values", None, sprat.Adam(1e-2), "mae", 4, "gcc"),
    ],
)
@pytest.mark.slow
def test_fifty_steps_follow_python(name, learning, optimizer, loss, size, runner, tmp_path):
    model, x = build(name, 50 * size)
    for layer in model if learning else ():
        layer.trainable = any(layer is model[index] for index in learning)
    rng, outputs = np.random.default_rng(1), model.output_shape(model.input_shape)
    y = rng.integers(0, outputs[0], len(x)) if model.task == "classes" else rng.random((len(x), *outputs))
    batches = list(zip(np.split(x, 50), np.split(y, 50), strict=True))
    sprat.export_c(
        model, tmp_path, name="net", trainable=True, optimizer=optimizer, loss=loss, batch_size=size
    )
    losses, returned = train_in_c(tmp_path, batches, runner), copy.deepcopy(model)
    trainer = sprat.Trainer(model, optimizer, loss)
    np.testing.assert_allclose(losses, [trainer.step(*batch) for batch in batches], atol=1e-3, rtol=0)

    sprat.load_c_weights(returned, tmp_path / "state.bin")
    np.testing.assert_allclose(answers(returned, x), answers(model, x), atol=1e-3, rtol=0)
    on_chip = np.fromfile(tmp_path / "state.bin", np.float32)[-outputs[0] :]
    np.testing.assert_allclose(on_chip, answers(returned, x)[-size], atol=1e-4, rtol=0)


def test_a_bad_batch_changes_nothing(tmp_path):
    model, x = build("mlp")
    sprat.export_c(model, tmp_path, name="net", trainable=True)
    bad = [(x[0], 5), (x[0], -1), (x[0], 0.5), (x[0] * np.inf, 1), (x[0] * np.nan, 1)]
    losses = train_in_c(tmp_path, [*bad, (x[0], 1), (x[1], 2)])
    trainer = sprat.Trainer(model, sprat.Adam())
    assert np.isnan(losses[:5]).all()
    np.testing.assert_allclose(losses[5:], [trainer.step(x[k : k + 1], [k + 1]) for k in (0, 1)], atol=1e-5)


def test_a_bad_label_leaves_the_running_statistics_too(tmp_path):
    model = nn.Sequential(nn.BatchNorm(2), nn.Dense(2, 2), input_shape=2)
    sprat.export_c(model, tmp_path, name="net", trainable=True, batch_size=2)
    assert np.isnan(train_in_c(tmp_path, [([[5, 6], [7, 9]], [0, 2])])).all()
    sprat.load_c_weights(model, tmp_path / "state.bin")
    assert (model[0].running_mean.tolist(), model[0].running_var.tolist()) == ([0, 0], [1, 1])


def two_layers(frozen_weight=0.5):
    model = nn.MLP([2, 3, 2])
    model[0].weight[...] = frozen_weight
    return model


def test_the_stored_state_of_version_1_opens():
    sprat.load_c_weights(model := two_layers(), STORED)
    assert model[2].weight.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert model[2].bias.tolist() == [-1, 0.5]
    assert (model[0].weight == 0.5).all()


def test_a_state_that_does_not_fit_is_refused():
    state, model = STORED.read_bytes(), two_layers()
    with pytest.raises(ValueError, match="another model"):
        sprat.load_c_weights(two_layers(0.25), state)
    damaged = {"cut short": state[:39], "not the state": b"", "not finite": state[:36] + b"\xff" * 4}
    for complaint, content in damaged.items():
        with pytest.raises(ValueError, match=complaint):
            sprat.load_c_weights(model, content)
    assert (model[2].weight == two_layers()[2].weight).all()


def test_settings_that_cannot_work_are_refused():
    model, x = build("mlp")
    export = functools.partial(sprat.export_c, model, None, name="net")
    with pytest.raises(ValueError, match="not both"):
        export(trainable=True, int8=x)
    with pytest.raises(ValueError, match="Add trainable=True"):
        export(optimizer=sprat.SGD())
    with pytest.raises(ValueError, match="does not suit"):
        export(trainable=True, loss="mse")
    model.trainable = False
    with pytest.raises(ValueError, match="nothing to train"):
        export(trainable=True)
