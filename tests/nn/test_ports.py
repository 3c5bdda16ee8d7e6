"""Models and losses as people port them from PyTorch or JAX, each beside its original."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from reference import assert_close

import sprat
from sprat import nn, ops

RNG = np.random.default_rng(0)
BATCH, TOKENS, WIDTH, WORDS = 5, 6, 8, 11
SIGNALS, TEXTS = RNG.standard_normal((BATCH, TOKENS, WIDTH)), RNG.integers(WORDS, size=(BATCH, TOKENS))
VECTORS, LABELS = SIGNALS[:, 0], TEXTS[:, 0] % 3


def drawn(*shape):
    return nn.Parameter(np.random.default_rng(shape).normal(0, 0.4, shape))


class Port(nn.Module):
    """`original` gives the mean loss in PyTorch, from the weights by name."""

    x, y = SIGNALS, VECTORS[:, :3]

    @staticmethod
    def loss(output, target):
        return (output - target) ** 2


class LanguageModel(Port):
    x, y = TEXTS, np.roll(TEXTS, 1, 1)

    def __init__(self):
        self.words, self.qkv = nn.Embedding(WORDS, WIDTH), nn.Dense(WIDTH, 3 * WIDTH, bias=False)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Dense(WIDTH, WIDTH), nn.GELU())

    def call(self, text):
        b, t = text.shape
        h = self.words(text)
        heads = (part.reshape(b, t, 2, 4).transpose(0, 2, 1, 3) for part in np.split(self.qkv(h), 3, -1))
        q, k, v = (part.reshape(b * 2, t, 4) for part in heads)
        scores = np.where(np.tril(np.ones((t, t))) == 0, -np.inf, q @ k.swapaxes(-2, -1) / math.sqrt(4))
        h = h + (ops.softmax(scores) @ v).reshape(b, 2, t, 4).swapaxes(1, 2).reshape(b, t, -1)
        return (self.mlp(h.reshape(-1, WIDTH)) @ self.words.weight.T).reshape(b, t, -1)

    @staticmethod
    def loss(logits, target):
        log_p = ops.log_softmax(logits.reshape(-1, WORDS))
        return -log_p[np.arange(len(log_p)), target.reshape(-1)]

    def original(self, w, text, target):
        h = w["words.weight"][text]
        qkv = (part.view(BATCH, TOKENS, 2, 4).transpose(1, 2) for part in (h @ w["qkv.weight"]).chunk(3, -1))
        h = h + F.scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2).flatten(2)
        h = F.layer_norm(h, [WIDTH], w["mlp.0.weight"], w["mlp.0.bias"]) @ w["mlp.1.weight"] + w["mlp.1.bias"]
        logits = F.gelu(h, approximate="tanh") @ w["words.weight"].T
        return F.cross_entropy(logits.view(-1, WORDS), target.view(-1))


class EachFrame(Port):
    def __init__(self):
        self.frame = nn.Sequential(nn.Conv1D(2, 3, 3), nn.BatchNorm(3), nn.GlobalMaxPool())

    def call(self, x):
        return self.frame(x.reshape(-1, 4, 2)).reshape(len(x), TOKENS, -1).mean(1)

    def original(self, w, x, target):
        h = F.conv1d(x.view(-1, 4, 2).mT, w["frame.0.weight"].permute(2, 1, 0), w["frame.0.bias"])
        h = F.batch_norm(h, None, None, w["frame.1.weight"], w["frame.1.bias"], training=True)
        return F.mse_loss(h.amax(2).view(BATCH, TOKENS, -1).mean(1), target)


class Experts(Port):
    def __init__(self):
        self.gate, self.experts = drawn(WIDTH, 4), drawn(4, WIDTH, 3)

    def call(self, x):
        tokens = x.reshape(-1, WIDTH)
        gates = ops.softmax(tokens @ self.gate)
        chosen = ops.one_hot(gates.argmax(-1), 4) * gates
        return np.einsum("ne,nd,edo->no", chosen, tokens, self.experts).reshape(len(x), -1, 3).sum(1)

    def original(self, w, x, target):
        tokens = x.view(-1, WIDTH)
        gate, number = (tokens @ w["gate"]).softmax(-1).max(-1)
        mixed = gate[:, None] * (tokens[:, None] @ w["experts"][number])[:, 0]
        return F.mse_loss(mixed.view(BATCH, -1, 3).sum(1), target)


class OwnCell(Port):
    x = SIGNALS, TEXTS[:, 0] % TOKENS

    def __init__(self):
        self.w, self.u = drawn(WIDTH, 3), drawn(3, 3)

    def call(self, x, last):
        h, states = np.zeros((x.shape[0], 3)), []
        for t in range(x.shape[1]):
            states.append(h := np.tanh(x[:, t] @ self.w + h @ self.u))
        return np.stack(states, axis=1)[np.arange(len(x)), last]

    def original(self, w, x, last, target):
        cell = torch.nn.RNN(WIDTH, 3, bias=False, batch_first=True).double()
        states, _ = torch.func.functional_call(cell, {"weight_ih_l0": w["w"].T, "weight_hh_l0": w["u"].T}, x)
        return F.mse_loss(states[torch.arange(BATCH), last], target)


class Mixture(Port):
    x, y = VECTORS, SIGNALS[:, 1, :1]

    def __init__(self):
        self.w = drawn(WIDTH, 9)

    def call(self, x):
        return tuple(np.split(x @ self.w, 3, axis=1))

    @staticmethod
    def loss(output, target):
        logits, mean, log_std = output
        density = -0.5 * ((target - mean) / np.exp(log_std)) ** 2 - log_std - 0.5 * np.log(2 * np.pi)
        return -np.logaddexp.reduce(ops.log_softmax(logits) + density, axis=1)

    def original(self, w, x, target):
        logits, mean, log_std = (x @ w["w"]).chunk(3, 1)
        kinds = torch.distributions
        mixture = kinds.MixtureSameFamily(kinds.Categorical(logits=logits), kinds.Normal(mean, log_std.exp()))
        return -mixture.log_prob(target[:, 0]).mean()


class Triplets(Port):
    def __init__(self):
        self.w = drawn(WIDTH, 4)

    def call(self, x):
        codes = x[:, :3].reshape(-1, WIDTH) @ self.w
        return (codes / np.linalg.norm(codes, axis=1, keepdims=True).clip(1e-12)).reshape(-1, 3, 4)

    @staticmethod
    def loss(codes, _):
        near, far = (np.linalg.norm(codes[:, 0] - codes[:, k], axis=-1) for k in (1, 2))
        return np.maximum(near - far + 1, 0)

    def original(self, w, x, _):
        return F.triplet_margin_loss(*F.normalize(x[:, :3] @ w["w"], dim=-1).unbind(1), eps=0)


class Coupling(Port):
    x = VECTORS

    def __init__(self):
        self.w, self.order = drawn(4, 8), np.random.default_rng(1).permutation(WIDTH)

    def call(self, x):
        kept, moved = x[:, self.order][:, ::2], x[:, self.order][:, 1::2]
        scale, shift = np.split(kept @ self.w, 2, 1)
        return np.hstack([kept, moved * np.exp(np.tanh(scale)) + shift]), np.tanh(scale).sum(1)

    @staticmethod
    def loss(output, _):
        return 0.5 * np.square(output[0]).sum(1) - output[1]

    def original(self, w, x, _):
        kept, moved = x[:, self.order].view(-1, 4, 2).unbind(2)
        scale, shift = (kept @ w["w"]).chunk(2, 1)
        z = torch.cat([kept, moved * scale.tanh().exp() + shift], 1)
        return (0.5 * z.square().sum(1) - scale.tanh().sum(1)).mean()


class Rotary(Port):
    y = SIGNALS[:, :, :TOKENS]

    def __init__(self):
        self.w = drawn(WIDTH, WIDTH)
        self.angles = np.outer(np.arange(TOKENS), 100.0 ** -np.linspace(0, 1, 4))

    def call(self, x):
        even, odd = (x @ self.w)[..., 0::2], (x @ self.w)[..., 1::2]
        cos, sin = np.cos(self.angles), np.sin(self.angles)
        turned = np.stack([even * cos - odd * sin, even * sin + odd * cos], -1).reshape(*x.shape)
        return np.einsum("...qd,...kd->...qk", turned, x)

    def original(self, w, x, target):
        pairs = torch.view_as_complex((x @ w["w"]).view(BATCH, TOKENS, 4, 2))
        turned = torch.view_as_real(pairs * torch.tensor(np.exp(1j * self.angles))).flatten(2)
        return F.mse_loss(turned @ x.mT, target)


class GroupNorm(Port):
    def __init__(self):
        self.w, self.gain = drawn(WIDTH, WIDTH), drawn(WIDTH)

    def call(self, x):
        groups = (x @ self.w).transpose(0, 2, 1).reshape(len(x) * 2, -1)
        normal = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5)
        return (normal.reshape(-1, WIDTH, TOKENS) * self.gain[:, None])[:, :3, 0]

    def original(self, w, x, target):
        return F.mse_loss(F.group_norm((x @ w["w"]).mT, 2, w["gain"])[:, :3, 0], target)


class Survival(Port):
    x, y = VECTORS, LABELS

    def __init__(self):
        self.w = drawn(WIDTH, 3)

    def call(self, x):
        return x @ self.w

    @staticmethod
    def loss(logits, when):
        hazard = 1 / (1 + np.exp(-logits))
        alive = np.pad(np.cumprod(1 - hazard, axis=1), ((0, 0), (1, 0)), constant_values=1)[:, :-1]
        return -np.log(np.take_along_axis(alive * hazard, when[:, None], axis=1))

    def original(self, w, x, when):
        logits, steps = x @ w["w"], torch.arange(3)
        each = F.binary_cross_entropy_with_logits(logits, (steps == when[:, None]).double(), reduction="none")
        return (each * (steps <= when[:, None])).sum(1).mean()


class Factorization(Port):
    x, y = TEXTS, LABELS % 2

    def __init__(self):
        self.factors, self.linear = drawn(WORDS, 4), drawn(WORDS)

    def call(self, fields):
        v = self.factors[fields]
        pairs = 0.5 * (v.sum(1) ** 2 - (v**2).sum(1)).sum(1)
        return pairs + self.linear[fields].sum(1)

    @staticmethod
    def loss(logit, target):
        return np.maximum(logit, 0) - logit * target + np.log1p(np.exp(-np.abs(logit)))

    def original(self, w, fields, target):
        v = w["factors"][fields]
        logit = (v @ v.mT).triu(1).sum((1, 2)) + w["linear"][fields].sum(1)
        return F.binary_cross_entropy_with_logits(logit, target.double())


class Chain(Port):
    """A conditional random field."""

    y = TEXTS % 3

    def __init__(self):
        self.w, self.moves = drawn(WIDTH, 3), drawn(3, 3)

    def call(self, x):
        return x @ self.w, self.moves

    @staticmethod
    def loss(output, tags):
        (scores, moves), chosen = output, ops.one_hot(tags, 3)
        total = scores[:, 0]
        for t in range(1, TOKENS):
            total = np.logaddexp.reduce(total[:, :, None] + moves, axis=1) + scores[:, t]
        path = (scores * chosen).sum((1, 2)) + np.einsum(
            "bti,ij,btj->b", chosen[:, :-1], moves, chosen[:, 1:]
        )
        return np.logaddexp.reduce(total, axis=1) - path

    def original(self, w, x, tags):
        scores, paths = x @ w["w"], torch.cartesian_prod(*[torch.arange(3)] * TOKENS)
        every = scores[:, torch.arange(TOKENS), paths].sum(2) + w["moves"][paths[:, :-1], paths[:, 1:]].sum(1)
        return F.cross_entropy(every, tags @ 3 ** torch.arange(TOKENS).flip(0))


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[] if kind is LanguageModel else pytest.mark.slow)
        for kind in Port.__subclasses__()
    ],
)
def test_a_port_has_the_loss_and_the_gradients_of_its_original(kind, tmp_path):
    model, inputs = kind(), kind.x if isinstance(kind.x, tuple) else [kind.x]
    before = {name: each.value.copy() for name, each in model.named_parameters().items() if each.learned}
    weights = {
        name: torch.tensor(array, dtype=torch.float64).requires_grad_() for name, array in before.items()
    }
    wanted = model.original(weights, *map(torch.tensor, [*inputs, kind.y]))
    wanted.backward()
    loss = sprat.Trainer(model, sprat.SGD(1), kind.loss).step(kind.x, kind.y)
    assert loss == pytest.approx(wanted.item(), rel=1e-5)
    after = model.state_dict()
    steps = np.concatenate([(before[name] - after[name]).ravel() for name in weights])
    assert_close(steps, torch.cat([weight.grad.flatten() for weight in weights.values()]).numpy())
    model.save(tmp_path / "model")  # which compares the file's graph with the model's
