import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sprat
from sprat import data, nn

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 200)
X = (RNG.standard_normal((200, 4)) + 4 * np.eye(3, 4)[Y]).astype(np.float32)


def trainer(*last, lr=0.01, outputs=3, **options):
    model = nn.Sequential(nn.Dense(4, 16), nn.ReLU(), nn.Dense(16, outputs), *last)
    return sprat.Trainer(model, sprat.Adam(lr), **options)


def weights(trained):
    return np.concatenate([weight.ravel() for weight, _ in trained.model.collect_params()])


def fitted(source, *args, trained=None, **options):
    trained = trained or trainer()
    trained.fit(source, *args, progress=False, **options)
    return weights(trained)


def test_fit_learns_and_describes_the_data(capsys):
    trained, dataset = trainer(), data.TensorDataset(X, Y, classes=["a", "b", "c"])
    history = trained.fit(dataset, 10, val=dataset)
    assert len(history.loss) == len(history["val_loss"]) == 10 and history.val_accuracy[-1] > 0.97
    assert (trained.model.task, trained.model.input_shape, trained.model.classes) == (
        "classes",
        (4,),
        ["a", "b", "c"],
    )
    shown = capsys.readouterr()
    assert not shown.out and "epoch 10/10" in shown.err


def test_a_final_softmax_is_folded_into_the_loss():
    """Applied twice, it would keep the loss of three classes above 0.55."""
    assert trainer(nn.Softmax()).fit((X, Y), 10, progress=False).loss[-1] < 0.1
    assert np.array_equal(fitted((X, Y), 2, trained=trainer(nn.Softmax())), fitted((X, Y), 2))


class Wrapped(nn.Sequential):
    def forward(self, x, training=False):
        return super().forward(x, training)


def test_so_is_one_that_cannot_be_taken_off():
    frozen = nn.Sequential(nn.Softmax())
    frozen.trainable = False
    for last in [frozen], [nn.Softmax(), nn.Flatten()], [Wrapped(nn.Softmax())]:
        trained = trainer(*last)
        np.testing.assert_allclose(fitted((X, Y), 2, trained=trained), fitted((X, Y), 2), atol=1e-4)
        np.testing.assert_allclose(trained.model.predict_proba(X), trained.model.forward(X), atol=1e-6)


def test_a_refused_fit_leaves_the_models_task_and_a_wrapper_takes_it_over():
    trained = trainer(outputs=1, loss="binary_cross_entropy")
    fitted((X, Y == 0), 3, trained=trained)
    with pytest.raises(ValueError, match="NaN"):
        sprat.Trainer(trained.model, sprat.Adam(), "mse").fit((X * np.nan, Y), 1, progress=False)
    assert nn.Sequential(nn.Standardize(0, 1), trained.model).accuracy(X, Y == 0) > 0.9


def test_another_optimizer_starts_without_state():
    trained = sprat.Trainer(nn.MLP([4, 3]), sprat.SGD(0.01, 0.9))
    before = fitted((X, Y), 1, trained=trained)
    trained.optimizer = sprat.Adam(0.001)
    trained.step(X, Y)
    np.testing.assert_allclose(np.abs(weights(trained) - before), 0.001, rtol=1e-3)


def test_threads_may_share_a_trainer():
    trained = sprat.Trainer(nn.MLP([4, 256, 256, 3]), sprat.Adam())
    parts = [(X[:count], Y[:count]) for count in range(120, 128)] * 10
    with ThreadPoolExecutor(4) as pool:
        assert [r.loss for r in pool.map(trained.evaluate, parts)] == [
            trained.evaluate(part).loss for part in parts
        ]


def test_unpickled_arrays_are_the_trainers_own():
    trained, buffers = trainer(), []
    fitted((X, Y), 1, trained=trained)
    pickled = pickle.dumps(trained, 5, buffer_callback=buffers.append)
    frozen = [bytes(buffer) for buffer in buffers]
    fitted((X, Y), 1, trained=pickle.loads(pickled, buffers=frozen))
    assert frozen == [bytes(buffer) for buffer in buffers]


