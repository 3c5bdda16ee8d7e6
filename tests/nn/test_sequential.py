import copy
import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from reference import Twin, assert_close, assert_passes_agree, randomise

import sprat
from benchmarks.workloads import autoencoder, ds_cnn, mobilenet, resnet8
from sprat import data, nn
from sprat.nn.summary import count_parameters

X = np.random.default_rng(0).standard_normal((300, 4), np.float32)


def mlp(*last, seed=0):
    return nn.Sequential(nn.Dense(4, 16), nn.ReLU(), nn.Dense(16, 3), *last, seed=seed)


def test_weights_follow_from_seed_and_position():
    added = nn.Sequential().add(nn.Dense(4, 16)).add(nn.ReLU()).add(nn.Dense(16, 3))
    assert np.array_equal(added[2].weight, mlp()[-1].weight)
    assert not np.array_equal(mlp(seed=1)[0].weight, mlp()[0].weight)
    twins = nn.Sequential(nn.Dense(4, 4), nn.Dense(4, 4))
    assert not np.array_equal(twins[0].weight, twins[1].weight)
    assert len(added) == added.num_layers == 3


def test_weights_start_as_glorot_and_he():
    dense, conv = nn.Sequential(nn.Dense(300, 100), nn.Conv2D(20, 50, 3))
    assert dense.weight.std() == pytest.approx((2 / 400) ** 0.5, rel=0.03)
    assert conv.weight.std() == pytest.approx((2 / 180) ** 0.5, rel=0.03)
    assert not dense.bias.any()


def test_weights_set_before_adding_are_kept_and_those_only_read_are_not():
    written, read = nn.Dense(4, 16), nn.Dense(4, 16)
    written.weight, live = np.ones((4, 16)), read.weight
    assert (nn.Sequential(written)[0].weight == 1).all()
    nn.Sequential(read)
    assert np.array_equal(live, mlp()[0].weight)


def test_a_layer_belongs_to_one_model():
    layer = mlp()[0]
    with pytest.raises(ValueError, match="already belongs"):
        nn.Sequential(layer)
    assert np.array_equal(nn.Sequential(copy.deepcopy(layer))[0].weight, layer.weight)
    with pytest.raises(TypeError, match=r"ReLU\(\)"):
        nn.Sequential(nn.ReLU)


def test_parameters_are_live_and_gradients_do_not_accumulate():
    model = mlp()
    (weight, gradient), *_, (bias, _) = model.collect_params()
    before = model.forward(X, training=True)
    model.backward(before)
    first = gradient.copy()
    model.backward(before)
    assert first.any() and np.array_equal(gradient, first)
    weight[...], bias[...] = 0, 5
    assert (model.forward(X) == 5).all() and not (before == 5).any()


def test_backward_is_for_the_last_forward_whatever_came_between():
    model, x = mlp(), X[:5].copy()
    dy = model.forward(x)
    wanted = model.backward(dy)
    for training in True, False:
        x[...] = X[:5]
        model.forward(x, training)
        x[...] = 0
        model.predict(X)
        assert_close(model.backward(dy), wanted)
    with pytest.raises(ValueError, match=r"\(5, 3\)"):
        model.backward(dy[:4])
    with pytest.raises(ValueError, match="needs a forward"):
        mlp().backward(dy)


def test_backward_refuses_a_forward_pass_with_older_weights():
    model = mlp()
    dy = model.forward(X[:5])
    sprat.Trainer(model, sprat.SGD(1.0)).step(X[:5], np.zeros(5, int))
    with pytest.raises(ValueError, match="no training step in between"):
        model.backward(dy)


def test_a_batch_too_large_to_keep_is_run_again_for_backward():
    rng = np.random.default_rng(0)
    model = randomise(nn.Sequential(nn.Dense(5, 9), nn.BatchNorm(9), nn.Tanh(), nn.Dense(9, 2)), rng)
    assert_passes_agree(model, rng.standard_normal((700, 5), np.float32), rng, training=False)


def test_passes_outside_training_leave_the_dropout_masks_alone():
    x, (plain, interrupted) = np.ones((4, 50)), (nn.Sequential(nn.Dropout(0.5)) for _ in range(2))
    interrupted.forward(x)
    assert np.array_equal(plain.forward(x, training=True), interrupted.forward(x, training=True))


