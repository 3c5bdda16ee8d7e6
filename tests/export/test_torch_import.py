"""Modules as people write them, against PyTorch in outputs and gradients."""

import copy
import math
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from export.tools import classify_here
from graph.random_graphs import as_tuple
from reference import assert_close
from torch import nn as t
from torch.nn import functional as f

import sprat
from sprat import nn
from sprat.graph.operations.views import Transpose


class Block(t.Module):
    def __init__(self, before, after):
        super().__init__()
        self.conv, self.norm = t.Conv2d(before, after, 3, padding=1), t.BatchNorm2d(after)
        self.shortcut = t.Identity() if before == after else t.Conv2d(before, after, 1)

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += self.shortcut(x)
        return f.relu(y, inplace=True)


class Net(t.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = t.ModuleList([Block(2, 2), Block(2, 3)]), t.Linear(48, 5)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        x = f.dropout(f.max_pool2d(x, 2), 0.3, self.training)
        return self.head(x.view(x.size(0), -1)).softmax(dim=1)


class Calling(t.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.conv = function, t.Conv1d(3, 3, 3, padding=1)

    def forward(self, x):
        return self.function(self.conv, x)


SHARED = t.ReLU()
FOREIGN = {
    "mlp": (
        (7,),
        lambda: [t.Linear(7, 5), SHARED, t.Linear(5, 5, bias=False), SHARED, t.Identity(), t.Softmax(1)],
    ),
    "signal": (
        (20, 3),
        lambda: [
            t.Sequential(t.Conv1d(3, 4, 4, padding="same"), t.BatchNorm1d(4), t.LeakyReLU(0.3, inplace=True)),
            *(
                t.MaxPool1d(2),
                t.Flatten(),
                t.Dropout(0.5),
                t.BatchNorm1d(40),
                t.LayerNorm(40),
                t.Linear(40, 2),
            ),
        ],
    ),
    "image": (
        (9, 8, 2),
        lambda: [
            *(t.BatchNorm2d(2, affine=False), t.Conv2d(2, 4, (3, 2), (2, 1), 1, groups=2), t.AvgPool2d(2)),
            *(t.Softmax(1), t.AdaptiveAvgPool2d(1), t.Flatten(), t.Linear(4, 3)),
        ],
    ),
    "no-linear": ((4, 3), lambda: [t.Conv1d(3, 2, 4), t.Dropout1d(), t.Flatten(), t.Softmax()]),
    "classes": ((9, 8, 2), lambda: [Net()]),
    "lenet": ((6, 5, 1), lambda: [t.Conv2d(1, 2, 3), Calling(lambda _, x: x.view(-1, 24)), t.Linear(24, 3)]),
    "mean": ((6, 5), lambda: [Calling(lambda _, x: x.mean(-1)), t.Linear(5, 3)]),
    "grey": ((6, 5), lambda: [t.Conv2d(1, 2, 3), t.Flatten(), t.Linear(24, 3)]),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Implicit dimension")
@pytest.mark.parametrize("name", FOREIGN)
def test_modules_with_channels_first(name):
    torch.manual_seed(0)
    shape, layers = FOREIGN[name]
    module, x = t.Sequential(*layers()), torch.randn(4, *shape)
    given = x[:, None] if name == "grey" else x.movedim(-1, 1).clone(memory_format=torch.contiguous_format)
    module(given * 2 + 1)  # moves the running statistics
    model = sprat.from_torch(module, shape)
    assert type(model) is nn.Sequential
    np.testing.assert_allclose(model.forward(x), module.eval()(given.clone()).detach(), atol=1e-5)


def test_a_module_that_puts_the_channels_first_itself():
    module, x = Calling(lambda conv, x: torch.tanh(conv(x.transpose(1, 2))).mean(-1)), torch.randn(4, 8, 3)
    np.testing.assert_allclose(sprat.from_torch(module, (8, 3)).forward(x), module(x).detach(), atol=1e-5)


@pytest.mark.parametrize("first", [False, True])
def test_the_order_before_a_first_flatten_is_the_callers_to_say(first):
    module, x = t.Sequential(t.Flatten(), t.Linear(24, 2)), torch.randn(5, 4, 2, 3)
    model = sprat.from_torch(module, (4, 2, 3), channels_first=first)
    np.testing.assert_allclose(model.forward(x), module(x.movedim(-1, 1) if first else x).detach(), atol=1e-5)


class Written(t.Module):
    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def excited(m, x):
    x = f.relu(m.conv((x - m.mean) / 2))
    x = x * m.gate(f.adaptive_avg_pool2d(x, 1)).sigmoid()
    x = x * torch.sigmoid(m.linear(x.mean((2, 3)))).view(x.size(0), -1, 1, 1)
    x = torch.cat([m.branch(x), x[:, 1:3], f.max_pool2d(x, 3, 1, 1)], dim=1)
    return m.last(x)


def towers(m, window, kind, other):
    _, h = m.gru(window)
    near = m.gru(other)[0].amax(1)
    y = m.head(torch.cat((h[-1], m.kind(kind), near), -1) * m.gain) + f.one_hot(kind, 5)[:, 2:]
    return y[:, :2], f.softplus(y[:, 2])


def both_ways(m, x):
    out, (h, _) = m.lstm(x)
    return torch.cat([h[-2], h[-1], out[:, -1], h.permute(1, 0, 2).reshape(len(x), -1)], 1)


def language(m, words):
    _, length = words.shape
    x = m.words(words) * math.sqrt(4) + m.places(torch.arange(length))
    x = m.encoder(x, t.Transformer.generate_square_subsequent_mask(length) < 0, words == 0)
    return f.linear(x, m.words.weight).log_softmax(-1)


def by_hand(m, x):
    x = torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1)
    count, length, width = x.size()
    q, k, v = (part.view(count, length, 2, -1).transpose(1, 2) for part in m.qkv(x).split(width, 2))
    scores = (q @ k.transpose(-2, -1)).masked_fill(torch.ones(length, length).tril() == 0, -math.inf)
    y = (scores + torch.full((length, length), -math.inf).tril(-3)).softmax(
        -1
    ) @ v + f.scaled_dot_product_attention(q, k, v, is_causal=True)
    return f.gelu(y.transpose(1, 2).contiguous().view(count, length, width))


def stepwise(m, x):
    h, state = torch.zeros(len(x), 3), None
    for step in x.unbind(1):
        h, state = m.gru(step, h), m.lstm(step, state)
    return torch.stack([h, state[0]], 1)


def arithmetic(m, x):
    a, b = x.chunk(2, dim=-1)
    with torch.no_grad():
        scale = a.abs().max(1, keepdim=True).values
    y = f.normalize(a, dim=-1) / scale + (1 - b.std(1, keepdim=True)) ** 2 + 2 / (1 + b.exp())
    y += torch.einsum("...tc,cd->...td", f.dropout(a, 0.0) + a, m.mix).flip(1).clamp(min=-0.5)
    y = torch.where(a > b, f.elu(y), f.mish(b).cumsum(1)) - f.glu(x).sub(f.hardsigmoid(a))
    y = y + torch.addmm(m.mix[0], a[:, 0], m.mix)[:, None] * b.logsumexp(1, True)
    return y.repeat(1, 2, 1)[..., [1, 0]].mT


def parameter(*shape):
    return t.Parameter(torch.randn(shape))


def encoder(**settings):
    return t.TransformerEncoderLayer(4, 2, 6, 0.0, **settings)


def first(x):
    return x.movedim(-1, 1)


def time_first(x):
    return x.transpose(0, 1)


def same(x):
    return x


def floats(*shape):
    return lambda: torch.randn(5, *shape)


def whole(count, *shape):
    return lambda: torch.randint(1, count, (5, *shape))


def padding(length):
    return lambda: torch.arange(length) > torch.arange(5)[:, None]


# A module, its inputs as Sprat takes them, and how the module's first input and its output are arranged.
CHAINS = {
    "last-step": (
        lambda: Written(
            lambda m, x: m.head(m.gru(x, torch.zeros(2, x.size(0), 4))[0][:, -1, :]),
            gru=t.GRU(3, 4, 2, batch_first=True),
            head=t.Linear(4, 2),
        ),
        [floats(6, 3)],
        (same, same),
    ),
    "time-first": (
        lambda: Written(
            lambda m, x: m.lstm(m.words(x))[1][0][-1], words=t.Embedding(9, 3), lstm=t.LSTM(3, 4, 2)
        ),
        [whole(9, 6)],
        (time_first, same),
    ),
    "decoder": (
        lambda: t.Sequential(
            *(
                t.ConstantPad1d((4, 0), 0),
                t.Conv1d(3, 4, 3, dilation=2),
                t.ReLU6(),
                t.Upsample(scale_factor=2),
            ),
            *(t.ConvTranspose1d(4, 2, 3, 2, 1, 1), t.Hardswish(), t.AdaptiveMaxPool1d(1), t.Flatten()),
        ),
        [floats(6, 3)],
        (first, same),
    ),
    "unflatten": (
        lambda: t.Sequential(t.Linear(3, 6), t.Unflatten(1, (1, 2, 3)), t.ConvTranspose2d(1, 2, (2, 3), 2)),
        [floats(3)],
        (same, first),
    ),
    "encoder": (
        lambda: Written(lambda m, x: m.layer(x)[:, 0], layer=encoder(batch_first=True, norm_first=True)),
        [floats(6, 4)],
        (same, same),
    ),
    "conv-gru": (
        lambda: Written(
            lambda m, x: m.gru(m.conv(x).permute(2, 0, 1))[1].squeeze(0),
            conv=t.Conv1d(3, 3, 2),
            gru=t.GRU(3, 2),
        ),
        [floats(3, 3)],
        (first, same),
    ),
}
GRAPHS = {
    "excited": (
        lambda: Written(
            excited,
            **{"conv": t.Conv2d(2, 4, 3), "gate": t.Conv2d(4, 4, 1), "linear": t.Linear(4, 4)},
            **{
                "branch": t.Conv2d(4, 1, 1),
                "last": t.Conv2d(7, 2, 2),
                "mean": t.Buffer(torch.randn(1, 2, 1, 1)),
            },
        ),
        [floats(6, 5, 2)],
        (first, first),
    ),
    "towers": (
        lambda: Written(
            towers,
            **{"gru": t.GRU(3, 4, batch_first=True), "kind": t.Embedding(5, 2)},
            **{"gain": parameter(10), "head": t.Linear(10, 3)},
        ),
        [floats(6, 3), whole(5), floats(2, 3)],
        (same, same),
    ),
    "both-ways": (
        lambda: Written(both_ways, lstm=t.LSTM(3, 2, 2, batch_first=True, bidirectional=True)),
        [floats(4, 3)],
        (same, same),
    ),
    "language": (
        lambda: Written(
            language,
            **{"words": t.Embedding(9, 4), "places": t.Embedding(8, 4)},
            encoder=t.TransformerEncoder(encoder(batch_first=True, activation="gelu"), 1),
        ),
        [whole(9, 6)],
        (same, same),
    ),
    "masked": (
        lambda: Written(lambda m, x, mask: m.layer(x, src_key_padding_mask=mask), layer=encoder()),
        [floats(6, 4), padding(6)],
        (time_first, time_first),
    ),
    "cross": (
        lambda: Written(
            lambda m, x, y, mask: m.attention(x, y, y, mask)[0],
            attention=t.MultiheadAttention(4, 2, batch_first=True),
        ),
        [floats(3, 4), floats(6, 4), padding(6)],
        (same, same),
    ),
    "by-hand": (
        lambda: Written(by_hand, token=parameter(1, 1, 4), qkv=t.Linear(4, 12)),
        [floats(6, 4)],
        (same, same),
    ),
    "cells": (
        lambda: Written(stepwise, gru=t.GRUCell(2, 3), lstm=t.LSTMCell(2, 3)),
        [floats(2, 2)],
        (same, same),
    ),
    "arithmetic": (lambda: Written(arithmetic, mix=parameter(2, 2)), [floats(3, 4)], (same, same)),
    "other-axes": (
        lambda: t.Sequential(
            *(t.Conv1d(3, 4, 3, padding=1, padding_mode="reflect"), t.GroupNorm(2, 4), t.PReLU(4)),
            *(t.Linear(7, 7), t.LayerNorm((4, 7)), t.Softmax(-1), t.Flatten()),
        ),
        [floats(7, 3)],
        (first, same),
    ),
}


def imported(name):
    torch.manual_seed(0)
    make, draws, (before, after) = (CHAINS | GRAPHS)[name]
    module, inputs = make().eval(), [draw() for draw in draws]
    shapes = tuple(x.shape[1:] for x in inputs)
    model = sprat.from_torch(module, shapes if len(shapes) > 1 else shapes[0])

    def outputs():
        ys = as_tuple(module(before(inputs[0]), *inputs[1:]))
        return [y.movedim(1, -1) if after is first else after(y) for y in ys]

    arrays = tuple(x.numpy() for x in inputs)
    return model, module, arrays if len(arrays) > 1 else arrays[0], outputs


@pytest.mark.parametrize("name", CHAINS | GRAPHS)
def test_outputs_agree_before_and_after_a_step(name):
    model, module, x, outputs = imported(name)
    assert isinstance(model, nn.Sequential) == (name in CHAINS)
    assert sum(w.size for w, _ in model.collect_params()) == sum(p.numel() for p in module.parameters())
    dys = [torch.randn_like(y) for y in outputs()]
    before = as_tuple(model.forward(x, training=True))
    for found, wanted in zip(before, outputs(), strict=True):
        assert_close(found, wanted, 1e-4)
    model.backward(tuple(dy.numpy() for dy in dys) if len(dys) > 1 else dys[0].numpy())
    for weight, gradient in model.collect_params():
        weight -= 0.05 * gradient
    torch.autograd.backward(outputs(), dys)
    torch.optim.SGD(module.parameters(), 0.05).step()
    for found, wanted, old in zip(as_tuple(model.forward(x, training=True)), outputs(), before, strict=True):
        assert_close(found, wanted, 2e-4)
        assert abs(found - old).max() > 2e-3


@pytest.mark.parametrize("name", ["excited", "towers", "language", "by-hand"])
def test_a_graph_is_stored_and_exported(name, tmp_path):
    model, _, x, outputs = imported(name)
    model.task, wanted = "values", np.hstack([y.detach().reshape(5, -1) for y in outputs()])
    pickle.loads(pickle.dumps(copy.deepcopy(model))).save(tmp_path / "model")
    loaded = sprat.load(tmp_path / "model")
    sprat.export_onnx(loaded, tmp_path / "model.onnx")
    runtime = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feeds = {
        port.name: part.astype(np.int64 if "int" in port.type else np.float32)
        for port, part in zip(runtime.get_inputs(), as_tuple(x), strict=True)
    }
    assert_close(np.hstack([y.reshape(5, -1) for y in runtime.run(None, feeds)]), wanted, 1e-4)
    sprat.export_c(loaded, tmp_path, name="net")
    rows = np.hstack([part.reshape(5, -1) for part in as_tuple(x)], dtype=np.float32)
    assert_close(classify_here(tmp_path, rows)[0], wanted, 1e-4)


@pytest.mark.parametrize("name", ["excited", "conv-gru", "masked", "towers"])
def test_no_samples_are_transposed(name):
    model = imported(name)[0]
    assert not [n for n in model.graph(model.shapes).nodes if n.batched and isinstance(n.op, Transpose)]


def test_layers_keep_their_names_and_kinds():
    towers, last_step, decoder = (imported(name)[0] for name in ("towers", "last-step", "decoder"))
    assert list(towers.members()) == ["gain", "gru", "kind", "head"]
    assert repr(towers.head) == "Dense(10, 3)"
    assert repr(last_step) == "Sequential(GRU(3, 4, sequence=True), GRU(4, 4), Dense(4, 2))"
    assert decoder[0].padding == "causal"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Written(lambda m, x: m.gru(x)[0], gru=t.GRU(3, 2, bias=False, batch_first=True)),
        lambda: Written(
            lambda m, x: m.conv(m.conv(x.mT)).mT, conv=t.utils.parametrizations.weight_norm(t.Conv1d(3, 3, 2))
        ),
        lambda: t.Linear(3, 2).double(),
        lambda: t.Sequential(t.Linear(3, 2), t.BatchNorm1d(4, affine=False)).eval(),
    ],
)
def test_weights_that_sprat_keeps_in_another_way(make):
    module, x = make(), torch.randn(2, 4, 3)
    wanted = module(x.to(next(module.parameters())))
    assert_close(sprat.from_torch(module, (4, 3)).forward(x.numpy()), wanted, 1e-5)


