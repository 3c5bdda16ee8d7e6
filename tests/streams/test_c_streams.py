import functools
import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from export.tools import ROOT, RUNNERS, STRICT, board, firmware
from needs import need
from streams.stream_models import MODELS, each_hop, readings_for, recurrent, signal, unpadded, windows_of

import sprat
from sprat import nn

device = SimpleNamespace(**runpy.run_path(ROOT / "examples/boards/stream.py"))
LIVELY = {"threshold": 0, "smoothing": 5, "dead_time": 0}
LEARNING = r"""
#include <stdio.h>
#include "net.h"
static float readings[400][NET_INPUT_SIZE], arena[NET_ARENA_BYTES + NET_STREAM_ARENA_BYTES];
static net_normal normal;
static net_stream stream;
int main(void)
{
    FILE *file = fopen("loud.bin", "rb");
    if (fread(readings, sizeof readings, 1, file) != 1) return 1;
    net_learn_init(&normal);
    for (int i = 0; i < 370; i++) net_learn(&normal, readings[i], arena);
    for (int learned = 0; learned < 2; learned++) {
        int events = 0;
        net_stream_init(&stream);
        stream.normal = learned ? &normal : NULL;
        for (int i = 0; i < 30 * 64; i++)
            events += net_stream_push(&stream, &readings[370 + i / 64][i % 64 * 2], arena) >= 0;
        printf("%d\n", events);
    }
    return fclose(file);
}
"""
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def on_m4(folder, *arguments):
    need(*board.CORES["cortex-m4"].tools)
    return device.on_m4(folder, *STRICT, *arguments)