def test_binary_and_regression_tasks():
    binary = trainer(nn.Sigmoid(), outputs=1, loss="binary_cross_entropy")
    assert binary.fit((X, Y == 0), 10, progress=False).loss[-1] < 0.1
    model = binary.model
    np.testing.assert_allclose(model.predict_proba(X), model.forward(X), atol=1e-6)
    assert np.array_equal(model.predict(X), model.forward(X)[:, 0] > 0.5)
    assert model.accuracy(X, Y == 0) == binary.evaluate((X, Y == 0)).accuracy > 0.97

    regression, targets = trainer(outputs=2, loss="mse"), X[:, :2] - X[:, 2:]
    regression.fit((X, targets), 20, progress=False)
    errors = ((regression.model.predict(X) - targets) ** 2).mean(0)
    assert regression.evaluate((X, targets)).r2 == pytest.approx(np.mean(1 - errors / targets.var(0)))
    assert errors.max() < 0.2
    with pytest.raises(ValueError, match="regression"):
        regression.model.predict_proba(X)


def test_state_and_order_carry_on_across_calls_and_copies():
    wanted, first = fitted((X, Y), 3), trainer()
    fitted((X, Y), 1, trained=first)
    for later in copy.deepcopy(first), pickle.loads(pickle.dumps(first)), first:
        assert np.array_equal(fitted((X, Y), 2, trained=later), wanted)
    assert not np.array_equal(fitted((X, Y), 3, trained=trainer(seed=1)), wanted)


def test_every_kind_of_source_gives_the_same_bits():
    padded = data.TensorDataset(np.concatenate([X, X]), np.concatenate([Y, Y]))
    wanted, pairs = fitted((X, Y), 2), list(zip(X, Y, strict=True))
    for source in (
        pairs,
        (X.tolist(), Y.tolist()),
        (X.astype(">f4"), Y[:, None] * 1.0),
        data.Subset(padded, range(200, 400)),
    ):
        assert np.array_equal(fitted(source, 2), wanted)
    for dataset in pairs, data.TensorDataset(X, Y):
        assert np.array_equal(fitted(data.DataLoader(dataset, 32, shuffle=True), 2), wanted)


@pytest.mark.parametrize("batch", [7, 32])
def test_compiled_transforms_are_those_of_the_loader(batch):
    def loader(*more):
        return data.DataLoader(
            data.TensorDataset(X[:, None], Y), batch, True, transform=[data.Jitter(0.5), *more]
        )

    assert loader().native and not loader(np.copy).native
    found = [fitted(source, 2, trained=trainer(nn.Flatten())) for source in (loader(), loader(np.copy))]
    assert np.array_equal(*found)


def test_firmware_data_is_taken_in_the_firmwares_order():
    dataset, stepped = data.FirmwareDataset(X[:64], Y[:64]), trainer()
    found = fitted(dataset, 2)
    for epoch in 1, 2:
        dataset.shuffle(epoch)
        for _ in range(2):
            stepped.step(*dataset.next_batch(32))
    assert np.array_equal(found, weights(stepped))


def test_a_trained_model_keeps_its_class_numbers():
    trained = trainer()
    trained.fit(data.TensorDataset(X, Y, classes=["a", "b", "c"]), 5, progress=False)
    trained.fit(data.TensorDataset(X[Y > 0], Y[Y > 0] - 1, classes=["b", "c"]), 5, progress=False)
    assert trained.model.classes == ["a", "b", "c"] and trained.model.accuracy(X[Y > 0], Y[Y > 0]) > 0.95


def test_cosine_warms_up_and_spans_each_fit():
    np.testing.assert_allclose(
        sprat.Cosine(2, 0.25, 1, steps=8)(np.arange(10))[[0, 1, 2, 5, 8, 9]], [1, 2, 2, 1.5, 1, 1]
    )
    spanning, by_hand = (
        trainer(lr=sprat.Cosine(0.01)),
        trainer(lr=lambda step: 0.005 * (1 + np.cos(np.pi * (step % 14) / 14))),
    )
    for _ in range(2):
        np.testing.assert_allclose(
            fitted((X, Y), 2, trained=spanning), fitted((X, Y), 2, trained=by_hand), atol=1e-6
        )
    with pytest.raises(ValueError, match="steps="):
        spanning.step(X, Y)


