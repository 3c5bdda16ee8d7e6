"""The forms of the data that int8 calibrates on."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from tasks.made_up import write_csv

import sprat
from sprat import nn

X = np.random.default_rng(0).integers(0, [3, 100], (40, 2)).astype(np.float32)


def source(model, data):
    return sprat.export_c(model, None, name="net", int8=data, max_drop=1).source


@pytest.fixture
def model():
    return nn.Sequential(nn.Standardize([1, 50], [1, 30]), nn.Dense(2, 3), input_shape=2)


def test_a_frame_goes_by_the_names_of_its_columns(model):
    model.metadata["columns"] = ["small", "large"]
    frame, y = pd.DataFrame({"large": X[:, 1], "small": X[:, 0]}), np.arange(len(X)) % 3
    export = sprat.export_c(model, None, name="net", int8=frame)
    assert export.source == source(model, X)
    assert source(model, (frame, y)) == source(model, (X, y))
    np.testing.assert_array_equal(export.outputs(frame), export.outputs(X))
    with pytest.raises(ValueError, match="reads the columns"):
        source(model, frame[["small"]])


def test_a_path_is_read_as_the_command_reads_it(model, tmp_path):
    write_csv(tmp_path / "rows.csv", ["p", "q"], X.tolist())
    assert (
        source(model, tmp_path / "rows.csv") == source(model, str(tmp_path / "rows.csv")) == source(model, X)
    )
    assert pickle.loads(pickle.dumps(sprat.export_c)) is sprat.export_c


@pytest.mark.slow
def test_a_float_export_loads_nothing_of_int8_or_training():
    program = (
        "import sys, sprat; sprat.export_c(sprat.nn.MLP([2, 2]), None, name='net');"
        "print([name for name in sys.modules if name.endswith(('.quantize', '.train', '.data', '.example'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.slow
def test_the_command_says_that_int8_needs_data():
    words = sys.executable, "-m", "sprat", "export", "net.onnx", "--int8", "--out", "c"
    assert "needs data to calibrate on" in subprocess.run(words, capture_output=True, text=True).stderr


def test_counts_that_cannot_hold_the_data_are_named_as_the_cause():
    net = nn.Sequential(nn.Dense(3, 2), input_shape=3)
    net[0].weight[...] = [[1, -1], [1, -1], [0, 0]]
    x = np.random.default_rng(0).normal(size=(300, 3)) + np.array([9, -9, 0])
    with pytest.raises(ValueError, match=r"channels \[1\] pass the range"):
        sprat.export_c(net, None, name="net", int8=x, counts=[1e-3, 1e-5, 1e-3])