def test_changes_to_a_model_reach_its_programs():
    model = nn.Sequential(nn.LeakyReLU(0.5))
    assert model.forward([[-2.0]]) == -1
    model[0].slope = 0.25
    assert model.forward([[-2.0]]) == -0.5
    assert model.add(nn.ReLU()).forward([[-2.0]]) == 0


@pytest.mark.parametrize("count", [0, 1, 3, 17, 300])
def test_softmax_is_applied_once(count):
    wanted = Twin(mlp())(X[:count]).softmax(-1).detach().numpy()
    for model in mlp(), mlp(nn.Softmax()), mlp(nn.Sequential(nn.Softmax())):
        np.testing.assert_allclose(model.predict_proba(X[:count]), wanted, atol=1e-6)
        assert np.array_equal(model.predict(X[:count]), wanted.argmax(-1))


def test_accuracy_takes_arrays_and_any_data_set():
    model = mlp()
    labels = model.predict(X)
    labels[:75] = (labels[:75] + 1) % 3
    dataset = data.TensorDataset(X, labels)
    for form in (
        dataset,
        list(zip(X, labels, strict=True)),
        data.DataLoader(dataset, 64),
        (X, labels[:, None]),
    ):
        assert model.accuracy(form) == 0.75
    assert model.accuracy(X, np.eye(3)[labels]) == 0.75
    assert model.accuracy(data.Subset(dataset, range(50, 100))) == 0.5


def test_predict_takes_data_sets_without_labels():
    model, unlabelled = mlp(), data.TensorDataset(X)
    for form in unlabelled, data.DataLoader(unlabelled, 64), data.Subset(list(X), range(300)):
        assert np.array_equal(model.predict(form), model.predict(X))


def test_labels_do_not_hide_weights_that_are_nan():
    model = mlp()
    model[0].weight[0, 0] = np.nan
    with pytest.raises(ValueError, match="output is not finite"):
        model.predict(X)


def test_classes_are_matched_by_name():
    model = mlp()
    model.classes = ["a", "b", "c"]
    labels = model.predict(X)
    assert model.accuracy(data.TensorDataset(X, 2 - labels, classes=["c", "b", "a"])) == 1
    with pytest.raises(ValueError, match="'d'"):
        model.accuracy(data.TensorDataset(X, labels, classes=["a", "b", "d"]))


def unaligned(x):
    records = np.zeros(len(x), [("flag", "u1"), ("x", "f4", 4)])
    records["x"] = x
    return records["x"]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype({0: "Int64", 1: object}),
        lambda x: torch.tensor(x, requires_grad=True),
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        *[lambda x, dtype=dtype: x.astype(dtype) for dtype in (">f4", "f2", "f8", "u1", "i2", "i8")],
    ],
)
def test_any_form_of_an_array_gives_the_same_output(convert):
    model, x = mlp(), np.abs(X[:50] * 20).round()
    assert_close(model.forward(convert(x)), model.forward(x))


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        (
            lambda: [nn.ReLU(), nn.Dense(896, 32)],
            (2, 928),
            r"Layer 1 \(Dense\) takes 896 .* Use Dense\(928, 32\)",
        ),
        (lambda: [nn.Dense(784, 3)], (2, 28, 28), "Flatten"),
        (lambda: [nn.Conv2D(3, 8, 3)], (2, 3, 32, 32), "Channels come last"),
        (lambda: [nn.Conv1D(3, 8, 9)], (2, 5, 3), "kernel of 9"),
        (lambda: [nn.Conv1D(3, 8, 3), nn.MaxPool2D(2)], (2, 5, 3), "height, width"),
        (lambda: [nn.Residual(nn.Dense(4, 5))], (2, 4), "cannot add"),
        (lambda: [nn.Dense(4, 3)], (4,), r"x\[None\]"),
        (lambda: [nn.Flatten()], (4, 0), "from 1 to"),
    ],
)
def test_wrong_shapes_are_diagnosed(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        nn.Sequential(*layers()).predict(np.zeros(shape))


def test_flatten_does_not_hide_swapped_axes():
    model = nn.Sequential(nn.Flatten(), nn.Dense(12, 2), input_shape=(4, 3))
    assert model.predict(np.zeros((1, 12))).shape == (1,)
    with pytest.raises(ValueError, match="channels last"):
        model.predict(np.zeros((1, 3, 4)))


def test_bad_values_are_named():
    x = X.copy()
    x[270, 2] = np.nan
    with pytest.raises(ValueError, match=r"Sample 270 has NaN at \[2\]"):
        mlp().predict(x)
    with pytest.raises(TypeError, match="real numbers"):
        mlp().predict([["a"] * 4])


def test_predicting_many_samples_takes_little_memory():
    model, x = nn.MLP([4, 512, 2]), np.broadcast_to(X[0], (100_000, 4))
    model.predict(x)  # compiling takes memory too
    tracemalloc.start()
    model.predict(x)
    assert tracemalloc.get_traced_memory()[1] < 2 * 8 * len(x)
    tracemalloc.stop()


def test_eight_threads_share_a_model():
    model = nn.MLP([4, 256, 256, 3])
    batches = [X[k : k + 64] for k in range(200)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.predict_proba, batches))
    assert np.array_equal(found, [model.predict_proba(batch) for batch in batches])


