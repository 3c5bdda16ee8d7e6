"""A layer needs its own file, with its kernels, and nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from export import new_layer
from export.tools import classify_here, train_in_c

import sprat
from sprat import nn
from sprat.compiler import each, where
from sprat.kernels import maths
from sprat.kernels.activation import Rectifier

X = np.random.default_rng(0).standard_normal((256, 2), np.float32)
Y = (np.hypot(*X.T) > 1.2).astype(int)  # a ring, which the net separates only if Bend learns


def ring_net():
    return nn.Sequential(nn.Dense(2, 4), new_layer.Bend(4), nn.Dense(4, 2), input_shape=2)


def formula(model, x):
    h = x.astype(float) @ model[0].weight + model[0].bias
    odds = np.exp((h + model[1].curve * h * h) @ model[2].weight + model[2].bias)
    return odds / odds.sum(1, keepdims=True)


def test_outside_the_package_it_trains_and_exports(tmp_path):
    model = ring_net()
    sprat.Trainer(model, sprat.Adam(0.03)).fit((X, Y), 30, progress=False)
    assert model.accuracy(X, Y) > 0.95
    sprat.export_c(model, tmp_path, name="net")
    for found in classify_here(tmp_path, X)[0], model.predict_proba(X):
        np.testing.assert_allclose(found, formula(model, X), atol=1e-4)
    with pytest.raises(TypeError, match="your own code"):
        model.save(tmp_path / "ring.safetensors")
    assert "Layer 1 (Bend) has no integer form" in str(sprat.export_c(model, None, name="net", int8=X))


def test_it_learns_on_the_chip_too(tmp_path):
    model, batches = ring_net(), list(zip(np.split(X, 64), np.split(Y, 64), strict=True))
    sprat.export_c(model, tmp_path, name="net", trainable=True, optimizer=sprat.Adam(0.03), batch_size=4)
    trainer = sprat.Trainer(model, sprat.Adam(0.03))
    np.testing.assert_allclose(train_in_c(tmp_path, batches), [trainer.step(*b) for b in batches], atol=1e-3)


INSIDE = """
import numpy as np, sprat
from sprat import nn

x, y = np.load("x.npy"), np.load("y.npy")
model = nn.Sequential(nn.Dense(2, 4), nn.Bend(4), nn.Dense(4, 2))
sprat.Trainer(model, sprat.Adam(0.03)).fit((x, y), 30, progress=False)
model.save("ring.safetensors")
sprat.export_c(sprat.load("ring.safetensors"), ".", name="net")
np.save("wanted.npy", model.predict_proba(x))
"""


def test_inside_the_package_it_also_saves_and_loads(tmp_path):
    package = shutil.copytree(Path(sprat.__file__).parent, tmp_path / "sprat")
    shutil.copy(new_layer.__file__, package / "nn/bend.py")
    with (package / "nn/__init__.py").open("a") as public_names:
        public_names.write('from sprat.nn.bend import Bend\n__all__ += ["Bend"]\n')
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", INSIDE], cwd=tmp_path, env=environment, check=True)
    outputs, labels = classify_here(tmp_path, X)
    np.testing.assert_allclose(outputs, np.load(tmp_path / "wanted.npy"), atol=1e-4)
    assert np.mean(labels == Y) > 0.95
    # A file names only the public layers, so a class of that name elsewhere in the process is never built.
    with pytest.raises(ValueError, match="'Bend' that this version of Sprat lacks"):
        sprat.load(tmp_path / "ring.safetensors")


class Halving(Rectifier):
    def apply(self, x):
        return where(x > 0.0, x, x * 0.5)


class Leaky(nn.ReLU):
    _function = Halving()


def test_a_subclass_with_other_arithmetic_is_not_taken_for_its_parent(tmp_path):
    model = nn.Sequential(nn.Dense(2, 4), Leaky(), nn.Dense(4, 2), input_shape=2)
    in_int8 = sprat.export_c(model, None, name="net", int8=X, max_drop=1).outputs(X)
    np.testing.assert_allclose(in_int8, model.predict_proba(X), atol=0.02)
    with pytest.raises(TypeError, match=r"Layer 1 \(Leaky\) has no form in ONNX"):
        sprat.export_onnx(model, tmp_path / "net.onnx")


def exp(y, x):
    for at in each(y.shape):
        y[at] = maths.exp(x[at])


class Exp(nn.Layer):
    def lower(self, graph, x):
        graph.call(exp, y := graph.like(x), x)
        return y, None


def test_the_second_exp_layer_does_not_clash_with_the_c_librarys_exp2(tmp_path):
    model = nn.Sequential(Exp(), nn.Dense(2, 3), Exp(), input_shape=2)
    model.task = "values"
    sprat.export_c(model, tmp_path, name="net")
    wanted = np.exp(np.exp(X[:3]) @ model[1].weight)
    np.testing.assert_allclose(classify_here(tmp_path, X[:3])[0], wanted, rtol=1e-4)


def scaled(factor):
    def scale(y, x):
        for at in each(y.shape):
            y[at] = x[at] * factor

    class Scaled(nn.ReLU):
        def lower(self, graph, x):
            graph.call(scale, y := graph.like(x), x)
            return y, lambda dy, _: dy

    return Scaled()


def test_kernels_from_one_factory_keep_their_own_code_and_are_not_fused_away():
    for factor in 2.0, 3.0:
        model = nn.Sequential(nn.Dense(2, 4), scaled(factor))
        np.testing.assert_allclose(model.forward(X), factor * X @ model[0].weight, atol=1e-5)
    with pytest.raises(TypeError, match="Scaled has no form in PyTorch"):
        sprat.to_torch(nn.Sequential(scaled(2.0), input_shape=2))
