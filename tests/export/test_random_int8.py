"""Random int8 models with extreme weights and inputs: Python against NumPy, and each core against Python.

SPRAT_SEEDS sets how many models the slow test builds.
"""

import os

import numpy as np
import pytest
from export.random_int8 import last_sums, random_model
from export.tools import board, classify_here, firmware

import sprat
from sprat.export.int8 import calibration, endings

CORES = "cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55", "rv32"


def exported(seed, folder=None, **options):
    """The export, and samples: a usual one, and others that drive every input to an end of its range."""
    model, x = random_model(seed)
    counts = (abs(x).max((0, *range(1, x.ndim - 1))) / 3000).tolist() if seed % 4 == 1 else None
    export = sprat.export_c(
        model, folder, name="net", int8=x, max_drop=1e30, counts=counts, winograd=seed % 2 == 0, **options
    )
    ends = np.stack([np.sign(x[1] - x[2]), np.ones_like(x[0]), -np.ones_like(x[0])])
    if counts:
        return export, np.rint([x[0] / counts, *ends * 32767.4]).astype(np.int16)
    return export, np.concatenate([x[:1], ends * 1e30])


@pytest.fixture
def graphs(monkeypatch):
    """Those in integers, as they are chosen."""
    found, in_integers = [], calibration._in_integers

    def noted(*arguments):
        prediction, outputs = in_integers(*arguments)
        found.append(prediction.graph)
        return prediction, outputs

    monkeypatch.setattr(calibration, "_in_integers", noted)
    return found


def check_against_numpy(export, x, graph):
    op, z = graph.outputs[0].op, np.stack([last_sums(graph, sample) for sample in x])
    if isinstance(op, endings.Chances):
        logits = z * op.units[0] * np.log(2)
        powers = np.exp(logits - logits.max(-1, keepdims=True))
        wanted = (1 + np.tanh(logits / 2)) / 2 if op.is_binary else powers / powers.sum(-1, keepdims=True)
        np.testing.assert_allclose(export.outputs(x), wanted, atol=2e-4)
    else:
        scale, zero = (op.scale, op.zero) if isinstance(op, endings.Values) else (2**op.exponents, 0)
        wanted = ((z.reshape(-1, scale.size) - zero) * scale).reshape(z.shape)
        np.testing.assert_allclose(export.outputs(x), wanted, rtol=3e-7)


def check_on(core, folder, export, x, compiler, level):
    run = firmware(folder, core, level, compiler=compiler).run(x)
    assert run.outputs.tobytes() == export.outputs(x).tobytes()
    assert not run.strays and run.stack_bytes <= board.macros(folder)["STACK_BYTES"]


@pytest.mark.parametrize("seed", [166, 237, 1000, 1003, 1004])
def test_a_few_models(seed, tmp_path, graphs):
    core = CORES[seed % 5]
    export, x = exported(seed, tmp_path, target=core)
    check_against_numpy(export, x, graphs[-1])
    check_on(core, tmp_path, export, x, "gcc", "-O2")


@pytest.mark.parametrize("seed", range(2000, 2006))
@pytest.mark.slow
def test_with_usual_weights_it_is_near_float(seed):
    model, x = random_model(seed, spoiled=False)
    model.task = "values"
    export, wanted = sprat.export_c(model, None, name="net", int8=x, max_drop=1e30), model.predict(x)
    assert export.form == "int8"
    assert abs(export.outputs(x) - wanted).mean() < 0.05 * abs(wanted).mean()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SPRAT_SEEDS", 12))))
def test_every_core_gives_the_same_bits(seed, tmp_path, graphs):
    portable, x = exported(seed, tmp_path)
    check_against_numpy(portable, x, graphs[-1])
    wanted = portable.outputs(x).tobytes()
    assert classify_here(tmp_path, x)[0].tobytes() == wanted
    for k, core in enumerate(CORES, seed // 2):
        export, _ = exported(seed, tmp_path, target=core)
        assert export.outputs(x).tobytes() == wanted
        check_on(core, tmp_path, export, x, ("gcc", "clang")[k % 2], ("-O2", "-Os")[k // 2 % 2])