def test_a_model_holds_on_to_neither_its_input_nor_itself():
    model, x = mlp(), X.copy()
    model.predict(x)
    references = weakref.ref(x), weakref.ref(model)
    del x
    assert references[0]() is None
    del model
    gc.collect()
    assert references[1]() is None


def test_summary(capsys):
    nn.CNN1D((128, 6), 6).summary()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1] == ["0", "Conv1D", "(124,", "16)", "496", "1,984"]
    assert lines[-1] == ["Total", "33,014", "132,056"]


@pytest.mark.parametrize(
    ("build", "shape", "outputs", "parameters"),
    [
        (ds_cnn, (49, 10, 1), 12, 23_180),
        (resnet8, (32, 32, 3), 10, 77_946),
        (mobilenet, (96, 96, 3), 2, 213_586),
        (autoencoder, (640,), 640, 267_928),
        (lambda shape, classes: nn.ViT(shape, classes, patch_size=4, depth=1), (8, 8), 3, 35_139),
    ],
)
def test_standard_models_agree_with_pytorch(build, shape, outputs, parameters):
    model, x = build(shape, outputs), np.random.default_rng(0).standard_normal((1, *shape), np.float32)
    assert count_parameters(model)[0] == parameters
    assert_close(model.forward(x), Twin(model)(x, training=False))


def test_evaluating_does_not_hold_on_to_the_labels():
    trainer, labels = sprat.Trainer(mlp(), sprat.SGD()), np.zeros(len(X), np.int64)
    trainer.evaluate((X, labels))
    held = weakref.ref(labels)
    del labels
    assert held() is None


@pytest.mark.parametrize(
    "classes", [np.array(["a", "b", "c"]), pd.Index([4, 5, 6]), [(1, 2), (2, 3), (3, 4)]]
)
def test_classes_may_be_any_sequence_of_names(classes, tmp_path):
    model, y = nn.MLP([4, 3]), np.arange(300) % 3
    model.classes = classes
    sprat.Trainer(model, sprat.Adam()).fit((X, y), 1, progress=False)
    model.save(tmp_path / "model")
    scores = sprat.Trainer(sprat.load(tmp_path / "model"), sprat.Adam()).evaluate((X, y))
    assert list(scores.per_class) == list(classes)


@pytest.mark.parametrize("classes", [[["a"], ["b"]], np.array([["a"], ["b"]]), {"a", "b"}, {0: "a", 1: "b"}])
def test_nested_or_unordered_classes_are_refused(classes):
    with pytest.raises(TypeError, match="flat list of names"):
        nn.MLP([4, 2]).classes = classes
    with pytest.raises(TypeError, match="flat list of names"):
        data.TensorDataset(X, np.arange(300) % 2, classes=classes)


def test_a_count_is_no_classes():
    with pytest.raises(AttributeError, match="own use for `classes`"):
        nn.MLP([4, 2]).classes = 2


def test_habits_from_pytorch_get_a_remedy():
    model, y = nn.MLP([4, 3]), np.arange(300) % 3
    trainer = sprat.Trainer(model, sprat.Adam())
    for mistake, remedy in [
        (lambda: model.forward(X, X), "are a tuple"),
        (lambda: model.load_state_dict(model), r"model\.state_dict\(\)"),
        (lambda: trainer.fit(torch.utils.data.DataLoader(data.TensorDataset(X, y)), 1), r"its \.dataset"),
        (lambda: trainer.fit((X, y), 1, callback=[print]), "one function"),
        (lambda: sprat.Trainer(model, sprat.Adam(), ["mse", "mse"]), "must be a function or one of"),
    ]:
        with pytest.raises((TypeError, ValueError), match=remedy):
            mistake()
    assert trainer.steps == 0
