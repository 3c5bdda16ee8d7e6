import json

import numpy as np
import onnx
import onnxruntime
import pytest
from export.models import BUILDERS, ENDINGS, answers, build, offset_batch_norm

import sprat


def session(model, path):
    sprat.export_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


@pytest.mark.parametrize("name", BUILDERS)
def test_onnx_runtime_agrees_at_any_batch_size(name, tmp_path):
    model, x = build(name, 33)
    runtime, wanted = session(model, tmp_path / "model.onnx"), answers(model, x)
    for size in 1, 33:
        outputs, *labels = runtime.run(None, {"input": x[:size]})
        np.testing.assert_allclose(outputs, wanted[:size], atol=1e-4, rtol=0, strict=True)
    assert [found.tolist() for found in labels] == [model.predict(x).tolist()] * (model.task != "values")


@pytest.mark.parametrize("name", ENDINGS)
def test_every_ending_gives_the_probabilities_of_python(name, tmp_path):
    model, x = build(name, 9)
    outputs, labels = session(model, tmp_path / "model.onnx").run(None, {"input": x})
    np.testing.assert_allclose(outputs, model.predict_proba(x), atol=1e-5, rtol=0, strict=True)
    assert labels.tolist() == model.predict(x).tolist()


def test_a_batch_norm_on_large_offsets_keeps_its_precision(tmp_path):
    model, x = offset_batch_norm()
    outputs, _ = session(model, tmp_path / "model.onnx").run(None, {"input": x})
    np.testing.assert_allclose(outputs, model.predict_proba(x), atol=1e-5, rtol=0)


def test_class_names_and_metadata_travel_along(tmp_path):
    model, _ = build("binary")
    model.classes, model.metadata = ['"no"', "sí"], {"rate": 50}
    found = session(model, tmp_path / "model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(found["classes"]) == model.classes
    assert (found["task"], json.loads(found["metadata"])) == ("binary", {"rate": 50})
