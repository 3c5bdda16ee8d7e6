import numpy as np
from export.test_onnx_import import onnx_file
from export.tflite_files import Graph, int8_classifier
from PIL import Image
from tasks.conftest import cli  # noqa: F401
from tasks.made_up import write_csv

# ruff: noqa: F811 (the fixture)


def test_an_int8_file_exports_without_data(cli, tmp_path):
    (tmp_path / "net.tflite").write_bytes(int8_classifier())
    assert "a sample in int8" in cli("export", "net.tflite", "--out", "c").out
    assert "a sample in float" in cli("export", "net.tflite", "--out", "c", "--float").out
    assert "from_keras_model" in cli("export", "net.keras", "--out", "c", fails=True)


def test_columns_go_by_position_and_labels_show_logits(cli, tmp_path):
    content = onnx_file("(float[N,2] x) => (float[N,2] y)", "y = MatMul(x, w)", w=[[0.0, 1.0], [2.0, 0.0]])
    (tmp_path / "net.onnx").write_bytes(content)
    write_csv("new.csv", ["p", "q"], [[1, 3], [5, 1]])
    assert [row["prediction"] for row in cli("predict", "net.onnx", "new.csv").rows] == ["6.0", "2.0"]
    assert [row["prediction"] for row in cli("predict", "net.onnx", "new.csv", "--task", "classes").rows] == [
        "0",
        "1",
    ]
    for header, names in (["kind", "p", "q"], ["cat", "dog"]), (["label", "p", "q"], [0, 1]):
        write_csv(
            "test.csv",
            header,
            [[names[k], *row] for k, row in [(1, [5, 1]), (0, [1, 3]), (1, [0, 1]), (0, [1, 1])]],
        )
        assert cli("eval", "net.onnx", "test.csv", "--json").json["accuracy"] == 0.75
    assert "'p', 'q', in this order" in cli("predict", "net.onnx", "new.csv").err
    assert "--task classes" in cli("predict", "net.onnx", "new.csv").err
    run = cli("export", "net.onnx", "--int8", "test.csv", "--out", "c")
    assert "75.00% in int8" in run.out and "--task" not in run.err
    assert "--task classes" in cli("export", "net.onnx", "--int8", "new.csv", "--out", "c").err
    write_csv("ids.csv", ["id", "p", "q"], [[1, 1, 3], [2, 5, 1]])
    assert "needs its 2 inputs in their order" in cli("predict", "net.onnx", "ids.csv", fails=True)


def test_pixels_have_the_scale_that_the_model_shows(cli, tmp_path):
    g = Graph([1, 2, 2, 1])
    x = g.add("SUB", g.add("MUL", g.x, g.fixed(1 / 255), options="Mul"), g.fixed(0.5), options="Sub")
    y = g.add("FULLY_CONNECTED", x, [[-1.0] * 4, [1.0] * 4], -1, options="FullyConnected")
    (tmp_path / "net.tflite").write_bytes(g.bytes(g.softmax(y)))
    for name, grey in ("dark", 60), ("light", 200):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        for k in range(2):
            Image.fromarray(np.full((6, 6), grey + k, np.uint8)).save(folder / f"{k}.png")
    run = cli("eval", "net.tflite", "photos", "--json")
    assert run.json["accuracy"] == 1 and "from 0 to 255" in run.err and "'dark', 'light'" in run.err
    assert cli("eval", "net.tflite", "photos", "--json", "--pixels", "-1,1").json["accuracy"] == 0.5


def test_pixels_that_the_model_does_not_show_are_asked_for(cli, tmp_path):
    g = Graph([1, 2, 2, 3])
    y = g.add("FULLY_CONNECTED", g.x, np.eye(12)[:3].tolist(), -1, options="FullyConnected")
    (tmp_path / "net.tflite").write_bytes(g.bytes(y))
    for k, name in enumerate(["a", "b", "c"]):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        Image.fromarray(np.tile(np.uint8(255 * np.eye(3)[k]), (2, 2, 1))).save(folder / "0.png")
    np.save("bytes.npy", np.full((1, 2, 2, 3), 51, np.uint8))
    for words in ("eval", "net.tflite", "photos"), ("predict", "net.tflite", "bytes.npy"):
        assert "--pixels" in cli(*words, fails=True)
    assert cli("eval", "net.tflite", "photos", "--json", "--pixels", "0,1").json["accuracy"] == 1
    (row,) = cli("predict", "net.tflite", "bytes.npy", "--pixels", "0,1,-1,1,5,10").rows
    np.testing.assert_allclose([float(cell) for cell in row.values()][:3], [0.2, -0.6, 6], rtol=1e-6)
    assert "--task classes" in cli("export", "net.tflite", "--out", "c").err
    assert not cli("export", "net.tflite", "--out", "c", "--task", "values").err
