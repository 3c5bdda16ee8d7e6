"""What the report and the header promise, on every emulated core."""

import re

import numpy as np
import pytest
from export.models import build
from export.test_random_int8 import exported
from export.tools import board, firmware

import sprat
from sprat import nn
from sprat.compiler import Call, loop, slot, when
from sprat.compiler.chips import CHIPS
from sprat.compiler.counting import executed
from sprat.compiler.target import CHIP

FLOAT_ROUTINE = re.compile(r"__aeabi_(c?[fd]|\w+2[fd])|__\w+[sd]f\w*|__fp_|^(sqrt|fabs|exp)f?$")


def small_net():
    model = nn.CNN1D((40, 3), 4, filters=(6, 10), fc_units=0)
    return model, np.random.default_rng(0).standard_normal((20, 40, 3), np.float32)


def slow_but(first, others):
    return [first, *[pytest.param(each, marks=pytest.mark.slow) for each in others]]


@pytest.mark.parametrize("core", slow_but("avr", ["cortex-m0", "cortex-m3", "rv32"]))
def test_counts_link_no_float_routine(core, tmp_path):
    model, x = small_net()
    export = sprat.export_c(model, tmp_path, name="net", int8=x, counts=[0.001, 0.002, 0.01], target=core)
    built, counts = firmware(tmp_path, core, "-Os"), np.rint(x[:2] / [0.001, 0.002, 0.01])
    assert not list(filter(FLOAT_ROUTINE.search, built.symbols))
    assert built.static_bytes == 0
    assert built.run(counts).outputs.tobytes() == export.outputs(counts).tobytes()
    np.testing.assert_allclose(export.outputs(counts), model.predict_proba(x[:2]), atol=0.03)
    with pytest.raises(ValueError, match="takes counts"):
        export.outputs(x)


@pytest.mark.slow
@pytest.mark.parametrize("core", CHIPS)
def test_the_estimates_are_near_the_chips_figures(core, tmp_path):
    model, x = small_net()
    for int8 in None, x:
        export = sprat.export_c(model, tmp_path, name="net", int8=int8, target=core)
        built = firmware(tmp_path, core)
        run = built.run(x[:1])
        cycles = run.instructions if core == "avr" else sum(c.cycles for c in built.profile(x[0]).values())
        assert export.cycles == pytest.approx(cycles, rel=0.2)
        assert export.flash_bytes == pytest.approx(built.flash_bytes, rel=0.25)
        assert run.stack_bytes <= export.stack_bytes == board.macros(tmp_path)["STACK_BYTES"]
        assert export.ram_bytes == export.arena_bytes + x[0].nbytes + 16 + export.stack_bytes
        assert any(map(FLOAT_ROUTINE.search, built.symbols)) != CHIPS[core].has_fpu


@pytest.mark.slow
@pytest.mark.parametrize("core", CHIPS)
def test_the_code_of_a_spectrum_is_near_its_estimate(core, tmp_path):
    model = nn.Sequential(nn.BandPower(4), input_shape=(128, 1))
    export = sprat.export_c(model, tmp_path, name="net", target=core)
    code = firmware(tmp_path, core, "-DNET_NO_SELFTEST").flash_bytes - export.weight_bytes
    assert export.flash_bytes - export.weight_bytes == pytest.approx(code, rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("core", CHIPS)
def test_the_stack_bound_holds_in_float(core, tmp_path):
    """Recurrent layers spill the most. test_random_int8.py checks the bound in int8."""
    model, x = nn.Sequential(nn.LSTM(3, 20), nn.Dense(20, 2), input_shape=(4, 3)), np.ones((1, 4, 3))
    export = sprat.export_c(model, tmp_path, name="net", target=core)
    for compiler in ("gcc", "clang")[: 1 if core == "avr" else 2]:
        for level in "-O2", "-Os":
            run = firmware(tmp_path, core, level, compiler=compiler).run(x)
            assert 0 < run.stack_bytes <= export.stack_bytes


@pytest.mark.slow
@pytest.mark.parametrize("core", ["rv32", "cortex-m55"])
def test_the_stack_bound_holds_where_clang_would_copy_a_small_layers_weights(core, tmp_path):
    model = nn.Sequential(nn.GRU(3, 9), nn.Dense(9, 2), input_shape=(40, 3))
    export = sprat.export_c(model, tmp_path, name="net", target=core)
    run = firmware(tmp_path, core, compiler="clang").run(np.ones((1, 40, 3)))
    assert run.stack_bytes <= export.stack_bytes


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2, 5])
def test_random_int8_models_on_avr_whose_int_has_16_bits(seed, tmp_path):
    export, x = exported(seed, tmp_path, target="avr")
    run = firmware(tmp_path, "avr").run(x)
    assert run.outputs.tobytes() == export.outputs(x).tobytes()
    assert not run.strays and run.stack_bytes <= export.stack_bytes


def test_what_an_avr_cannot_hold_is_refused():
    for widths, message in ([100, 100], "an array on AVR"), ([80, 80, 80, 80], "at most 60,000"):
        with pytest.raises(ValueError, match=message):
            sprat.export_c(nn.MLP(widths), None, name="net", target="avr")
    with pytest.raises(ValueError, match="not for AVR"):
        sprat.export_c(build("mlp")[0], None, name="net", target="avr", trainable=True)


def test_counting_follows_counters():
    def kernel(y):
        for i in loop(16):
            with when(i.astype() < 4):
                for _ in loop(i.astype() + 1):
                    y[i] = y[i] + 1.0

    counts = {node.op: times for node, times in executed(Call(kernel, slot((16,))).trace(CHIP))}
    assert (counts["when"], counts["store"]) == (16, 1 + 2 + 3 + 4)
