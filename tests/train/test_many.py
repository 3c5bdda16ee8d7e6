"""Many models at once, and what models of one likeness share."""

import copy
import gc
import signal
import threading
import time
import weakref
from contextlib import suppress

import numpy as np
import pytest

import sprat
from sprat import data, nn
from sprat.compiler import jit
from sprat.graph.running.likeness import SHELF
from sprat.train import step
from sprat.train.fitting import Fitting

RNG = np.random.default_rng(0)
X = RNG.normal(size=(70, 5)).astype(np.float32)
Y = X[:, :3].argmax(1)


class Scaled(nn.Module):
    def __init__(self, factor, seed=0):
        super().__init__(seed=seed)
        self.factor, self.kinds, self.dense = factor, nn.Embedding(2, 5), nn.Dense(5, 3)

    def call(self, x):
        return self.dense(x * self.factor + self.kinds(x[:, 0] > 0))


def stack(seed, *layers, p=0.2):
    inner = nn.Dense(5, 9), nn.BatchNorm(9), nn.ReLU(), nn.Dropout(p), nn.Dense(9, 3)
    return nn.Sequential(*layers, *inner, seed=seed)


def variety(**options):
    """Neighbours differ in one thing, so that a program which served both would be wrong for one."""
    frozen = stack(0)
    frozen[0].trainable = False
    models = [
        *[stack(seed, p=p) for seed, p in enumerate((0.1, 0.5, 0.0))],
        frozen,
        *[stack(0, nn.Standardize(mean, 1)) for mean in (0, 1)],
        *[stack(0, nn.LeakyReLU(slope)) for slope in (0.1, 0.2)],
        *[stack(0, nn.Lambda(lambda x, k=k: x * k)) for k in (2, 3)],
        *[Scaled(factor, seed) for factor, seed in ((2, 0), (2, 1), (np.ones(5), 0), (np.arange(5), 0))],
    ]
    settings = [{"label_smoothing": s} for s in (0.1, 0.3)] + [{"clip_norm": n} for n in (0.1, 0.1, 0.2)]
    settings += [{"class_weights": [1, 2, k]} for k in (1, 3)] + [{"ema": decay} for decay in (0.5, 0.9)]
    pairs = [(model, {}) for model in models] + [(stack(0), own) for own in settings]
    return [
        sprat.Trainer(
            model, sprat.AdamW(sprat.Cosine(0.01 + k / 1000), k / 100 + 0.01), seed=k, **own, **options
        )
        for k, (model, own) in enumerate(pairs)
    ]


def assert_same(trainer, other):
    np.testing.assert_equal(trainer.model.state_dict(), other.model.state_dict())
    assert (trainer.steps, trainer.epochs) == (other.steps, other.epochs)


def unshared(call, *args, **keywords):
    SHELF.clear()
    return call(*args, **keywords)


@pytest.mark.parametrize("options", [{}, {"val": (X[:20], 2 - Y[:20]), "patience": 2}], ids=["plain", "val"])
def test_each_model_gets_the_bits_of_its_own_fit(options):
    trainers, twins = variety(), variety(threads=1)
    histories = sprat.fit_many(trainers, (X, Y), 12, 16, progress=False, jobs=3, **options)
    outputs = [trainer.model.predict_proba(X) for trainer in trainers]
    for trainer, twin, history, output in zip(trainers, twins, histories, outputs, strict=True):
        # A callback makes the fit go an epoch at a time.
        assert history == unshared(twin.fit, (X, Y), 12, 16, progress=False, callback=id, **options)
        assert_same(trainer, twin)
        np.testing.assert_array_equal(output, unshared(twin.model.predict_proba, X))


def test_lists_and_loaders_give_each_model_its_own_data():
    loader = data.DataLoader(data.TensorDataset(X, Y), 8, True, seed=3)
    sources = [(X[:33], Y[:33]), data.TensorDataset(X, Y).split()[0], copy.copy(loader)]
    for given, own in (sources, sources), (loader, [loader.variant() for _ in range(3)]):
        trainers, twins = variety()[:3], variety(threads=1)[:3]
        sprat.fit_many(trainers, given, [9, 8, 7], progress=False)
        for trainer, twin, source, epochs in zip(trainers, twins, own, (9, 8, 7), strict=True):
            twin.fit(source, epochs, progress=False, callback=id)
            assert_same(trainer, twin)


