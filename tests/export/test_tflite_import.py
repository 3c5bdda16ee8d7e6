import io
import tarfile

import numpy as np
import pytest
from export.tflite_files import RELU, RELU6, SAME, VALID, Graph, int8_classifier, run, schema
from export.tools import classify_here
from PIL import Image

import sprat
from sprat import nn

CASES = {}


def case(*layers):
    """`layers` are those of the Sequential that it must become."""
    return lambda function: CASES.setdefault(function.__name__, (function, layers))


def flattened(g, x, size):
    shape = g.add("SHAPE", x, options="Shape", outType=schema.TensorType.INT32, dtype="int32")
    batch = g.add(
        "STRIDED_SLICE", shape, [0], [1], [1], options="StridedSlice", shrinkAxisMask=1, dtype="int32"
    )
    return g.add(
        "RESHAPE", x, g.add("PACK", batch, g.fixed(size), options="Pack", valuesCount=2, dtype="int32")
    )


@case("Standardize Conv2D ReLU6 Residual MaxPool2D Flatten Dense Softmax")
def image():
    g = Graph([-1, 10, 9, 3])
    x = g.add("ADD", g.add("MUL", g.x, g.fixed(2.0), options="Mul"), [0.1, 0.2, 0.3], options="Add")
    x = g.conv(g.add("PAD", x, [[0, 0], [0, 1], [2, 1], [0, 0]]), (4, 3, 3, 3), None, VALID, (2, 2), RELU6)
    wide = g.conv(x, (1, 2, 4, 8), depthwise=True, then=RELU)
    x = g.pool("MAX", g.add("ADD", x, g.conv(wide, (4, 1, 1, 8)), options="Add"), (2, 2), (2, 2), VALID)
    return g.bytes(g.softmax(g.dense(flattened(g, x, 16), 16, 3)))


@case("Conv1D ReLU BatchNorm MaxPool1D Conv1D GlobalAvgPool Dense Sigmoid")
def signal():
    g = Graph([-1, 16, 2])
    x = g.conv(g.add("EXPAND_DIMS", g.x, g.fixed(-3)), (4, 1, 3, 2), stride=(1, 2), then=RELU)
    x = g.add(
        "RESHAPE",
        g.add("ADD", g.add("MUL", x, g.weight(4), options="Mul"), g.weight(4), options="Add"),
        [-1, 8, 4],
    )
    x = g.add("RESHAPE", g.pool("MAX", g.add("EXPAND_DIMS", x, g.fixed(2)), (2, 1), (2, 1)), [-1, 4, 4])
    x = g.add("EXPAND_DIMS", g.add("SPACE_TO_BATCH_ND", x, [3], [[6, 2]]), g.fixed(-3))
    x = g.add("RESHAPE", g.conv(x, (5, 1, 3, 4), padding=VALID), [-1, 2, 5])
    x = g.add("ADD", g.add("BATCH_TO_SPACE_ND", x, [3], [[0, 2]]), g.weight(5), options="Add")
    return g.bytes(g.add("LOGISTIC", g.dense(g.add("MEAN", x, [1], options="Reducer"), 5, 1)))


@case()
def windows():
    g = Graph([1, 7, 5, 2])
    x = g.conv(g.add("SPACE_TO_BATCH_ND", g.x, [2, 1], [[2, 3], [1, 1]]), (2, 3, 3, 2), padding=VALID)
    x = g.add("BATCH_TO_SPACE_ND", x, [2, 1], [[0, 1], [0, 0]])
    pools = [g.pool(name, x, size, (2, 2)) for name in ("MAX", "AVERAGE") for size in ((2, 2), (3, 4))]
    x = g.add("CONCATENATION", *pools, options="Concatenation", axis=-1)
    for shape, size, padding in ([1, 8, 6, 3], (3, 3, 3, 8), SAME), ([1, 17, 12, 2], (2, 3, 2, 3), VALID):
        x = g.add(
            "TRANSPOSE_CONV",
            shape,
            g.weight(*size),
            x,
            options="TransposeConv",
            padding=padding,
            strideH=2,
            strideW=2,
        )
    x = g.add("RESIZE_BILINEAR", x, [6, 7], options="ResizeBilinear", halfPixelCenters=True)
    x = g.add("RESIZE_NEAREST_NEIGHBOR", x, [4, 9], options="ResizeNearestNeighbor", alignCorners=True)
    return g.bytes(g.add("MIRROR_PAD", x, [[0, 0], [1, 2], [0, 1], [0, 0]], options="MirrorPad", mode=1))


