"""Models to PyTorch, and back."""

import copy
import pickle

import numpy as np
import pytest
import torch
from export.models import BUILDERS, build
from graph.random_graphs import as_tuple
from layer_table import BUILT_IN
from reference import assert_close, randomise
from torch import nn as t

import sprat
from sprat import nn, ops
from sprat.graph.formulas.functions import FUNCTIONS


def leaves(model):
    return [layer for _, layer in model.walk() if not isinstance(layer, nn.Sequential)]


def tokens():
    return nn.Sequential(nn.Embedding(9, 4), nn.GRU(4, 3, bidirectional=True), nn.Flatten(), input_shape=5)


def test_the_models_here_have_every_layer():
    models = [tokens(), *[make() for make in BUILDERS.values()]]
    assert {type(layer) for model in models for _, layer in model.walk()} >= BUILT_IN - {nn.Module}


@pytest.mark.parametrize("name", [*BUILDERS, "tokens"])
def test_there_and_back(name):
    model, x = (tokens(), np.arange(15).reshape(3, 5) % 9) if name == "tokens" else build(name)
    state = torch.random.get_rng_state()
    module = pickle.loads(pickle.dumps(sprat.to_torch(model)))
    assert type(module) is t.Sequential
    np.testing.assert_allclose(module(torch.tensor(x)).detach(), model.forward(x), atol=1e-4, rtol=1e-4)
    back = sprat.from_torch(module, model.input_shape)
    assert torch.equal(state, torch.random.get_rng_state())
    assert (type(back), back.task) == (nn.Sequential, model.task)
    assert list(map(type, leaves(back))) == list(map(type, leaves(model)))
    for found, wanted in zip(back.state_dict().values(), model.state_dict().values(), strict=True):
        np.testing.assert_array_equal(found, wanted)
    np.testing.assert_allclose(back.forward(x), model.forward(x), atol=1e-5, rtol=1e-5)


def test_training_carries_on_in_torch_with_the_same_layers_frozen():
    model, x = build("batch-norm", 8)
    model[0].trainable = model[1].trainable = False
    model.classes, y = list("abcdef"), np.arange(8) % 6
    module = sprat.to_torch(model).train()
    optimizer, trainer = torch.optim.SGD(module.parameters(), 0.05), sprat.Trainer(model, sprat.SGD(0.05))
    for _ in range(3):
        optimizer.zero_grad()
        loss = t.functional.cross_entropy(module(torch.tensor(x)), torch.tensor(y))
        loss.backward()
        optimizer.step()
        assert loss.item() == pytest.approx(trainer.step(x, y), abs=1e-4)
    back = sprat.from_torch(module, model.input_shape)
    np.testing.assert_allclose(back.forward(x), model.forward(x), atol=1e-3)
    assert (back.classes, back[1].trainable, back[3].trainable) == (model.classes, False, True)
    assert module.training


def test_a_new_head_does_not_take_the_old_class_names():
    model = nn.MLP([3, 2])
    model.classes = ["cat", "dog"]
    module = sprat.to_torch(model)
    module[0] = t.Linear(3, 5)
    assert sprat.from_torch(module, 3).classes is None


def test_a_layer_that_was_changed_in_torch_comes_back_changed():
    module = sprat.to_torch(nn.Sequential(nn.Standardize([0, 0], [1, 1]), input_shape=2))
    module.load_state_dict(
        sprat.to_torch(nn.Sequential(nn.Standardize([1, 2], [2, 4]), input_shape=2)).state_dict()
    )
    np.testing.assert_allclose(sprat.from_torch(module, 2).forward([[3, 4]]), [[1, 0.5]])


class Towers(nn.Module):
    """Has shared and tied weights, a mask, a parameter, and two outputs."""

    def __init__(self):
        super().__init__(input_shape=((6, 4), (6,), (6,)))
        self.words, self.conv = nn.Embedding(9, 4), nn.Conv1D(4, 4, 2, padding="causal")
        self.attention, self.lstm = nn.Attention(4, 2, causal=True), nn.LSTM(4, 2, bidirectional=True)
        self.gain, self.head = nn.Parameter(np.ones(4)), nn.Dense(4, 4)

    def call(self, x, words, mask):
        x = self.attention(self.conv(self.conv(x) + self.words(words)), mask=mask)
        y = (
            self.head(self.lstm(x[:, ::-1]) * self.gain)
            + x[:, 0] @ self.head.weight.T
            + self.conv.weight[0, 1]
        )
        return y @ self.words.weight.T, ops.one_hot(words, 9).sum(1) * y[:, :1] + self.head.weight[
            (words[:, 0] > 3).astype(int)
        ][:, :1]