@pytest.mark.parametrize("kind", [list, tuple])
def test_each_trainer_gets_its_own_pair_of_single_numbers(kind):
    trainers = [sprat.Trainer(nn.Sequential(nn.Embedding(3, 3)), sprat.SGD()) for _ in range(3)]
    sprat.fit_many(trainers, kind((Y[:n], Y[:n]) for n in (10, 20, 30)), 1, 10, progress=False)
    assert [trainer.steps for trainer in trainers] == [1, 2, 3]


def test_an_ensemble_follows_the_task_of_its_members_at_any_depth():
    members = nn.MLP([5, 3]), nn.MLP([5, 3], seed=1)
    outer = nn.Sequential(nn.Standardize(0, 1), nn.Ensemble(*members))
    outer.forward(X), outer[1].forward(X)
    members[0].task = members[1].task = "values"
    for model in outer, outer[1]:
        np.testing.assert_allclose(model.forward(X), sum(m.forward(X) for m in members) / 2, atol=1e-6)


def test_joined_epochs_keep_sample_weights_and_frozen_steps():
    weights, trainers = RNG.random(70), [sprat.Trainer(stack(0), sprat.Adam()) for _ in range(2)]
    for trainer, callback in zip(trainers, (None, id), strict=True):
        for learns in True, False, True:
            trainer.model[0].trainable = learns
            trainer.fit((X, Y), 30, sample_weights=weights, progress=False, callback=callback)
            callback and SHELF.clear()
    assert_same(*trainers)


def test_short_fits_in_groups_end_as_they_do_alone():
    class Doubled(nn.Layer):
        def forward(self, x):
            return 2 * x

        def backward(self, grad_out):
            return 2 * grad_out

    def trainer(k):
        model = nn.Sequential(nn.Dense(5, 4), *[Doubled()] * (k == 40), nn.Dense(4, 1), seed=k)
        return sprat.Trainer(model, sprat.SGD(9 if k % 7 == 3 else 0.01), "mse", seed=k, threads=1)

    trainers, pair = list(map(trainer, range(60))), (X, X[:, 0])
    histories = sprat.fit_many(trainers, pair, 9, progress=False)
    assert [k for k, history in enumerate(histories) if history.error] == list(range(3, 60, 7))
    for k, twin in enumerate(map(trainer, range(60))):
        with suppress(ValueError):
            assert twin.fit(pair, 9, progress=False, callback=id) == histories[k]
        assert_same(trainers[k], twin)


def surprise(logits, label):
    return -np.take_along_axis(sprat.ops.log_softmax(logits), label[:, None], 1)


@pytest.mark.parametrize("patience", [None, 0, 3, 500])
@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy", "mse", surprise])
def test_validation_in_native_code_equals_that_in_python(loss, patience, monkeypatch):
    y = {"cross_entropy": Y, "binary_cross_entropy": np.eye(3, dtype=int)[Y], "mse": X[:, :3]}.get(loss, Y)
    val = data.Subset(data.TensorDataset(X, y), np.arange(69, 39, -1))
    model = nn.Sequential(nn.Dense(5, 9), nn.ReLU(), nn.BatchNorm(9), nn.Dropout(0.2), nn.Dense(9, 3))
    trainers = [sprat.Trainer(copy.deepcopy(model), sprat.Adam(0.03), loss, threads=1) for _ in range(2)]
    options = {"val": val, "patience": patience, "progress": False}
    wanted = trainers[0].fit((X[:40], y[:40]), 300, 16, callback=id, **options)
    validate, calls = Fitting._validate, []
    monkeypatch.setattr(Fitting, "_validate", lambda *given: calls.append(validate(*given)))
    assert trainers[1].fit((X[:40], y[:40]), 300, 16, **options) == wanted
    assert len(calls) < len(wanted.loss) and (len(wanted.loss) < 300) == (patience in (0, 3))
    assert_same(*trainers)


