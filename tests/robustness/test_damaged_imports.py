"""ONNX and TFLite files that are cut short, changed at random, or ask for too much."""

import numpy as np
import onnx
import pytest
from export import test_onnx_import, test_tflite_import
from export.test_onnx_import import onnx_file
from export.tflite_files import Graph, int8_classifier
from robustness.fuzzing import mutated_bytes, rounds

import sprat

READERS = {"onnx": sprat.from_onnx, "tflite": sprat.from_tflite}
FILES = {
    **{f"{name}.onnx": case[0] for name, case in test_onnx_import.CASES.items()},
    **{f"{name}.tflite": make() for name, (make, _) in test_tflite_import.CASES.items()},
    **{"qdq.onnx": test_onnx_import.QDQ, "int8.tflite": int8_classifier()},
}


def opened(content, path):
    path.write_bytes(content)
    return READERS[path.suffix[1:]](path)


@pytest.mark.parametrize("name", ["image.onnx", "int8.tflite"])
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    for length in range(0, len(FILES[name]) - 24, 37):
        with pytest.raises(ValueError, match="cannot be imported"):
            opened(FILES[name][:length], tmp_path / name)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_changed_bytes_give_a_model_or_a_message(name, tmp_path):
    """The formats have no checksum, so a changed weight cannot show."""
    refused = 0
    for seed, rng in enumerate(rounds(25)):
        try:
            model = opened(mutated_bytes(rng, FILES[name]), tmp_path / name)
        except ValueError as error:
            assert "cannot be imported" in str(error) and len(str(error)) < 1000, seed
            refused += 1
        else:
            assert model.graph(model.shapes).outputs, seed
    assert refused


def small(text, signature="(float[1,4] x) => (float[1,4] y)", **arrays):
    return onnx_file(signature, text, **arrays)


HUGE = 1 << 40
DOUBLING = " ".join(f"a{k + 1} = Concat<axis=0>(a{k}, a{k})" for k in range(60))
ENDLESS = "y = Loop<body = b (int64 k, bool on, float[1,4] h) => (bool on, float[1,4] h) {}>(, yes, x)"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (small("y = Relu(x)", f"(float[1,{HUGE}] x) => (float[1] y)"), "past 16,777,216 values"),
        (small("a = ConstantOfShape(n)  y = Add(x, a)", n=[HUGE]), "past 16,777,216 values"),
        (small("a = Range(k, n, k)  y = Add(x, a)", k=1, n=HUGE), "past 16,777,216 values"),
        (small("y = Tile(x, n)", n=[1, HUGE]), "past 16,777,216 values"),
        (small("y = Pad(x, n)", n=[0, -HUGE, 0, HUGE]), "pads by more than"),
        (small(f"{DOUBLING} y = Add(x, a60)", a0=(1,)), "past 16,777,216 values"),
        (small("a = Add(x, y)  y = Relu(a)"), "reads 'y' before anything has computed it"),
        (small("y = Add(x, y)"), "reads 'y' before anything has computed it"),
        (small("y = MatMul(x, w)", w=np.full((4, 4), np.nan)), "not finite"),
        (small(ENDLESS, yes=True), "more than 50,000 operators"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_onnx_that_asks_for_too_much(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        opened(content, tmp_path / "net.onnx")


def test_tflite_that_asks_for_too_much(tmp_path):
    g = Graph([1, 4])
    content = g.bytes(g.dense(g.x, 4, 2))
    g.own.tensors[1].shape = [1 << 30, 1 << 30]
    with pytest.raises(ValueError, match="damaged: it has 32 bytes"):
        opened(g.bytes(*g.own.outputs), tmp_path / "net.tflite")
    g = Graph([1, 4])
    with pytest.raises(ValueError, match="a loop inside a loop"):  # whose body is the whole model
        opened(g.bytes(g.add("WHILE", g.x, options="While")), tmp_path / "net.tflite")
    with pytest.raises(ValueError, match="is no ONNX file"):
        opened(content, tmp_path / "net.onnx")
    with pytest.raises(ValueError, match="is no TFLite file"):
        opened(FILES["image.onnx"], tmp_path / "net.tflite")


@pytest.mark.parametrize(
    "text", ["y = Add(x, w)", "k = Constant<value = float[4] {1, 2, 3, 4}>()  y = Add(x, k)"]
)
def test_external_data_is_never_read(text, tmp_path, monkeypatch):
    model = onnx.ModelProto.FromString(small(text, **{"w": (4,)} if "w" in text else {}))
    tensor = model.graph.initializer[0] if "w" in text else model.graph.node[0].attribute[0].t
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.beside")
    (tmp_path / "weights.beside").write_bytes(bytes(16))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="another file, which Sprat never reads"):
        opened(model.SerializeToString(), tmp_path / "net.onnx")