@case()
def formulas():
    g = Graph([1, 4, 6])
    a, b = g.add("SPLIT", g.fixed(-1), g.x, options="Split", numSplits=2, outputs=2)
    scores = g.softmax(g.add("BATCH_MATMUL", a, g.add("ELU", b), options="BatchMatMul", adjY=True))
    x = g.add("BATCH_MATMUL", scores, g.add("PRELU", g.x, g.weight(1, 6)), options="BatchMatMul")
    masks = {"ellipsisMask": 1, "beginMask": 2, "newAxisMask": 4}
    x = g.add("STRIDED_SLICE", x, [0, 0, 0], [0, 0, 0], [1, -2, 1], options="StridedSlice", **masks)
    x = g.add(
        "GATHER",
        g.add("REVERSE_V2", g.add("GELU", x, options="Gelu"), [1]),
        [3, 0, 1],
        options="Gather",
        axis=1,
    )
    x = g.add("L2_NORMALIZATION", g.add("SQUEEZE", x, options="Squeeze", squeezeDims=[3]), options="L2Norm")
    return g.bytes(
        g.add(
            "SUB",
            g.add("HARD_SWISH", x),
            g.add("REDUCE_MAX", x, [1], options="Reducer", keepDims=True),
            options="Sub",
        )
    )


@case("Conv1D Flatten Dense")
def channels_first():
    g = Graph([1, 3, 1, 8])
    x = g.conv(g.add("TRANSPOSE", g.add("RESHAPE", g.x, [1, 3, 1, 8]), [0, 2, 3, 1]), (4, 1, 3, 3))
    return g.bytes(g.dense(g.add("TRANSPOSE", x, [0, 3, 1, 2]), 32, 2))


@case("LSTM Flatten Dense")
def fused_lstm():
    g = Graph([1, 5, 3])
    states = [g.tensor([1, 4], "float32") for _ in range(2)]
    for state in states:
        g.own.tensors[state].isVariable = True
    weights, biases = [g.weight(4, n) for n in (3, 4) for _ in range(4)], [g.weight(4) for _ in range(4)]
    inputs = g.x, *weights, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1
    y = g.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *inputs,
        options="UnidirectionalSequenceLSTM",
        fusedActivationFunction=4,
    )
    return g.bytes(g.dense(y, 20, 2))


def loop(cell, steps=5):
    """As Keras 3 writes a recurrent layer."""
    g, shapes, dtypes = Graph([1, 5, 3]), ([], [5, 1, 3], [1, 4]), ["int32", "float32", "float32"]
    condition, body = (Graph(*shapes, dtypes=dtypes, model=g.model) for _ in range(2))
    condition.own.outputs = [condition.add("LESS", condition.x, condition.fixed(steps), dtype="bool")]
    count, x, h = body.inputs
    h = cell(body, body.add("GATHER", x, count, options="Gather"), h)
    body.own.outputs = [body.add("ADD", count, body.fixed(1), options="Add", dtype="int32"), x, h]
    start = g.fixed(0), g.add("RESHAPE", g.x, [5, 1, 3]), g.fixed(np.zeros((1, 4)))
    *_, h = g.add("WHILE", *start, options="While", condSubgraphIndex=1, bodySubgraphIndex=2, dtype=dtypes)
    return g.bytes(g.dense(h, 4, 2))


def gru_cell(g, x, h, activation="TANH"):
    def combined(name, *inputs):
        return g.add(name.upper(), *inputs, options=name)

    (z, r, n), (hz, hr, hn) = (
        g.add("SPLIT", g.fixed(1), g.dense(*own, 12), options="Split", numSplits=3, outputs=3)
        for own in ((x, 3), (h, 4))
    )
    z, r = (g.add("LOGISTIC", combined("Add", *pair)) for pair in ((z, hz), (r, hr)))
    new = g.add(activation, combined("Add", n, combined("Mul", r, hn)))
    return combined("Add", new, combined("Mul", z, combined("Sub", h, new)))


CASES["gru in a loop"] = lambda: loop(gru_cell), ("GRU Dense",)
CASES["another cell in a loop"] = lambda: loop(lambda *arguments: gru_cell(*arguments, "RELU")), ()


def imported(content, folder, **options):
    (folder / "net.tflite").write_bytes(content)
    return sprat.from_tflite(folder / "net.tflite", **options)


