"""Dead channels, loops over rows and Winograd's form: each saves what it should, and changes no result."""

import numpy as np
import pytest
from export.tools import board, classify_here, firmware

import sprat
from sprat import nn
from sprat.export.int8 import lowering, quantize
from sprat.export.int8.rows import WHOLE

IMAGES = np.random.default_rng(0).random((8, 20, 12, 3), np.float32)


def separable_net():
    layers = [
        nn.Conv2D(3, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2D(16, 16, 3, padding=1, groups=16),
        nn.ReLU(),
    ]
    layers += [nn.Conv2D(16, 16, 3, padding=1), nn.ReLU(), nn.GlobalAvgPool(), nn.Dense(16, 4)]
    return nn.Sequential(*layers, input_shape=IMAGES.shape[1:])


def exported(model, folder=None, **options):
    return sprat.export_c(model, folder, name="net", int8=IMAGES, max_drop=1, **options)


def test_only_channels_that_no_input_can_change_are_removed(monkeypatch):
    model = separable_net()
    model.task, first = "values", model[0]
    first.bias[:4] = -100  # always 0, and so a constant after the next layer, with which padding differs
    first.weight[..., 4:6], first.bias[4:6] = 0, 0.5
    first.weight[..., 6], first.bias[6] = -1, 2  # wakes for a black image, unlike any that it has seen
    model[2].bias[...] = [-1] * 4 + [0.1] * 12
    model[4].weight[:, :, 8:12] = 0  # which nothing reads
    model[4].weight[..., :8], model[4].bias[:8] = 0, np.linspace(0, 1, 8)
    x = np.concatenate([IMAGES, 0 * IMAGES[:1]])
    pruned = exported(model)
    monkeypatch.setattr(quantize, "without_dead_channels", lambda graph: graph)
    whole = exported(model)
    assert whole.weight_bytes - pruned.weight_bytes > 9 * (16 * 16 - 8 * 8)
    np.testing.assert_allclose(pruned.outputs(x), whole.outputs(x), atol=3e-3)  # a few round otherwise


def test_row_by_row_the_arena_holds_no_whole_activation(tmp_path, monkeypatch):
    export = exported(model := separable_net(), tmp_path)
    assert export.arena_bytes < 20 * 12 * 16
    assert classify_here(tmp_path, IMAGES)[0].tobytes() == export.outputs(IMAGES).tobytes()
    monkeypatch.setattr(lowering, "scheduled", lambda *_: WHOLE)
    assert exported(model).arena_bytes > 2 * 20 * 12 * 16


def test_winograd_trades_flash_for_instructions(tmp_path):
    model, runs = separable_net(), []
    for winograd in False, True:
        export = exported(model, tmp_path, target="cortex-m4", winograd=winograd)
        runs.append((export.weight_bytes, firmware(tmp_path).run(IMAGES)))
    (few, direct), (many, transformed) = runs
    assert many - few == (2 * 16 - 9) * 16 * 16 - 4 * 16
    assert transformed.instructions < 0.9 * direct.instructions
    assert transformed.outputs.tobytes() == direct.outputs.tobytes()


@pytest.mark.slow
def test_a_macro_places_the_weights(tmp_path):
    export = exported(separable_net(), tmp_path, target="cortex-m4")
    section = '-DNET_WEIGHTS_SECTION=__attribute__((section(".weights")))'
    firmware(tmp_path)  # which skips without the tools
    board.execute([*board.CORES["cortex-m4"].gcc, "-O2", section, "-c", "net.c"], tmp_path)
    sizes = board.execute(["arm-none-eabi-size", "-A", "net.o"], tmp_path).split()
    assert abs(int(sizes[sizes.index(".weights") + 1]) - export.weight_bytes) < 32


@pytest.mark.slow
def test_a_stack_protector_leaves_the_assembly_alone(tmp_path):
    """Zephyr turns it on for all functions."""
    export = exported(separable_net(), tmp_path, target="cortex-m4")
    with (tmp_path / "net.c").open("a") as source:
        source.write(
            "const uintptr_t __stack_chk_guard = 7;\nvoid __stack_chk_fail(void) { __builtin_trap(); }\n"
        )
    run = firmware(tmp_path, "cortex-m4", "-fstack-protector-all").run(IMAGES)
    assert run.outputs.tobytes() == export.outputs(IMAGES).tobytes()


@pytest.mark.parametrize(
    ("task", "core", "counts", "arrays"),  # of 200 words, that the arena still holds
    [
        ("values", "cortex-m3", None, 0),
        *[
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("classes", None, None, 2), ("values", "cortex-m55", 0.01, 1)]
        ],
    ],
)
def test_many_last_sums_wait_in_the_callers_output(task, core, counts, arrays, tmp_path):
    model, x = nn.MLP([8, 8, 200]), np.random.default_rng(0).standard_normal((20, 8), np.float32)
    model.task = task
    export = sprat.export_c(model, tmp_path, name="net", int8=x, target=core, counts=counts, max_drop=1)
    x = np.rint(x / counts) if counts else x
    run = firmware(tmp_path, core or "cortex-m4").run(x[:2])
    assert run.outputs.tobytes() == export.outputs(x[:2]).tobytes() and not run.strays
    assert export.arena_bytes < 100 + 800 * arrays