def test_a_model_that_diverges_on_validation_data_stops_in_that_epoch():
    trainers = [sprat.Trainer(nn.MLP([5, 1]), sprat.SGD(1.5), "mse", threads=1) for _ in range(4)]
    pair, val = (X, X[:, 0]), (X * 1e9, X[:, 0])
    with pytest.raises(ValueError, match="not finite on this data") as caught:
        trainers[0].fit(pair, 200, 70, val=val, progress=False, callback=id)
    histories = sprat.fit_many(trainers[1:], pair, np.full(3, 200), 70, val=val, progress=False)
    for trainer, history in zip(trainers[1:], histories, strict=True):
        assert history.curves == caught.value.history.curves and len(history.val_loss) > 2
        assert_same(trainer, trainers[0])


def test_numbers_differ_without_compiling_or_lowering_again(monkeypatch):
    def trainer(k):
        return sprat.Trainer(stack(k, p=k / 10), sprat.AdamW(k / 100, k / 10), label_smoothing=k / 20, seed=k)

    sprat.fit_many([trainer(1)], (X, Y), 9, val=(X, Y), progress=False)
    monkeypatch.setattr(jit, "_object_files", lambda *_: pytest.fail("A kernel was compiled."))
    monkeypatch.setattr(step, "lowered", lambda *_: pytest.fail("A graph was lowered."))
    histories = sprat.fit_many(map(trainer, range(2, 8)), (X, Y), 9, val=(X, Y), progress=False)
    assert len({history.loss[-1] for history in histories}) == 6


def test_a_setting_that_was_written_to_does_not_spoil_other_models():
    old, new = (nn.Sequential(nn.Standardize(mean, 1), nn.Dense(5, 1)) for mean in (0, 3))
    wanted = copy.deepcopy(new).predict(X)
    old.summary((5,)), old.forward(X)
    old[0].mean[...] = 3
    unshared(old.predict, X)
    np.testing.assert_array_equal(new.predict(X), wanted)


def test_a_model_that_diverges_does_not_stop_the_rest(capsys):
    trainers = [sprat.Trainer(nn.MLP([5, 8, 1]), sprat.SGD(rate), "mse") for rate in (0.01, 2, 0.02)]
    first, failed, last = sprat.fit_many(trainers, (X, X[:, 0]), 40, 35)
    assert "diverged" in failed.error and 0 < len(failed.loss) == trainers[1].epochs < 40
    assert (first.error, last.error, len(first.loss), len(last.loss)) == (None, None, 40, 40)
    assert "model 3/3  1 diverged" in capsys.readouterr().err


def test_ctrl_c_ends_all_threads(request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    trainers = [sprat.Trainer(nn.MLP([5, 3]), sprat.SGD()) for _ in range(4)]

    def rate(step):
        if step == 1000:
            signal.raise_signal(signal.SIGINT)
        return 0.01

    trainers[0].optimizer.lr = rate
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        sprat.fit_many(trainers, (X, Y), 10**7, progress=False, jobs=2)
    steps = [trainer.steps for trainer in trainers]
    time.sleep(0.1)
    assert steps == [trainer.steps for trainer in trainers] and steps[2:] == [0, 0]
    assert threading.active_count() <= before


def test_shared_programs_keep_no_model_alive():
    trainer = sprat.Trainer(stack(0), sprat.Adam(), clip_norm=1)
    unshared(trainer.fit, (X, Y), 2, val=(X, Y), progress=False)
    trainer.model.predict(X)
    watched = [weakref.ref(each) for each in (trainer.model, trainer.model[3], trainer.model[0].weight.base)]
    del trainer
    gc.collect()
    assert [each() for each in watched] == [None] * 3


def test_refuses_what_cannot_train_side_by_side():
    one, two = (sprat.Trainer(stack(seed), sprat.Adam()) for seed in (0, 1))
    with pytest.raises(ValueError, match="Trainers 0 and 2 share a model"):
        sprat.fit_many([one, two, sprat.Trainer(one.model, sprat.SGD())], (X, Y), 1)
    with pytest.raises(ValueError, match="list of 3, but there are 2"):
        sprat.fit_many([one, two], [(X, Y)] * 3, 1)
    with pytest.raises(TypeError, match="list of trainers"):
        sprat.fit_many([one.model], (X, Y), 1)
    with pytest.raises(ValueError, match="label 7") as caught:
        sprat.fit_many([one, two], [(X, Y), (X, Y * 0 + 7)], 1, progress=False)
    assert "trainer 1" in caught.value.__notes__[0]
    assert sprat.fit_many([], (X, Y), 1, progress=False) == []