@pytest.mark.parametrize("name", CASES)
def test_litert_agrees(name, tmp_path):
    make, layers = CASES[name]
    model = imported(content := make(), tmp_path)
    x = np.random.default_rng(0).standard_normal((3, *model.input_shape), np.float32)
    wanted = run(content, np.moveaxis(x, -1, 1) if name == "channels_first" else x)
    found = model.predict(x) if model.task == "values" else model.predict_proba(x)
    np.testing.assert_allclose(found, wanted, atol=2e-5, strict=True)
    assert model.task == {"image": "classes", "signal": "binary"}.get(name, "values")
    if layers:
        assert [type(layer).__name__ for layer in model if type(layer) is not nn.Reshape] == layers[0].split()


def test_the_steps_of_a_loop_share_their_weights(tmp_path):
    model = imported(CASES["another cell in a loop"][0](), tmp_path)
    assert [layer.weight.shape for layer in model.children() if isinstance(layer, nn.Dense)] == [
        (3, 12),
        (4, 12),
        (4, 2),
    ]


@pytest.fixture(scope="module")
def int8_file():
    x = np.random.default_rng(0).normal(0, 1.5, (200, 8, 8, 3)).astype(np.float32)
    return (content := int8_classifier()), x, run(content, x, delegates=True)


def assert_nearly_always_equal(found, wanted):
    assert (abs(found - wanted).max(1) < 1.01 / 256).mean() > 0.9


def test_an_int8_file_keeps_its_scales(int8_file, tmp_path):
    content, x, wanted = int8_file
    imported(content, tmp_path).save(tmp_path / "net.safetensors")
    model = sprat.load(tmp_path / "net.safetensors")
    assert_nearly_always_equal(model.predict_proba(x), wanted)
    export = sprat.export_c(model, tmp_path, name="net")
    assert export.form == "int8"
    assert_nearly_always_equal(export.outputs(x), wanted)
    np.testing.assert_array_equal(classify_here(tmp_path, x[:5], flags=())[0], export.outputs(x[:5]))
    checked = sprat.export_c(model, None, name="net", int8=x / 10)
    assert checked.comparison.int8_score > 0.9 and (checked.outputs(x) == export.outputs(x)).all()


def test_an_int8_file_is_float_when_asked_or_trained(int8_file, tmp_path):
    content, x, wanted = int8_file
    model = imported(content, tmp_path)
    asked = sprat.export_c(model, None, name="net", int8=False)
    assert asked.form == "float" and abs(asked.outputs(x) - wanted).max() < 0.05
    assert_nearly_always_equal(model.predict_proba(x), wanted)
    trainer = sprat.Trainer(model, sprat.Adam(0.01), "cross_entropy")
    losses = [trainer.step(x[:8], np.arange(8) % 5) for _ in range(10)]
    assert losses[-1] < losses[0]
    trained = sprat.export_c(model, None, name="net")
    assert trained.form == "float"
    np.testing.assert_allclose(trained.outputs(x), model.predict_proba(x), atol=1e-5)


def test_a_mean_breaks_its_ties_as_litert_does(tmp_path):
    g = Graph([1, 2, 2, 1], grid=(0.013, 5))
    content = g.bytes(g.pool("AVERAGE", g.x, (2, 2), (2, 2), grid=(0.013, 5)))
    x = np.random.default_rng(0).integers(-130, 120, (200, 2, 2, 1)) * np.float32(0.013)
    np.testing.assert_allclose(imported(content, tmp_path).predict(x), run(content, x), atol=1e-5)


def test_a_changed_weight_ends_the_scales(int8_file, tmp_path):
    model = imported(int8_file[0], tmp_path)
    model[1].bias[0] += 1
    assert sprat.export_c(model, None, name="net").form == "float"


def test_what_a_file_leaves_in_float_gets_no_range(tmp_path):
    g = Graph([1, 4], grid=(0.01, 0))
    w = g.fixed(np.full((3, 4), 50, np.int8), (0.01, 0))
    y = g.add("FULLY_CONNECTED", g.x, w, -1, options="FullyConnected", grid=(0.02, 0))
    content, x = g.bytes(g.add("EXP", g.add("DEQUANTIZE", y))), np.ones((1, 4), np.float32)
    export = sprat.export_c(imported(content, tmp_path), None, name="net")
    np.testing.assert_allclose(export.outputs(x), run(content, x), rtol=1e-3)