def test_a_hook_counts_and_the_module_is_left_as_it_was():
    module, x = t.Sequential(t.Linear(3, 3), t.BatchNorm1d(3)), torch.randn(2, 3)
    module[0].register_forward_hook(lambda module, x, y: y + 1)
    state = copy.deepcopy(module.state_dict())
    model = sprat.from_torch(module, 3)
    assert module[1].training
    assert all(torch.equal(state[name], tensor) for name, tensor in module.state_dict().items())
    assert_close(model.forward(x.numpy()), module.eval()(x), 1e-5)


def test_a_variational_module_draws_in_training_alone():
    model = sprat.from_torch(Written(lambda m, x: x + torch.randn_like(x) * 2), 2000)
    x = np.zeros((2, 2000), np.float32)
    assert not model.forward(x).any()
    assert model.forward(x, training=True).std() == pytest.approx(2, abs=0.1)


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 1)
    backward = staticmethod(lambda context, dy: -dy)


def assigning(conv, x):
    x[:, 0] = 0
    return x


def through_a_view(conv, x):
    x[:, 0].add_(1)
    return x


def recurrent(function, **settings):
    return Written(function, lstm=t.LSTM(3, 3, batch_first=True, **settings))


@pytest.mark.parametrize(
    ("layers", "complaint"),
    [
        ([t.ReLU(), t.RNN(3, 3)], r"Module 1 \(RNN\) calls rnn_tanh, which Sprat lacks"),
        ([recurrent(lambda m, x: m.lstm(x)[1][1][0])], "last cell state"),
        ([recurrent(lambda m, x: m.lstm(x, [x[None, :, 0]] * 2)[0])], r"0.lstm \(LSTM\) starts from a given"),
        ([t.Conv3d(1, 1, 1)], "calls conv3d"),
        ([Calling(lambda conv, x: torch.add(x, x, alpha=2))], "calls add in a way .*alpha"),
        ([t.MaxPool1d(2, ceil_mode=True)], "ceil_mode=True"),
        ([t.Upsample(scale_factor=2, mode="linear")], "nearest"),
        ([t.ConvTranspose1d(3, 3, 2, groups=3)], "groups"),
        ([t.Conv1d(8, 3, 1)], "channels last"),
        ([t.Linear(8, 3)], r"Module 0 \(Linear\) cannot run"),
        ([Calling(lambda conv, x: conv(x) if x.sum((1, 2))[0] > 0 else x)], "mixes the samples"),
        ([Calling(lambda conv, x: x * x.tolist()[0][0][0])], r"Module 0 \(Calling\) branches on"),
        ([Calling(lambda conv, x: x - x.mean(0))], "mixes the samples"),
        ([Calling(lambda conv, x: x.reshape(-1, 3))], "joins their axis"),
        ([Calling(lambda conv, x: x + torch.arange(len(x))[:, None, None])], "mixes the samples"),
        ([Calling(lambda conv, x: x + torch.randn(3))], "randn_like"),
        ([Calling(lambda conv, x: Reversal.apply(conv(x)))], "autograd.Function"),
        ([Calling(lambda conv, x: f.conv1d(x, conv.weight * 2))], "weights that are computed"),
        ([Calling(lambda conv, x: conv.bias)], "for every sample"),
        ([Calling(assigning)], "writes into"),
        ([Calling(through_a_view)], "computes something else"),
        ([Calling(lambda conv, x: x / len(x))], "computes something else"),
    ],
)
def test_what_sprat_cannot_do_is_refused(layers, complaint):
    with pytest.raises(ValueError, match=complaint):
        sprat.from_torch(t.Sequential(*layers), (8, 3))
