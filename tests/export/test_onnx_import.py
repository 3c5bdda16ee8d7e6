import numpy as np
import onnx
import onnxruntime
import pytest
from export.models import BUILDERS, answers, build

import sprat
from sprat import nn


def onnx_file(signature, text, opset=17, **shapes):
    """In ONNX's own syntax. `shapes` are those of random weights, or else arrays."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}, "ai.onnx.ml" : 1]> net {signature} {{ {text} }}'
    )
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        array = random.normal(0, 0.4, shape) if isinstance(shape, tuple) else np.asarray(shape)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model.SerializeToString()


def imported(content, folder, **options):
    (folder / "net.onnx").write_bytes(content)
    return sprat.from_onnx(folder / "net.onnx", **options)


def run(content, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(content, options)
    return session.run(None, {session.get_inputs()[0].name: x})[-1]


def first(x):
    return np.moveaxis(x, -1, 1)


def last(x):
    return np.moveaxis(x, 1, -1)


NORM = {"g": (4,), "s": (4,), "m": (4,), "v": [0.5, 1.0, 2.0, 3.0]}
RECURRENT = """t = Transpose<perm=[1,0,2]>(x)  every, state = {}<hidden_size=4, direction="{}"{}>(t, w, u, b)
    a = Transpose<perm=[2,0,1,3]>(every)  c = Transpose<perm=[1,0,2]>(state)  d = Flatten(a)  e = Flatten(c)
    y = Concat<axis=1>(d, e)"""
CASES = {  # the file, how its input and output differ from the model's, and the layers that it must become
    "image": (
        onnx_file(
            "(float[N,3,9,8] x) => (float[N,2] y)",
            """a = Sub(x, mean)  b = Div(a, std)  p = Pad(b, pads)  c = Conv<strides=[2,2]>(p, w)
            d = BatchNormalization(c, g, s, m, v)  e = Clip(d, low, high)
            f = Conv<group=4, auto_pad="SAME_LOWER">(e, u)  h = Add(f, bias)  i = Add(h, e)
            j = AveragePool<kernel_shape=[2,2], strides=[2,2]>(i)
            shape = Shape(j)  n = Gather(shape, zero)  n1 = Unsqueeze<axes=[0]>(n)
            flat = Concat<axis=0>(n1, rest)
            k = Reshape(j, flat)  l = Gemm<transB=1, alpha=0.5>(k, dense, shift)  y = Softmax(l)""",
            11,
            **NORM
            | {"mean": (1, 3, 1, 1), "std": [[[2.0]], [[3.0]], [[4.0]]], "pads": [0, 0, 1, 0, 0, 0, 0, 2]},
            **{"w": (4, 3, 3, 3), "low": 0.0, "high": 6.0, "u": (4, 1, 2, 2), "bias": (4, 1, 1), "zero": 0},
            **{"rest": [-1], "dense": (2, 16), "shift": (2,)},
        ),
        (first, None),
        "Standardize Conv2D BatchNorm ReLU6 Residual AvgPool2D Flatten Dense Softmax",
    ),
    "from keras": (
        onnx_file(
            "(float[N,9,3] x) => (float[N,5,4] y)",
            """a = Unsqueeze(x, one)  b = Transpose<perm=[0,3,1,2]>(a)
            c = Conv<strides=[1,2], pads=[0,1,0,2]>(b, w)  d = Squeeze(c, two)  e = Add(d, bias)  f = Relu(e)
            y = Transpose<perm=[0,2,1]>(f)""",
            **{"one": [1], "two": [2], "w": (4, 3, 1, 4), "bias": (1, 4, 1)},
        ),
        (None, None),
        "Conv1D ReLU",
    ),
    "a fixed batch": (
        onnx_file(
            "(float[3,1,6] x) => (float[3,2] y)",
            "a = Conv(x, w)  b = Reshape(a, flat)  c = MatMul(b, u)  y = Add(bias, c)",
            **{"w": (3, 1, 3), "flat": [3, -1], "u": (12, 2), "bias": (2,)},
        ),
        (first, None),
        "Conv1D Flatten Dense",
    ),
    "windows": (
        onnx_file(
            "(float[N,2,7,6] x) => (float[N,?,?,?] y)",
            """a = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,0], ceil_mode=1>(x)
            b = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,0], ceil_mode=1>(x)
            c = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,0], ceil_mode=1,
                count_include_pad=1>(x)
            d = Concat<axis=1>(a, b, c)
            e = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,0]>(d, w)
            f = ConvTranspose<strides=[2,1], auto_pad="SAME_UPPER">(e, u)  h = InstanceNormalization(f, g, s)
            i = Resize<mode="linear">(h, , scales)  j = Resize(i, , twice)
            y = Pad<mode="reflect">(j, pads)""",
            21,
            **{"w": (6, 3, 3, 3), "u": (3, 4, 3, 2), "g": (4,), "s": (4,), "pads": [0, 0, 1, -1, 0, 0, 2, 1]},
            **{"scales": [1, 1, 0.25, 1.4], "twice": [1.0, 1.0, 2.0, 1.0]},
        ),
        (first, last),
        "",
    ),
    "formulas": (
        onnx_file(
            "(float[N,4,6] x) => (float[N,?] y)",
            """n = LayerNormalization(x, g, s)  a, b = Split<axis=2, num_outputs=2>(n)
            c = Einsum<equation="bij,bkj->bik">(a, b)  d = LogSoftmax<axis=1>(c)  e = MatMul(d, x)
            f = Gelu(e)  h = PRelu(f, g)  i = Slice(h, start, stop, axis, step)
            j = ReduceL2<keepdims=0>(i, axis)
            k = Selu(j)  l = HardSigmoid(j)  mask = Greater(k, l)  y = Where(mask, k, s)""",
            20,
            **{"g": (6,), "s": (6,), "start": [-1], "stop": [-99], "axis": [1], "step": [-2]},
        ),
        (None, None),
        "",
    ),
    **{
        f"{cell}, {direction}": (
            onnx_file(
                "(float[N,5,3] x) => (float[N,?] y)",
                RECURRENT.format(cell, direction, ", linear_before_reset=1" * (cell == "GRU")),
                **{"w": (count, width, 3), "u": (count, width, 4), "b": (count, 2 * width)},
            ),
            (None, None),
            "",
        )
        for cell, width, direction, count in [("GRU", 12, "reverse", 1), ("LSTM", 16, "bidirectional", 2)]
    },
    "a loop": (
        onnx_file(
            "(float[N,4] x) => (float[N,4] y)",
            """y = Loop<body = step (int64 k, bool on, float[N,4] h) => (bool still, float[N,4] next) {
            still = Identity(on)  a = MatMul(h, w)  b = Add(a, x)  next = Tanh(b) }>(count, yes, x)""",
            **{"count": 3, "yes": True, "w": (4, 4)},
        ),
        (None, None),
        "",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_agrees(name, tmp_path):
    content, (before, after), layers = CASES[name]
    model = imported(content, tmp_path)
    x = np.random.default_rng(0).standard_normal((3, *model.input_shape), np.float32)
    wanted = run(content, before(x) if before else x)
    found = model.predict_proba(x) if name == "image" else model.predict(x)
    np.testing.assert_allclose(found, after(wanted) if after else wanted, atol=2e-5, strict=True)
    if layers:
        assert [type(layer).__name__ for layer in model] == layers.split()


def test_an_imported_model_trains_saves_and_has_an_integer_form(tmp_path):
    model = imported(CASES["image"][0], tmp_path)
    x, labels = np.random.default_rng(0).standard_normal((8, 9, 8, 3), np.float32), np.arange(8) % 2
    trainer = sprat.Trainer(model, sprat.Adam(0.02), "cross_entropy")
    losses = [trainer.step(x, labels) for _ in range(40)]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "net.safetensors")
    assert sprat.export_c(sprat.load(tmp_path / "net.safetensors"), None, name="net", int8=x).form == "int8"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (k > 0)) for k, name in enumerate(BUILDERS)]
)
def test_sprat_takes_its_own_files_back(name, tmp_path):
    model, x = build(name, 5)
    model.metadata["note"] = "kept"
    sprat.export_onnx(model, tmp_path / "net.onnx")
    again = sprat.from_onnx(tmp_path / "net.onnx")
    assert (again.task, again.metadata, again.input_shape) == (model.task, model.metadata, model.input_shape)
    assert model.classes is None or again.classes == model.classes
    np.testing.assert_allclose(answers(again, x), answers(model, x), atol=1e-4, rtol=0, strict=True)


def test_limits_come_back_as_a_layer(tmp_path):
    model = nn.Sequential(
        nn.Standardize([5, 7], [2, 3], low=[0, 1], high=[9, 8]), nn.Dense(2, 2), input_shape=(2,)
    )
    sprat.export_onnx(model, tmp_path / "net.onnx")
    scaling = sprat.from_onnx(tmp_path / "net.onnx")[0]
    np.testing.assert_allclose(list(scaling.settings().values()), [[5, 7], [2, 3], [0, 1], [9, 8]], rtol=1e-6)


def test_a_classifier_of_scikit_learn(tmp_path):
    content = onnx_file(
        "(float[N,3] x) => (int64[N] output_label, seq(map(int64, float)) output_probability)",
        """a = ai.onnx.ml.Scaler<offset=[1.0,2.0,3.0], scale=[0.5,0.25,2.0]>(x)
        b = MatMul(a, w)  z = Add(b, bias)
        p = Sigmoid(z)  q = Sub(one, p)  both = Concat<axis=1>(q, p)  best = ArgMax<axis=1>(both)
        output_probability = ai.onnx.ml.ZipMap<classlabels_int64s=[3,7]>(both)
        name = ai.onnx.ml.ArrayFeatureExtractor(classes, best)  output_label = Reshape(name, flat)""",
        **{"w": (3, 1), "bias": (1, 1), "one": 1.0, "classes": [3, 7], "flat": [-1]},
    )
    model, x = imported(content, tmp_path), np.eye(3, dtype=np.float32)
    assert model.classes == [3, 7]
    np.testing.assert_allclose(
        model.predict_proba(x), [list(row.values()) for row in run(content, x)], atol=1e-6
    )


QDQ = onnx_file(
    "(float[N,2,6] x) => (float[N,3,4] y)",
    """a = QuantizeLinear(x, step, zero)  b = DequantizeLinear(a, step, zero)
    integers = QuantizeLinear<axis=0>(w, steps, zeros)
    weight = DequantizeLinear<axis=0>(integers, steps, zeros)
    c = Conv(b, weight)  d = Relu(c)  e = QuantizeLinear(d, step)  y = DequantizeLinear(e, step)""",
    **{
        "step": 0.0101,
        "zero": np.int8(-20),
        "w": np.random.default_rng(0).normal(0, 2, (3, 2, 3)).clip(-0.45),  # each reaches 127 steps
        "steps": [0.004, 0.0071, 0.01],
        "zeros": np.zeros(3, np.int8),
    },
)


def test_a_file_in_qdq_form_keeps_its_scales(tmp_path):
    model, x = imported(QDQ, tmp_path), np.random.default_rng(0).normal(0, 2, (20, 6, 2)).astype(np.float32)
    export, wanted = sprat.export_c(model, None, name="net"), last(run(QDQ, first(x)))
    assert export.form == "int8"
    for found in model.predict(x), export.outputs(x):
        assert np.isclose(found, wanted, atol=1e-3).mean() > 0.98


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b = Cast<to=1>(a)  y = Mul(b, step)", "integers of a QuantizeLinear to Cast"),
        ("y = DequantizeLinear(a, other)", "no QuantizeLinear with the same scale"),
        ("b = DequantizeLinear(a, step)  c = DequantizeLinear(w, nan)  y = Add(b, c)", "not finite"),
    ],
)
def test_integers_are_never_taken_for_the_values_that_they_stand_for(text, message, tmp_path):
    arrays = {"step": 0.1, "other": 0.2, "nan": np.nan, "w": np.int8(1)}
    content = onnx_file("(float[1,3] x) => (float[1,3] y)", f"a = QuantizeLinear(x, step)  {text}", **arrays)
    with pytest.raises(ValueError, match=message):
        imported(content, tmp_path)


def test_open_lengths_and_the_order_of_axes_can_be_given(tmp_path):
    content = onnx_file("(float[N,2,T] x) => (float[N,3,T] y)", "y = Conv(x, w)", w=(3, 2, 1))
    with pytest.raises(ValueError, match="give input_shape"):
        imported(content, tmp_path)
    x = np.random.default_rng(0).standard_normal((1, 5, 2), np.float32)
    np.testing.assert_allclose(
        imported(content, tmp_path, input_shape=(5, 2))(x), last(run(content, first(x))), atol=1e-6
    )
    as_it_is = imported(content, tmp_path, input_shape=(2, 5), channels_first=False)
    np.testing.assert_allclose(as_it_is(first(x)), run(content, first(x)), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = Det(x)  y = com.example.Magic(a)", "'Det', 'com.example.Magic', which Sprat lacks"),
        ("y = Reshape(x, x)", "Reshape.* computes a setting from the input"),
        ("y = GRU<hidden_size=1>(x, w, w)", "linear_before_reset"),
        ("y = MaxPool<kernel_shape=[2], dilations=[2]>(x)", "MaxPool has a dilation"),
    ],
)
def test_refusals_name_the_operator(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        imported(onnx_file("(float[1,1,3] x) => (float[1] y)", text, w=(1, 3, 1)), tmp_path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "exporter", [{"dynamo": False, "opset_version": 13}, {"dynamo": True, "external_data": False}]
)
def test_pytorch_with_branches(exporter, tmp_path):
    import torch
    from torch import nn as t

    class Net(t.Module):
        def __init__(self):
            super().__init__()
            self.stem = t.Sequential(t.Conv2d(3, 8, 3, 2, 1), t.BatchNorm2d(8), t.ReLU6())
            self.left, self.right, self.gate = (
                t.Conv2d(8, 8, 3, padding=1, groups=8),
                t.Conv2d(8, 4, 1),
                t.Linear(8, 8),
            )
            self.gru, self.head = t.GRU(12, 5, 2, batch_first=True), t.Linear(12 * 9 + 5, 4)

        def forward(self, x):
            x = self.stem(x)
            x = (x + self.left(x)).relu() * self.gate(x.mean((2, 3))).sigmoid()[:, :, None, None]
            x = torch.cat([torch.max_pool2d(x, 3, 2, 1), t.functional.avg_pool2d(self.right(x), 2)], 1)
            state = self.gru(x.flatten(2).transpose(1, 2))[1][-1]
            return self.head(torch.cat([x.view(x.size(0), -1), state], 1))

    torch.manual_seed(0)
    module, x = Net().eval(), torch.randn(3, 3, 12, 12)
    for batch in 1, 3:
        torch.onnx.export(module, (x[:batch],), tmp_path / "net.onnx", verbose=False, **exporter)
        found = sprat.from_onnx(tmp_path / "net.onnx").predict(last(x.numpy()))
        np.testing.assert_allclose(found, module(x).detach().numpy(), atol=1e-5)


def test_a_fixed_batch_that_the_output_does_not_show_gets_its_remedy(tmp_path):
    content = onnx_file("(float[4,1,5] x) => (float[A,B,C] y)", "y = Conv(x, w)", w=[[[1.0, 2.0]]])
    with pytest.raises(ValueError, match="first 4 are a batch, export it with a batch of 1"):
        imported(content, tmp_path)