def test_refusals_name_their_cause(tmp_path):
    g = Graph([1, 4])
    with pytest.raises(ValueError, match="'CUMSUM', 'TOPK_V2', which Sprat lacks"):
        imported(g.bytes(g.add("TOPK_V2", g.add("CUMSUM", g.x))), tmp_path)
    g = Graph([1, -1, 3])
    content = g.bytes(g.add("MEAN", g.x, [1], options="Reducer"))
    with pytest.raises(ValueError, match="give input_shape"):
        imported(content, tmp_path)
    assert imported(content, tmp_path, input_shape=(2, 3)).predict([[[1, 2, 3], [3, 4, 5]]]).tolist() == [
        [2, 3, 4]
    ]
    (tmp_path / "saved_model.pb").touch()
    for path, line in (
        (tmp_path, "from_saved_model"),
        ("a.keras", "from_keras_model"),
        ("a.H5", "from_keras_model"),
    ):
        with pytest.raises(ValueError, match=line):
            sprat.from_tflite(path)


@pytest.fixture(scope="module")
def real(real_data):
    with tarfile.open(real_data / "cifar10/cifar10-jpeg-5000-1000.tar.xz") as archive:
        files = [
            archive.extractfile(each).read() for each in archive if each.isfile() and "test/" in each.name
        ]
    return real_data / "models", [Image.open(io.BytesIO(file)) for file in files]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "white"),
    [("pretrainedResnet", 100, 255), ("pretrainedResnet_quant", 500, 255), ("vww_96_int8", 200, 1)],
)
def test_mlperf_tiny_on_photos(name, count, white, real):
    model = sprat.from_tflite(path := real[0] / f"{name}.tflite")
    photos = [image.resize(model.input_shape[:2]) for image in real[1][:: 1000 // count]]
    x = np.array(photos, np.float32) * np.float32(white / 255)
    wanted, export = run(path.read_bytes(), x, delegates=True), sprat.export_c(model, None, name="net")
    assert model.metadata["pixels"] == [0, white]
    assert export.form == ("float" if name == "pretrainedResnet" else "int8")
    for found in model.predict_proba(x), export.outputs(x):
        assert (found.argmax(1) == wanted.argmax(1)).mean() >= 0.99
        assert export.form == "int8" or abs(found - wanted).max() < 1e-4


@pytest.mark.slow
def test_mlperf_tiny_on_spectra(real):
    random = np.random.default_rng(0)
    cepstra = random.normal([-15] + [0] * 9, [8, 4, 3] + [1.5] * 7, (300, 7, 10)).repeat(7, 1)[..., None]
    for name in "kws_ref_model", "kws_ref_model_float32":
        model = sprat.from_tflite(path := real[0] / f"{name}.tflite")
        wanted = run(path.read_bytes(), cepstra, delegates=True).argmax(1)
        for found in model.predict_proba(cepstra), sprat.export_c(model, None, name="net").outputs(cepstra):
            assert (found.argmax(1) == wanted).mean() >= 0.98  # on noise, classes lie closer than on speech
    levels = np.tile(np.linspace(-10, -45, 128), 5) + random.normal(0, 4, (100, 640))
    model = sprat.from_tflite(path := real[0] / "ad01_int8.tflite")
    for found in model.predict(levels), sprat.export_c(model, None, name="net").outputs(levels):
        assert abs(found - run(path.read_bytes(), levels, delegates=True)).max() < 4 * 0.365  # its step


def test_an_int8_file_with_gates_and_padding_stays_in_integers(tmp_path):
    g = Graph([1, 6, 6, 5], grid=(1 / 40, 3))
    means = g.add("MEAN", g.x, [1, 2], options="Reducer", keepDims=True, grid=(0.004, -7))
    gate = g.add("LOGISTIC", means, grid=(1 / 256, -128))
    y = g.add("MUL", g.x, gate, options="Mul", fusedActivationFunction=1, grid=(0.005, -128))
    y = g.add("SUB", y, g.x, options="Sub", grid=(grid := (0.02, -20)))
    content = g.bytes(g.add("PAD", y, [[0, 0], [1, 0], [0, 2], [1, 1]], grid=grid))
    x = g.random.normal(size=(20, 6, 6, 5))
    (tmp_path / "net.tflite").write_bytes(content)
    export = sprat.export_c(sprat.from_tflite(tmp_path / "net.tflite"), None, name="net")
    assert export.form == "int8" and abs(export.outputs(x) - run(content, x)).max() < 1.1 * grid[0]