def test_a_schedule_reaches_every_step_of_a_long_epoch():
    model = nn.Sequential(nn.Dense(1, 1))
    trained = sprat.Trainer(model, sprat.SGD(lambda step: 1.0 * (step in (4095, 4096, 9000))), "mae")
    trained.fit((np.zeros((10_000, 1)), np.full(10_000, 99.0)), 1, 1, progress=False)
    assert model[0].bias == 3 and trained.steps == 10_000


def test_early_stopping_restores_the_best_epoch():
    trained, val = trainer(nn.BatchNorm(3), lr=0.03), (X, np.where(np.arange(200) % 3, Y, (Y + 1) % 3))
    history = trained.fit((X, Y), 100, val=val, patience=3, progress=False)
    assert len(history.loss) == history.best_epoch + 4 < 100
    assert trained.evaluate(val).loss == min(history.val_loss)


def test_a_callback_sees_each_epoch_and_may_stop():
    seen = []
    trainer().fit(
        (X, Y), 9, progress=False, callback=lambda history: seen.append(len(history.loss)) or len(seen) == 3
    )
    assert seen == [1, 2, 3]


def test_frozen_layers_stay_as_they_are():
    model = nn.Sequential(nn.Residual(nn.Dense(4, 4), nn.BatchNorm(4)), nn.Dense(4, 3))
    model[0].trainable = False
    features, head = model[0].forward(X), model[1].weight.copy()
    sprat.Trainer(model, sprat.AdamW(0.1, 0.5)).fit((X, Y), 1, progress=False)
    assert np.array_equal(model[0].forward(X), features) and len(model.collect_params()) == 2
    assert not np.array_equal(model[1].weight, head)


def test_batch_norm_survives_a_last_batch_of_one_and_needs_no_mode():
    model = nn.Sequential(nn.BatchNorm(4), nn.Dense(4, 3))
    sprat.Trainer(model, sprat.Adam(0.05)).fit((X[:193], Y[:193]), 20, 64, progress=False)
    np.testing.assert_allclose(model[0].running_var, X.var(0), rtol=0.15)
    assert model.accuracy(X, Y) > 0.95
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-6)


def test_evaluate_counts_each_class():
    model = nn.Sequential(nn.Flatten())
    model.classes = ["a", "b", "c"]
    result = sprat.Trainer(model, sprat.SGD()).evaluate((np.eye(3)[[0, 0, 1, 1, 1]], [0, 1, 1, 1, 2]))
    assert result.confusion.tolist() == [[1, 0, 0], [1, 2, 0], [0, 1, 0]] and result["accuracy"] == 0.6
    assert result.per_class["a"] == {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1}


def test_plots(tmp_path):
    pytest.importorskip("matplotlib").use("agg")
    trained = trainer()
    history = trained.fit(data.TensorDataset(X, Y, classes=["$a^", "b", "c"]), 3, val=(X, Y), progress=False)
    assert list(history.plot(tmp_path / "curves.png").axes[0].lines[1].get_ydata()) == history.val_loss
    figure = trained.evaluate((X, Y)).plot(tmp_path / "confusion.png")
    assert sum(int(text.get_text()) for text in figure.axes[0].texts) == 200


