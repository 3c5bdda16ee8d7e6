"""The state, aliases and habits that users' Python brings to a formula."""

import copy
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from reference import assert_close

import sprat
from sprat import nn, ops

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 16, 4), np.float32)
FACTOR = 1.0


class Net(nn.Module):
    def __init__(self, formula, **attributes):
        self.dense, self.formula = nn.Dense(4, 4), formula
        for name, value in attributes.items():
            setattr(self, name, value)

    def call(self, x):
        return self.formula(self, x)


def plain():
    return Net(lambda net, x: net.dense(x))


def trainer(model, loss="mse"):
    return sprat.Trainer(model, sprat.SGD(0.1), loss)


def test_a_change_to_anything_that_a_formula_reads_shows_at_once(monkeypatch):
    local, options = 1.0, {"factor": 1.0}

    def formula(net, x):
        return x * FACTOR * local * options["factor"] * net.mask * net.config.factor

    model = Net(formula, mask=np.ones(4), config=SimpleNamespace(factor=1.0))
    assert_close(model.forward(X), X)
    local = 2.0
    assert_close(model.forward(X), 2 * X)
    options["factor"] = 2.0
    assert_close(model.forward(X), 4 * X)
    model.mask *= 2
    assert_close(model.forward(X), 8 * X)
    model.config.factor = 2.0
    assert_close(model.forward(X), 16 * X)
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert_close(model.forward(X), 32 * X)


def test_a_loss_is_annealed_by_a_callback_or_between_steps_and_is_otherwise_traced_once():
    weight, traces = [1.0], []
    own = trainer(plain(), lambda output, target: traces.append(1) or weight[0] * (output - target) ** 2)
    history = own.fit((X, Y), 2, progress=False, callback=lambda _: weight.insert(0, 0.0))
    assert history.loss[0] > 0 == history.loss[1] == own.step(X, Y)
    weight[0] = 1.0
    assert own.step(X, Y) > own.evaluate((X, Y)).loss > 0
    count = len(traces)
    own.step(X, Y), own.model.predict(X), own.step(X, Y)
    assert len(traces) == count


class Slotted:
    __slots__ = ("factor",)


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("hidden", ["function", "code", "large array", "slot", "getattr", "other model"])
def test_the_next_fit_sees_what_a_step_would_take_too_long_to_look_for(hidden, monkeypatch):
    large, slotted, other = np.ones(1 << 16), Slotted(), nn.Sequential(nn.Clip(-9, 9))
    slotted.factor = 1
    formula, change = {
        "function": (lambda net, x: doubled(x), lambda: monkeypatch.setitem(globals(), "doubled", abs)),
        "code": (
            lambda net, x: doubled(x),
            lambda: monkeypatch.setattr(doubled, "__code__", (lambda x: x).__code__),
        ),
        "large array": (lambda net, x: x * large[:4], lambda: large.fill(2)),
        "slot": (lambda net, x: x * slotted.factor, lambda: setattr(slotted, "factor", 2)),
        "getattr": (lambda net, x: x * getattr(net, "fac" + "tors")[0], lambda: model.factors.fill(2)),
        "other model": (lambda net, x: other(x), lambda: setattr(other[0], "high", 0)),
    }[hidden]
    model = Net(lambda net, x: formula(net, net.dense(x)), factors=np.ones(1))
    own = sprat.Trainer(model, sprat.SGD(0), "mse")
    before = own.fit((X, Y), 1, progress=False).loss
    change()
    wanted = np.mean((formula(model, model.dense.forward(X)) - Y) ** 2)
    assert own.fit((X, Y), 1, progress=False).loss == pytest.approx([wanted]) != before


def test_a_plain_formula_is_not_traced_for_each_fit(monkeypatch):
    own = trainer(plain(), lambda output, target: np.abs(doubled(output) - FACTOR * target))
    own.fit((X, Y), 1, progress=False)
    monkeypatch.setattr("sprat.nn.layer.trace", None)
    assert len(own.fit((X, Y), 2, progress=False).loss) == 2


def test_a_checkpoint_holds_an_annealed_parameter_and_refuses_a_change_that_it_cannot_hold(tmp_path):
    def fit(epochs, name, gain):
        model = Net(lambda net, x: net.dense(x) * net.gain, gain=gain)

        def halve(_):
            model.gain = np.array(0.5 * model.gain)

        trainer(model).fit((X, Y), epochs, checkpoint=tmp_path / name, callback=halve, progress=False)
        return model.predict(X)

    fit(1, "a", nn.Parameter(1.0, learned=False))
    whole = fit(2, "b", nn.Parameter(1.0, learned=False))
    assert np.array_equal(fit(2, "a", nn.Parameter(1.0, learned=False)), whole)
    fit(1, "c", 1.0)
    with pytest.raises(ValueError, match="differ in formulas"):
        fit(2, "c", 1.0)


