import functools
import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from export.tools import ROOT, RUNNERS, STRICT, board, firmware
from needs import need
from streams.stream_models import MODELS, readings_for, recurrent, signal, unpadded

import sprat
from sprat import nn

device = SimpleNamespace(**runpy.run_path(ROOT / "examples/boards/stream.py"))
LIVELY = {"threshold": 0, "smoothing": 5, "dead_time": 0}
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


@pytest.mark.parametrize(
    "name", ["keywords", *[slow(name) for name in [*MODELS, "recurrent"] if name != "keywords"]]
)
def test_c_gives_the_events_of_python(name, tmp_path):
    make, hop = MODELS.get(name, (recurrent, 6))
    readings = readings_for(make(), 30)
    model = balanced(make(), readings)
    readings[len(readings) // 2] = np.nan
    sprat.export_c(model, tmp_path, name="net", stream=LIVELY | {"hop": hop})
    heard = device.listen(tmp_path, readings, RUNNERS["gcc"])
    assert_same_events(heard.events, sprat.Stream(model, hop=hop, **LIVELY).push(readings))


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


def test_the_self_test_notices_a_fault_that_only_the_stream_has(tmp_path):
    sprat.export_c(unpadded(), tmp_path, name="net")
    source = (tmp_path / "net.c").read_text()
    (tmp_path / "net.c").write_text(source.replace("= reading[c];", "= reading[2 - c];"))
    with pytest.raises(RuntimeError, match="status 4"):
        device.listen(tmp_path, np.zeros((1, 3)), RUNNERS["clang"])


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
