"""An ensemble is one model in every export."""

import numpy as np
import onnxruntime
import pytest
from export.models import answers
from export.tools import classify_here

import sprat
from sprat import nn

X = np.random.default_rng(0).normal(1, 2, (16, 12, 2)).astype(np.float32)


def ensemble(task):
    def member(seed):
        body = nn.Conv1D(2, 4 + seed, 3), nn.ReLU(), nn.GlobalAvgPool(), nn.Dense(4 + seed, 3)
        return nn.Sequential(nn.Standardize(1, 2), *body, seed=seed, input_shape=X.shape[1:])

    return nn.Ensemble(*map(member, range(3)), task=task)


@pytest.mark.parametrize(
    "task", ["classes", *[pytest.param(task, marks=pytest.mark.slow) for task in ("binary", "values")]]
)
def test_c_int8_and_onnx_give_the_mean(task, tmp_path):
    model = ensemble(task)
    wanted = np.mean([answers(member, X) for member in model], 0)
    sprat.export_c(model, tmp_path, name="net")
    np.testing.assert_allclose(classify_here(tmp_path, X, "gcc")[0], wanted, atol=1e-5)
    export = sprat.export_c(model, tmp_path, name="net", int8=X, max_drop=1)
    np.testing.assert_allclose(export.outputs(X), wanted, atol=0.02)
    assert export.form == "int8"
    assert classify_here(tmp_path, X, "gcc")[0].tobytes() == export.outputs(X).tobytes()
    sprat.export_onnx(model, tmp_path / "net.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": X})[0]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.slow
def test_pytorch_gives_the_mean():
    torch, model = pytest.importorskip("torch"), ensemble("classes")
    with torch.no_grad():
        found = sprat.to_torch(model)(torch.from_numpy(X))
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-5)