def test_weights_that_are_read_as_arrays_get_their_gradient():
    model = plain()
    before = model.dense.weight.copy()
    trainer(model, lambda y, _: 0 * y + sum((w**2).sum() for w, _ in model.collect_params())).step(X, Y)
    assert_close(model.dense.weight, 0.8 * before)

    tied = Net(lambda net, x: net.dense(x) @ net.tied.T)
    tied.tied = tied.dense.weight
    trainer(tied).step(X, Y)
    assert_close(tied.predict(X), tied.dense.forward(X) @ tied.dense.weight.T)
    view = tied.dense.weight.T
    with pytest.raises(TypeError, match="view of a weight"):
        nn.Lambda(lambda x: x @ view).forward(X)


def test_a_parameter_stays_one_and_can_be_frozen():
    model = Net(lambda net, x: net.dense(x) * net.gain, gain=(gain := nn.Parameter(np.ones(4))))
    own = trainer(model)
    model.gain *= 3
    model.gain = gain - 1
    model.backward(model.forward(X, training=True))
    gain.grad = np.ones(4)
    own.update()
    assert model.gain is gain
    assert_close(gain.value, np.full(4, 1.9))
    own.step(X, Y)
    gain.trainable, before = False, gain.value.copy()
    own.step(X, Y)
    assert np.array_equal(gain.value, before)
    with pytest.raises(ValueError, match="shape"):
        gain.grad = np.ones(3)


def test_a_model_in_use_keeps_its_weights_in_another_and_added_layers_differ():
    base = nn.MLP([4, 4], seed=5)
    before = base.forward(X)
    model = Net(lambda net, x: sum(layer(x) for layer in net.layers), layers=[base])
    assert np.array_equal(model.forward(X), before)
    model.layers.extend([nn.Dense(4, 4), nn.Dense(4, 4)])
    assert_close(model.forward(X), X @ sum(layer.collect_params()[0][0] for layer in model.layers))
    assert not np.array_equal(model.layers[1].weight, model.layers[2].weight)


def test_a_copy_in_a_module_equals_its_original():
    online = nn.MLP([4, 4])
    model = Net(lambda net, x: net.online(x) - net.target(x), online=online, target=copy.deepcopy(online))
    assert not model.forward(X).any()
    model.reset(1)
    assert not model.forward(X).any()


def test_inner_modules_return_any_structure(tmp_path):
    pair = namedtuple("pair", "h c")
    inner = Net(lambda net, x: {"out": net.dense(x), "state": [None, 2 * x]})
    named = Net(lambda net, x: pair((found := net.inner(x))["out"], found["state"].pop()), inner=inner)
    model = Net(lambda net, x: (both := net.named(x)).h + both.c, named=named)
    wanted = model.forward(X)
    assert_close(wanted, X @ inner.dense.weight + 2 * X)
    model.save(tmp_path / "net.safetensors")
    assert np.array_equal(sprat.load(tmp_path / "net.safetensors").forward(X), wanted)


def test_keywords_go_by_their_names():
    layer = nn.Lambda(lambda a, b=0, c=0: a - b + 10 * c)
    assert_close(layer(b=X, a=Y), Y - X)
    with pytest.raises(TypeError, match="in order"):
        layer(X, c=Y)


def test_labels_decide_the_task_and_padding_is_not_scored():
    def masked(logits, label):
        return -(ops.one_hot(np.maximum(label, 0), 4) * ops.log_softmax(logits)).sum(-1) * (label >= 0)

    model = plain()
    labels = np.where(np.arange(16) % 2, model.predict(X), -100)
    result = trainer(model, masked).evaluate((X, labels))
    assert (result.accuracy, result.f1, result.confusion.sum()) == (1, 1, 8)
    trainer(model, lambda output, count: abs(output - count[:, None])).step(X, np.arange(16))
    assert model.task == "values"


def test_one_logit_a_sample_needs_no_axis():
    model, labels = Net(lambda net, x: net.dense(x).sum(-1)), X[:, 0] > 0
    logits = model.forward(X)
    loss = trainer(model, "binary_cross_entropy").step(X, labels)
    assert loss == pytest.approx(np.mean(ops.softplus(logits) - logits * labels), rel=1e-5)
    assert np.array_equal(model.predict(X), model.forward(X) > 0)


def test_an_attribute_is_not_taken_for_a_global_or_a_module_of_its_name(monkeypatch):
    own = trainer(Net(lambda net, x: net.dense(x) * net.FACTOR * net.copy, FACTOR=2.0, copy=3.0))
    own.fit((X, Y), 1, progress=False)
    monkeypatch.setattr("sprat.nn.layer.trace", None)
    monkeypatch.setitem(globals(), "FACTOR", 5.0)
    own.fit((X, Y), 1, progress=False)


@pytest.mark.parametrize("method", ["forward", "predict"])
@pytest.mark.parametrize("count", [2, 3000])  # which take different short cuts
def test_a_file_is_for_the_last_input_even_if_that_needed_no_new_program(method, count, tmp_path):
    model = nn.Sequential(nn.Lambda(lambda x: x.mean(1)))
    short, long = np.ones((count, 3, 2), np.float32), np.ones((count, 5, 2), np.float32)
    for x in short, long, short:
        getattr(model, method)(x)
    model.save(tmp_path / "model")
    assert_close(sprat.load(tmp_path / "model").forward(short), short.mean(1))