def test_a_graph_trains_alike_and_returns(tmp_path):
    rng = np.random.default_rng(0)
    randomise(Towers(), rng).save(tmp_path / "model")
    model = sprat.load(tmp_path / "model")
    x = rng.standard_normal((5, 6, 4), np.float32), rng.integers(9, size=(5, 6)), rng.random((5, 6)) < 0.7
    module = copy.deepcopy(pickle.loads(pickle.dumps(sprat.to_torch(model))))
    assert len(list(module.parameters())) == len(model.collect_params())
    assert (type(module.head), type(module.lstm.rnn), module.gain.shape) == (t.Linear, t.LSTM, (4,))
    sum(y.sum() for y in module(*map(torch.tensor, x))).backward()
    torch.optim.SGD(module.parameters(), 1e-3).step()
    model.backward(tuple(map(np.ones_like, model.forward(x, training=True))))
    for weight, gradient in model.collect_params():
        weight -= 1e-3 * gradient
    back = sprat.from_torch(module, model.input_shape)
    assert len(back.collect_params()) == len(model.collect_params())
    for outputs in model.forward(x), back.forward(x):
        for found, wanted in zip(outputs, module(tuple(map(torch.tensor, x))), strict=True):
            assert_close(found, wanted, 1e-4)
    with pytest.raises(IndexError):
        module(torch.tensor(x[0]), torch.tensor(x[1] - 9), torch.tensor(x[2]))


def test_every_elementwise_function():
    def all_of_them(x):
        parts = [x[:, k] for k in range(3)]
        functions = {name: getattr(np, name, ops.stop_gradient) for name in FUNCTIONS}
        return np.stack(
            [function(*parts[: FUNCTIONS[name].arity]) for name, function in functions.items()], 1
        )

    model = nn.Sequential(nn.Lambda(all_of_them), input_shape=3)
    x = torch.rand(6, 3, generator=torch.Generator().manual_seed(0)).mul(2).requires_grad_()
    (y := sprat.to_torch(model)(x)).sum().backward()
    assert_close(model.forward(x.detach().numpy(), training=True), y, 1e-4)
    assert_close(model.backward(np.ones(y.shape, np.float32)), x.grad, 1e-4)


@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.Lambda(lambda x: x + ops.noise_like(x))])
def test_draws_follow_the_mode_there_and_back(layer):
    module, x = sprat.to_torch(nn.Sequential(layer, input_shape=2000)), torch.ones(2, 2000)
    back = sprat.from_torch(module, 2000)
    assert torch.equal(module(x), x)
    np.testing.assert_array_equal(back.forward(x.numpy()), x)
    for y in module.train()(x).numpy(), back.forward(x.numpy(), training=True):
        assert (y.mean(), y.std()) == pytest.approx((1, 1), abs=0.1)


@pytest.mark.parametrize("name", ["image-layers", "token-layers"])
def test_torch_compile_takes_a_module_whole(name):
    model, x = build(name)
    module = torch.compile(sprat.to_torch(model), backend="eager", fullgraph=True)
    for found, wanted in zip(as_tuple(model.forward(x)), as_tuple(module(torch.tensor(x))), strict=True):
        assert_close(found, wanted, 1e-4)


def test_other_lengths_are_right_or_refused():
    x = np.random.default_rng(0).standard_normal((2, 8, 3), np.float32)
    free = nn.Sequential(nn.Conv1D(3, 4, 3, padding="same"), nn.GRU(4, 2), input_shape=(5, 3))
    assert_close(sprat.to_torch(free)(torch.tensor(x)).detach().numpy(), free.forward(x))
    for layer in nn.Lambda(lambda x: x[:, -1]), nn.Conv1D(3, 4, 3, stride=2, padding="same"), nn.BandPower(2):
        module = pickle.loads(pickle.dumps(sprat.to_torch(nn.Sequential(layer, input_shape=(5, 3)))))
        with pytest.raises(ValueError, match="set the model's input_shape"):
            module(torch.tensor(x))