def test_training_neither_copies_the_data_nor_allocates_for_a_step():
    x, y = np.ones((20_000, 64), np.float64), np.zeros(20_000, np.int64)
    trained = sprat.Trainer(nn.MLP([64, 8, 2]), sprat.Adam())
    trained.fit((x, y), 1, 4, progress=False)
    tracemalloc.start()
    trained.fit((x, y), 1, 4, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(x) + 20_000  # the epoch's order, and less than four bytes a step


def with_value(array, place, value):
    array = array.astype(type(value))
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:, :3], Y, "takes 4 features but receives 3"),
        (X, Y[:-1], "equal lengths"),
        (X[:0], Y[:0], "empty"),
        (X, with_value(Y, 150, 3), "Sample 150 has the label 3, out of range"),
        (X, with_value(Y, 150, -1), "Sample 150 has the label -1"),
        (X, with_value(Y, 150, 0.5), "whole numbers"),
        (X, with_value(Y, 150, np.nan), "150 has .*NaN"),
        (X, np.ones((200, 2)), "Each label has the shape"),
        (with_value(X, (150, 1), np.nan), Y, r"Sample 150 has NaN at \[1\]"),
        (with_value(X, 150, -np.inf), Y, "Sample 150 has an infinite"),
        (with_value(X, 150, 1e300), Y, "Sample 150 has the huge"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(x, y, message):
    trained = trainer()
    trained.step(np.nan_to_num(x[:, :4]).clip(-9, 9) if x.shape == X.shape else X, np.zeros(200, y.dtype))
    before = weights(trained)
    attempts = [
        lambda: trained.step(x, y),
        lambda: trained.fit((x, y), 1, 200, progress=False),
        lambda: trained.evaluate((x, y)),
    ]
    attempts += [lambda: trained.fit(list(zip(x, y, strict=True)), 1, 200, progress=False)] * (
        len(x) == len(y)
    )
    for attempt in attempts:
        with pytest.raises(ValueError, match=message):
            attempt()
    assert np.array_equal(weights(trained), before) and trained.steps == 1


def test_divergence_names_the_step():
    trained = sprat.Trainer(nn.MLP([4, 16, 1]), sprat.SGD(10), "mse")
    with pytest.raises(ValueError, match=r"at step \d+: training has diverged") as caught:
        trained.fit((X, Y), 10, progress=False)
    assert f"step {trained.steps + 1}:" in str(caught.value)
    with pytest.raises(ValueError, match="weights are not finite after step 1"):
        sprat.Trainer(nn.MLP([4, 1]), sprat.SGD(1e38), "mse").fit((X, 100 * Y), 1, 200, progress=False)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: trainer().fit(data.DataLoader(data.TensorDataset(X, Y), 8), 1, 32), "own batch_size"),
        (
            lambda: trainer().fit(data.DataLoader(data.TensorDataset(X, Y), 8), 1, shuffle=True),
            "own batch_size",
        ),
        (
            lambda: trainer().fit(
                data.DataLoader(data.TensorDataset(X, Y), 8, transform=[data.Normalize(0, 1)]), 1
            ),
            "Standardize",
        ),
        (lambda: trainer().fit(X, 1), "fit takes"),
        (lambda: trainer().fit(data.TensorDataset(X), 1), "pair"),
        (lambda: trainer().fit((X, Y), 1, 0), "batch_size"),
        (lambda: trainer().fit((X, Y), 1, patience=2), "val="),
        (lambda: trainer().fit((X, Y), 1, val=(X, Y + 1)), "out of range"),
        (lambda: trainer(loss="hinge"), "loss must be"),
        (lambda: trainer(lr=-1), "lr must be"),
        (lambda: trainer(class_weights=[1, 2]).step(X, Y), "2 entries for 3"),
        (lambda: trainer(outputs=1).step(X, Y), "binary_cross_entropy"),
        (lambda: trainer(loss="mse").step(X, Y), "End the model with 1 output"),
        (lambda: trainer(outputs=1, loss="binary_cross_entropy").step(X, Y), "from 0 to 1"),
        (lambda: sprat.Trainer(nn.Sequential(nn.ReLU()), sprat.SGD()).step(X, Y), "nothing to train"),
    ],
)
def test_misuse_is_explained(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


def test_a_setting_that_would_have_no_effect_is_refused():
    with pytest.raises(AttributeError, match="clip_norm is fixed"):
        trainer().clip_norm = 1.0
    with pytest.raises(AttributeError, match="no setting learning_rate, only lr"):
        sprat.Adam().learning_rate = 0.1
