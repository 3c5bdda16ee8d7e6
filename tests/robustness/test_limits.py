import sys

import numpy as np
import pytest
from reference import assert_close
from robustness.fuzzing import script, succeeded

from sprat import nn


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a cap on memory")
def test_what_is_past_a_limit_is_refused_before_it_takes_memory(tmp_path):
    succeeded(script("oversized", tmp_path))


@pytest.mark.parametrize(
    ("layer", "name", "value", "message"),
    [
        (nn.Conv1D(4, 4, 3), "stride", 0, "at least 1"),
        (nn.Conv1D(4, 4, 3), "padding", -5, "at least 0"),
        (nn.Conv1D(4, 4, 3), "kernel_size", 5, "new layer"),
        (nn.Conv1D(4, 4, 3), "groups", 2, "new layer"),
        (nn.Conv2D(4, 4, 3), "out_channels", 400, "new layer"),
        (nn.MaxPool2D(2), "size", (2, 2, 2), "one number or 2"),
        (nn.Attention(4, 2), "num_heads", 3, "divide"),
        (nn.Dropout(0.5), "p", 2, "from 0 to 1"),
        (nn.BatchNorm(4), "eps", "small", "a number"),
        (nn.LeakyReLU(), "slope", 1e300, "finite"),
        (nn.Reshape(2, 2), "shape", (-1, -1), "at most one"),
        (nn.Positions(3, 4), "tokens", 30, "new layer"),
        (nn.Standardize(0, 1), "std", 0, "constant channel"),
        (nn.Residual(nn.ReLU()), "layers", (nn.Tanh(),), "new layer"),
    ],
)
def test_a_setting_that_is_assigned_later_is_checked_like_an_argument(layer, name, value, message):
    before = repr(layer)
    with pytest.raises((ValueError, TypeError), match=message):
        setattr(layer, name, value)
    assert repr(layer) == before


def test_a_valid_setting_takes_effect_in_a_subclass_too():
    class Own(nn.Conv1D):
        def __init__(self):
            self.stride = 1
            super().__init__(2, 3, 3)

    x = np.random.default_rng(0).standard_normal((2, 9, 2))
    changed = nn.Sequential(nn.Standardize(0, 1), Own())
    changed.forward(x)
    changed[0].mean, changed[1].stride, changed[1].padding = [1, 2], [2], "same"
    built = nn.Sequential(nn.Standardize([1, 2], 1), nn.Conv1D(2, 3, 3, stride=2, padding="same"))
    assert_close(changed.forward(x), built.forward(x))