def balanced(model, readings):
    """With classes that take turns on these readings."""
    windows = np.stack(np.split(readings, len(readings) // model.input_shape[0]))
    last = model[-1] if isinstance(model, nn.Sequential) else model.head
    last.bias[...] -= model.forward(windows).mean(0)
    return model


def assert_same_events(found, wanted, tolerance=1e-4):
    assert len(wanted) > 3
    assert [event[:2] for event in found] == [event[:2] for event in wanted]
    np.testing.assert_allclose([each[2] for each in found], [each[2] for each in wanted], atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["keywords", "recurrent", "branches", "unpadded, at a hop beyond the window"]
)
def test_c_gives_the_events_of_python(name, tmp_path):
    make, hop = MODELS.get(name, (recurrent, 6))
    readings = readings_for(make(), 30)
    model = balanced(make(), readings)
    readings[len(readings) // 2] = np.nan
    sprat.export_c(model, tmp_path, name="net", stream=LIVELY | {"hop": hop})
    heard = device.listen(tmp_path, readings, RUNNERS["gcc"])
    assert_same_events(heard.events, sprat.Stream(model, hop=hop, **LIVELY).push(readings))


@pytest.mark.slow
def test_a_hop_of_an_eighth_costs_under_a_third_of_a_window(tmp_path):
    convolutions = nn.Conv1D(6, 16, 5, stride=2), nn.ReLU(), nn.Conv1D(16, 16, 5, stride=2), nn.ReLU()
    model = signal(*convolutions, nn.GlobalAvgPool(), shape=(128, 6))
    readings = readings_for(model, 12)
    export = sprat.export_c(balanced(model, readings), tmp_path, name="net", stream=LIVELY)
    heard = device.listen(tmp_path, readings, on_m4)
    assert_same_events(heard.events, export.stream().push(readings))
    chip = firmware(tmp_path)
    assert heard.instructions / (12 * 8) < chip.run(readings[None, :128]).instructions / 3
    assert not [symbol for symbol in chip.symbols if "stream" in symbol]


def hops_in_int8(model, readings, hop, **options):
    windows = windows_of(readings, model.input_shape[0], hop)
    export = sprat.export_c(
        model,
        int8=windows,
        name="net",
        max_drop=9,
        stream=options.pop("stream", LIVELY) | {"hop": hop},
        **options,
    )
    return export, windows


@pytest.mark.parametrize("name", ["unpadded", *map(slow, ["keywords", "padded", "causal", "one axis"])])
def test_int8_keeps_the_bits_of_predict(name, tmp_path):
    make, hop = MODELS[name]
    readings = readings_for(make(), 20)
    export, windows = hops_in_int8(
        balanced(make(), readings), readings, hop, folder=tmp_path, target="cortex-m4"
    )
    exactness = 0 if export.form == "int8" and name != "keywords" else 1e-5
    np.testing.assert_allclose(
        each_hop(export.stream(), readings), export.outputs(windows), atol=exactness, rtol=0
    )
    heard = device.listen(tmp_path, readings, on_m4)
    assert_same_events(heard.events, export.stream().push(readings), 1e-2 if exactness else 1e-8)


@pytest.mark.slow
def test_gates_and_padding_keep_the_bits_of_predict(tmp_path):
    def gated(x):
        y = np.pad(np.tanh(x[..., :3]) * x[..., 3:], [(0, 0), (0, 0), (1, 0)])
        return y * np.tanh(y.mean(1, keepdims=True))

    model = signal(nn.Conv1D(3, 6, 5), nn.Lambda(gated), nn.Conv1D(4, 4, 3), nn.GlobalAvgPool())
    readings = readings_for(model, 8)
    export, windows = hops_in_int8(
        balanced(model, readings), readings, 8, folder=tmp_path, target="cortex-m4"
    )
    assert export.form == "int8"
    np.testing.assert_array_equal(each_hop(export.stream(), readings), export.outputs(windows))
    assert_same_events(device.listen(tmp_path, readings, on_m4).events, export.stream().push(readings), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classes", "binary", "values"])
def test_counts_need_no_float_routine(task, tmp_path):
    model = signal(nn.Conv1D(3, 4, 5), nn.ReLU(), nn.GlobalAvgPool(), classes=3 if task == "classes" else 1)
    model.task, readings = task, readings_for(model, 20)
    settings = LIVELY if task != "values" else {}
    export, _ = hops_in_int8(
        balanced(model, readings), readings, 8, folder=tmp_path, counts=0.01, stream=settings
    )
    counts = np.rint(readings * 100)
    wanted = [
        (at, 0, label) if task == "values" else (at, label, p)
        for at, label, p in export.stream().push(counts)
    ]
    assert_same_events(device.listen(tmp_path, counts, RUNNERS["gcc"]).events, wanted, 1e-8)
    need("arm-none-eabi-gcc")
    board.execute([*board.CORES["cortex-m0"].gcc, "-O2", "-c", "net.c"], tmp_path)
    assert not re.search(r"__aeabi_(\w*2)?[fd]", board.execute(["arm-none-eabi-nm", "net.o"], tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(("make", "hop"), [(recurrent, 8), MODELS["keywords"]])
def test_counts_come_before_float_layers(make, hop, tmp_path):
    counts = np.rint(100 * (readings := readings_for(make(), 20)))
    model = balanced(make(), readings)
    export, _ = hops_in_int8(model, readings, hop, folder=tmp_path, counts=0.01)
    np.testing.assert_allclose(
        each_hop(export.stream(), counts), each_hop(sprat.Stream(model, hop=hop), readings), atol=0.05
    )
    assert_same_events(
        device.listen(tmp_path, counts, RUNNERS["gcc"]).events, export.stream().push(counts), 1e-2
    )


@pytest.mark.slow
def test_an_anomaly_stream_takes_a_learned_normal(tmp_path):
    random = np.random.default_rng(0)
    model = sprat.fit((random.normal(size=(300, 64, 2)), np.zeros(300, int)), task="anomaly").model
    readings = (
        random.normal(size=(64 * 60, 2)).astype(np.float32) * np.repeat([1, 4] * 4 + [1, 1], 64 * 6)[:, None]
    )
    sprat.export_c(model, tmp_path, name="net")
    wanted = sprat.Stream(model).push(readings)
    assert [event.position // (64 * 6) for event in wanted] == [1, 3, 5, 7]
    assert_same_events(
        device.listen(tmp_path, readings, RUNNERS["gcc"]).events, [(at, 1, p) for at, _, p in wanted]
    )
    (tmp_path / "main.c").write_text(LEARNING)
    np.float32(4 * random.normal(size=(64 * 400, 2))).tofile(tmp_path / "loud.bin")
    assert RUNNERS["gcc"](tmp_path, "main.c", "net.c").split() == ["1", "0"]


def test_the_self_test_notices_a_fault_that_only_the_stream_has(tmp_path):
    sprat.export_c(unpadded(), tmp_path, name="net")
    source = (tmp_path / "net.c").read_text()
    (tmp_path / "net.c").write_text(source.replace("= reading[c];", "= reading[2 - c];"))
    with pytest.raises(RuntimeError, match="status 4"):
        device.listen(tmp_path, np.zeros((1, 3)), RUNNERS["clang"])


@pytest.mark.slow
def test_the_report_states_the_size_of_the_struct(tmp_path):
    export = sprat.export_c(recurrent(), tmp_path, name="net")
    main = 'int main(void) { return !printf("%zu", sizeof(net_stream)); }'
    (tmp_path / "main.c").write_text(f'#include <stdio.h>\n#include "net.h"\n{main}\n')
    size = int(RUNNERS["clang"](tmp_path, "main.c"))
    assert re.search(f"Stream: {size:,} bytes", str(export))


@pytest.mark.parametrize("shape", [(12,), (8, 8, 1), (8, 6, 3)])
def test_tables_and_images_have_no_stream(shape):
    export = sprat.export_c(signal(nn.Flatten(), shape=shape), None, name="net")
    assert "net_stream" not in export.header
    with pytest.raises(ValueError, match="no stream"):
        export.stream()
