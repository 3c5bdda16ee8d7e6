"""What an export says of its chip and its input."""

import re

import numpy as np
import pytest
from export.models import build
from export.tools import board, firmware, run_here

import sprat
from sprat import nn
from sprat.compiler.chips import CHIPS


@pytest.mark.slow
@pytest.mark.parametrize("target", CHIPS)
def test_a_file_compiles_for_its_own_core_alone(target, tmp_path):
    sprat.export_c(nn.MLP([2, 2]), tmp_path, name="net", target=target)
    for core in CHIPS:
        if core == target:
            firmware(tmp_path, core, "-fsyntax-only")
            continue
        with pytest.raises(RuntimeError, match=f"exported for {target}. Check the compiler's -mcpu"):
            firmware(tmp_path, core, "-E")


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["cortex-m23", "cortex-m33"])
def test_related_cores_share_kernels(cpu, tmp_path):
    model, x = build("mlp", 20)
    assert sprat.export_c(model, tmp_path, name="net", int8=x, target=cpu.upper()).target in CHIPS
    firmware(tmp_path, "cortex-m3", f"-mcpu={cpu}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "esp8266"}, "Choose one of cortex-m0, "),
        ({"counts": [1, 2]}, "2 numbers, but a sample has 3 channels"),
        ({"counts": []}, "0 numbers"),
        ({"counts": [1, 0, 1]}, "counts must be a finite number"),
        ({"counts": np.nan}, "counts must be a finite number"),
        ({"counts": "1,2,3"}, "counts must be a number"),
        ({"counts": 1, "trainable": True}, "not both"),
        ({"winograd": True}, "for int8"),
    ],
)
def test_bad_options_write_nothing(options, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        sprat.export_c(nn.MLP([3, 2]), tmp_path, name="net", **options)
    assert not list(tmp_path.iterdir())


def test_the_header_states_the_input_and_the_classes(tmp_path):
    names = ["walk up", "walk-up", "Épée", "count", "走る", "4", "-4", "#error x\n"]
    model = nn.Sequential(nn.Flatten(), nn.Dense(15, len(names)), input_shape=(5, 3))
    model.classes = names
    model.metadata["input"] = {"names": ["x", "y", "turn"], "units": ["g", "g", "rad/s */"], "rate": 62.5}
    header = sprat.export_c(model, tmp_path, name="net").header
    assert "1: y g\n" in header
    assert "2: turn rad/s" in header
    constants = re.findall(r"#define (NET_CLASS_\w+) \d+\n", header)
    assert constants[2] == "NET_CLASS_EPEE"
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "net.h"
        static const int classes[] = {{{", ".join(constants)}}};
        int main(void) {{
            printf("%d %d %g %d:", NET_WINDOW, NET_CHANNELS, NET_SAMPLE_RATE_HZ, NET_CLASS_COUNT);
            for (int i = 0; i < 8; i++) printf("%d", classes[i]);
        }}\n""")
    assert run_here("gcc", tmp_path, "main.c") == "5 3 62.5 8:01234567"


def test_what_is_not_known_is_not_made_up(tmp_path):
    header = sprat.export_c(nn.CNN1D((16, 3), 2), tmp_path, name="net").header
    assert board.macros(tmp_path)["SAMPLE_RATE_HZ"] == 0
    assert "rate is not recorded" in header
    assert "Units that are not stated" in header


def test_float_without_a_floating_point_unit_gets_a_warning():
    model, x = build("mlp", 20)
    for target, int8, warns in ("cortex-m0", None, True), ("cortex-m0", x, False), ("cortex-m4", None, False):
        assert ("no FPU" in str(sprat.export_c(model, None, name="net", target=target, int8=int8))) == warns
