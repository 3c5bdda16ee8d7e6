"""Anomaly models in C and ONNX, and a normal that is learned on the chip."""

import numpy as np
import pytest
from export.tools import ROOT, RUNNERS, classify_here, firmware, run_here
from tasks.test_anomalies import RATE, changed, hum, rows, whine

import sprat
from sprat.nn.detector import KINDS

FIXTURES, EXAMPLE = ROOT / "tests/fixtures", ROOT / "examples/boards/relearn.c"


@pytest.fixture(scope="module")
def model():
    return sprat.fit(hum(300), task="anomaly", rate=RATE).model


def mounted(count, seed):
    """Another machine, which lies on its side and runs at two speeds in turn."""
    return np.concatenate([hum(count // 2, seed, 18), hum(count // 2, seed + 1, 28)])[..., ::-1]


def relearn(folder, learned, tested, runner="gcc"):
    """The state, and a row of each finding."""
    for name, x in ("normal", learned), ("others", tested):
        np.asarray(x, np.float32).tofile(folder / f"{name}.bin")
    printed = RUNNERS[runner](folder, EXAMPLE, "net.c")
    return (folder / "state.bin").read_bytes(), np.loadtxt(printed.splitlines())


@pytest.mark.parametrize("runner", ["cortex-m4", pytest.param("gcc", marks=pytest.mark.slow)])
def test_the_chip_learns_and_explains_as_python_does(model, tmp_path, runner):
    learned, fresh = mounted(120, 1), mounted(200, 3)
    tested = np.concatenate([fresh, changed(fresh[::10], 1, np.sin(np.arange(64) * 2.6))])
    assert model.predict(fresh).all()
    sprat.export_c(model, tmp_path, name="net")
    state, found = relearn(tmp_path, np.insert(learned, 50, np.nan, 0), tested, runner)
    assert found[:200, 0].mean() < 0.05 and found[200:, 0].all()
    normal = sprat.Normal(model).learn(learned[:70])
    normal = sprat.Normal(model, bytes(normal)).learn(learned[70:])
    for own in normal, sprat.Normal(model, state):
        wanted = [
            (
                f.score > 1,
                f.score,
                int(f.channel),
                KINDS.index(f.trait),
                f.band,
                f.low_hz,
                f.high_hz,
                f.deviation,
            )
            for f in sprat.explain(own.model(), tested)
        ]
        wanted = np.array(wanted, float)
        wanted[np.isnan(wanted[:, 4]), 4:7] = -1, 0, 0
        np.testing.assert_allclose(found, wanted, 1e-3)


@pytest.mark.slow
def test_a_normal_that_is_young_damaged_or_anothers_is_not_used(tmp_path):
    model = sprat.load(FIXTURES / "anomaly-1.safetensors")
    sprat.export_c(model, tmp_path, name="net")
    (tmp_path / "main.c").write_text("""
        #include <math.h>
        #include <stdlib.h>
        #include <string.h>
        #include "net.h"
        int main(void) {
            static net_normal normal;
            static float x[NET_INPUT_SIZE];
            void *arena = malloc(NET_ARENA_BYTES);
            float exported, found, *numbers = (float *)((char *)&normal + 8);
            int failures = net_learn(&normal, x, arena) != -1;
            net_predict_learned(NULL, x, &exported, arena);
            net_learn_init(&normal);
            for (int needed = NET_LEARN_FEWEST; needed--;) {
                net_predict_learned(&normal, x, &found, arena);
                failures |= found != exported || net_learn(&normal, x, arena) != needed;
            }
            failures |= net_predict_learned(&normal, x, &found, arena) || found != 0;
            normal.model++;
            net_predict_learned(&normal, x, &found, arena);
            failures |= found != exported || net_learn(&normal, x, arena) != -1;
            normal.model--;
            for (size_t k = 0; k < sizeof normal / 4 - 2; k++) numbers[k] = k % 3 ? 1e38f : -1e38f;
            for (size_t k = 0; k < sizeof normal.counts / 4; k++) normal.counts[k] = INFINITY;
            net_learn(&normal, x, arena); /* the sanitizers see any index that strays */
            x[5] = NAN;
            failures |= !net_predict(x, &found, arena) || !net_predict_learned(NULL, x, &found, arena);
            free(arena);
            return failures;
        }\n""")
    RUNNERS["gcc"](tmp_path, "main.c", "net.c")


@pytest.mark.slow
def test_the_self_test_sees_a_fault_in_the_learning(model, tmp_path):
    source = sprat.export_c(model, tmp_path, name="net").source
    start = source.index("learn_one(")
    (tmp_path / "net.c").write_text(source[:start] + source[start:].replace("sqrtf(", "1.01f * sqrtf(", 1))
    (tmp_path / "main.c").write_text("""
        #include "net.h"
        static net_normal normal;
        static float arena[NET_ARENA_BYTES / 4] __attribute__((aligned(16)));
        int main(void) { return net_selftest(arena) || !net_learn_selftest(&normal, arena); }\n""")
    run_here("gcc", tmp_path, "main.c", "net.c")


@pytest.mark.slow
def test_counts_and_a_core_without_an_fpu(model, tmp_path):
    x = np.vstack([hum(2, 1), whine(2)])
    sprat.export_c(model, tmp_path, name="net", counts=0.001, target="cortex-m0")
    run = firmware(tmp_path, "cortex-m0").run(np.rint(x * 1000))
    np.testing.assert_allclose(run.outputs, model.forward(np.rint(x * 1000) / 1000), 1e-3)
    sprat.export_c(model, tmp_path, name="net", counts=0.001)
    np.rint(mounted(40, 1) * 1000).astype(np.int16).tofile(tmp_path / "normal.bin")
    (tmp_path / "others.bin").write_bytes(b"")
    (tmp_path / "main.c").write_text(EXAMPLE.read_text().replace("float sample", "int16_t sample"))
    run_here("clang", tmp_path, "main.c", "net.c")
    own, chips = (
        sprat.Normal(model).learn(np.rint(mounted(40, 1) * 1000) / 1000),
        sprat.Normal(model, tmp_path / "state.bin"),
    )
    np.testing.assert_allclose(chips.model().forward(x), own.model().forward(x), 1e-3)


def test_int8_leaves_it_in_float_and_says_so(tmp_path):
    model, x = sprat.fit(rows(300), task="anomaly").model, np.vstack([rows(5, 1), rows(5, 2) + 9])
    export = sprat.export_c(model, tmp_path, name="net", int8=x)
    assert export.form == "float" and "an anomaly model has no integer form" in str(export)
    scores, labels = classify_here(tmp_path, x, flags=())
    np.testing.assert_allclose(scores, model.forward(x), 1e-4)
    assert labels.tolist() == model.predict(x).tolist() == [0] * 5 + [1] * 5
    with pytest.raises(ValueError, match="net_learn"):
        sprat.export_c(model, None, name="net", trainable=True)


@pytest.mark.slow
def test_onnx_gives_the_score_and_the_label(model, tmp_path):
    runtime, x = pytest.importorskip("onnxruntime"), np.vstack([hum(3, 1), whine(3)]).astype(np.float32)
    sprat.export_onnx(model, tmp_path / "m.onnx")
    scores, labels = runtime.InferenceSession(tmp_path / "m.onnx").run(["score", "label"], {"input": x})
    np.testing.assert_allclose(scores, model.forward(x), 1e-3)
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_stored_files_open_and_mean_the_same():
    model = sprat.load(FIXTURES / "anomaly-1.safetensors")
    learned = sprat.Normal(model, FIXTURES / "device_normal_v1.bin").model()
    np.testing.assert_allclose(model.forward(whine(2))[:, 0], [1.7169, 1.6924], 1e-3)
    np.testing.assert_allclose(learned.forward(mounted(2, 9))[:, 0], [0.56193, 0.61758], 1e-3)


def test_bad_states(model):
    state = bytes(sprat.Normal(model).learn(hum(5)))
    faults = {
        "not a normal": b"\xff" * len(state),
        "another model": (FIXTURES / "device_normal_v1.bin").read_bytes(),
        "cut short": state[:-4],
        "damaged": state[:-4] + np.float32("nan").tobytes(),
        "Learn 27 more": state,
    }
    for message, content in faults.items():
        with pytest.raises(ValueError, match=message):
            sprat.Normal(model, content).model()
    with pytest.raises(ValueError, match="no anomaly model"):
        sprat.Normal(sprat.nn.Sequential(sprat.nn.Dense(2, 2)))


@pytest.mark.slow
def test_pytorch_gives_the_score(model):
    torch, x = pytest.importorskip("torch"), whine(3).astype(np.float32)
    scores = sprat.to_torch(model)(torch.from_numpy(x))
    np.testing.assert_allclose(scores.detach(), model.forward(x), 1e-3)
