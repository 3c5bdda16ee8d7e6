"""Large offsets and spikes."""

import numpy as np
import onnxruntime
import pytest
from export.tools import classify_here
from reference import Twin, randomise

import sprat
from sprat import nn


def pressure_net(first):
    """A frozen layer on raw air pressure and temperature, with a batch norm that has learned their level."""
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal([101325, 99000, 293, 0, 0, 0], [5, 5, 0.1, 1, 1, 1], (64, 64, 6)))
    model = nn.Sequential(first, nn.BatchNorm(24), nn.ReLU(), nn.Flatten(), input_shape=x.shape[1:])
    randomise(model.add(nn.Dense(*model.output_shape(x.shape[1:]), 3)), rng)
    first.trainable = False
    model.predict(x)  # compiled before the statistics are known
    z = Twin(first)(x).numpy()
    model[1].running_mean, model[1].running_var = z.mean((0, 1)), z.var((0, 1))
    return model, x


@pytest.mark.parametrize(
    "first", [lambda: nn.Conv1D(6, 24, 5), lambda: nn.Conv1D(6, 24, 3, groups=6), lambda: nn.Dense(6, 24)]
)
def test_an_offset_before_a_batch_norm_costs_no_digits(first, tmp_path):
    model, x = pressure_net(first())
    wanted = Twin(model)(x, training=False).softmax(-1).detach().numpy()
    np.testing.assert_allclose(model.predict_proba(x), wanted, atol=2e-5)
    for trainable in False, True:
        sprat.export_c(model, tmp_path, name="net", trainable=trainable)
        np.testing.assert_allclose(classify_here(tmp_path, x[:8], flags=[])[0], wanted[:8], atol=2e-5)
    sprat.export_onnx(model, tmp_path / "net.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": x})[0]
    np.testing.assert_allclose(found, wanted, atol=2e-5)


@pytest.mark.parametrize(
    ("layers", "reach"),
    [
        (lambda: [nn.Conv1D(32, 32, 5), nn.ReLU(), nn.Conv1D(32, 32, 5)], 8),
        (lambda: [nn.Conv1D(32, 32, 5, padding="causal"), nn.Attention(32, 2, causal=True)], 0),
    ],
)
def test_a_spike_changes_no_output_before_its_window(layers, reach):
    model, x = nn.Sequential(*layers()), np.random.default_rng(0).standard_normal((16, 64, 32), np.float32)
    spiked = x.copy()
    spiked[:, 42] = 1e12
    for training in False, True:
        before, after = (model.forward(each, training)[:, : 42 - reach] for each in (x, spiked))
        assert np.array_equal(before, after)
