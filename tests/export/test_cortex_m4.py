"""Exported C on an emulated Cortex-M4. Instructions and bytes are counted, so no test depends on timing."""

import numpy as np
import pytest
from export.models import build
from export.tools import classify_emulated, firmware

import sprat

TFLITE_FILE, TFLITE_ARENA = 42_672, 8_480  # for the har net in int8, without the interpreter


def test_float_har_net(tmp_path):
    model, x = build("har")
    export = sprat.export_c(model, tmp_path, name="net")
    outputs, labels, instructions = classify_emulated(tmp_path, x)
    np.testing.assert_allclose(outputs, model.predict_proba(x), atol=1e-4, rtol=0)
    assert labels.tolist() == model.predict(x).tolist()
    assert 1 < instructions / export.multiply_adds <= 3


def test_int8_har_net(tmp_path):
    model, x = build("har", 20)
    export = sprat.export_c(model, tmp_path, name="net", int8=x)
    outputs, _, instructions = classify_emulated(tmp_path, x)
    assert outputs.tobytes() == export.outputs(x).tobytes()
    assert 1 < instructions / export.multiply_adds <= 3
    flash = firmware(tmp_path).flash_bytes
    assert flash < TFLITE_FILE
    assert export.arena_bytes <= TFLITE_ARENA / 4
    assert export.flash_bytes == pytest.approx(flash, rel=0.03)
