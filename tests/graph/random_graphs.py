"""Random models with branches and formulas, each step written once for NumPy and once for PyTorch."""

import numpy as np
import torch
import torch.nn.functional as F
from reference import Twin

from sprat import nn, ops

SIZES = 1, 2, 3, 5, 8, 9, 17
UNARY = [
    (np.tanh, torch.tanh),
    (np.sin, torch.sin),
    (np.cos, torch.cos),
    (np.abs, torch.abs),
    (np.square, torch.square),
    (ops.sigmoid, torch.sigmoid),
    (ops.softplus, F.softplus),
    (lambda x: np.maximum(x, 0), F.relu),
    (lambda x: np.exp(-x * x), lambda x: torch.exp(-x * x)),
    (lambda x: np.log(x**2 + 1), lambda x: torch.log(x**2 + 1)),
    (lambda x: np.log1p(abs(x)), lambda x: torch.log1p(abs(x))),
    (lambda x: np.sqrt(x * x + 0.5), lambda x: torch.sqrt(x * x + 0.5)),
    (lambda x: (1.5 + np.tanh(x)) ** 1.3, lambda x: (1.5 + torch.tanh(x)) ** 1.3),
    (lambda x: np.clip(x, -0.7, 0.9), lambda x: x.clamp(-0.7, 0.9)),
    (lambda x: np.where(x > 0.1, x * 2, 1 - x), lambda x: torch.where(x > 0.1, x * 2, 1 - x)),
    (lambda x: x * ops.stop_gradient(np.tanh(x)), lambda x: x * torch.tanh(x).detach()),
]
BINARY = [
    (np.add, torch.add),
    (np.add, torch.add),
    (np.subtract, torch.sub),
    (np.multiply, torch.mul),
    (lambda a, b: a / (2 + b * b), lambda a, b: a / (2 + b * b)),
    (np.maximum, torch.maximum),
    (np.minimum, torch.minimum),
]


def _centred(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.1)


def _centred_in_torch(x, axis):
    return (x - x.mean(axis, keepdim=True)) / torch.sqrt(x.var(axis, keepdim=True, correction=0) + 0.1)


ALONG = [
    (lambda x, k: x.sum(k, keepdims=True) / 2, lambda x, k: x.sum(k, keepdim=True) / 2),
    (lambda x, k: np.mean(x, axis=k), lambda x, k: x.mean(k)),
    (lambda x, k: np.max(x, k), lambda x, k: x.amax(k)),
    (lambda x, k: x - x.max(k, keepdims=True), lambda x, k: x - x.amax(k, keepdim=True)),
    (ops.softmax, torch.softmax),
    (ops.log_softmax, torch.log_softmax),
    (_centred, _centred_in_torch),
    (np.flip, lambda x, k: x.flip(k)),
    (lambda x, k: np.swapaxes(x, k, -1), lambda x, k: x.transpose(k, -1)),
    (lambda x, k: np.moveaxis(x, k, 1)[:, ::2], lambda x, k: x.movedim(k, 1)[:, ::2]),
    (lambda x, k: np.moveaxis(x, k, -1)[..., -1], lambda x, k: x.movedim(k, -1)[..., -1]),
    (lambda x, k: np.concatenate([x, -x], k), lambda x, k: torch.cat([x, -x], k)),
    (lambda x, k: np.stack([x, x * x], k), lambda x, k: torch.stack([x, x * x], k)),
    (lambda x, k: np.repeat(x, 2, k), lambda x, k: x.repeat_interleave(2, k)),
    (lambda x, k: x.reshape(len(x), -1), lambda x, k: x.reshape(len(x), -1)),
]


class RandomGraph(nn.Module):
    """`steps` are (places of the arguments, the step in NumPy, the same in PyTorch with a `Twin` first)."""

    def __init__(self, seed, outputs=None):
        self.rng, self.parts, self.steps = np.random.default_rng(seed), [], []
        self.known = [
            tuple(self.pick(*SIZES) for _ in range(self.pick(1, 2, 2, 3))) for _ in range(self.pick(1, 2))
        ]
        self.count = self.pick(0, 7, 20)
        self.known += [self.pick((), self.known[0][:1])] if self.count else []
        self.input_shape = tuple(self.known) if len(self.known) > 1 else self.known[0]
        self.n_inputs = len(self.known)
        self.usable = list(range(self.n_inputs - bool(self.count)))
        if self.count:
            self.through(nn.Embedding(self.count, self.pick(*SIZES)), self.n_inputs - 1)
        for _ in range(self.pick(4, 7, 10)):
            grow = self.pick(
                self.unary,
                self.binary,
                self.binary,
                self.along,
                self.along,
                self.weighted,
                self.layer,
                self.layer,
                self.product,
            )
            grow(self.pick(*self.usable, *self.usable[-2:] * 3))
        read = {place for places, _, _ in self.steps for place in places}
        self.ends = [place for place in self.usable if place not in read]
        width = sum(int(np.prod(self.known[place])) for place in self.ends)
        self.head, self.gives_two = nn.Dense(width, outputs or 3), outputs is None and self.pick(False, True)
        self.task = "values"

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def keep(self, member):
        self.parts.append(member)
        return member

    def parameter(self, shape):
        return self.keep(nn.Parameter(self.rng.normal(0, 0.5, shape)))

    def step(self, places, in_numpy, in_torch, shape=None):
        if shape is None:
            shape = in_numpy(*[np.ones((2, *self.known[place])) for place in places]).shape[1:]
        if np.prod(shape) <= 600 and len(shape) <= 4:
            self.steps.append((places, in_numpy, in_torch))
            self.usable.append(len(self.known))
            self.known.append(tuple(shape))

    def through(self, layer, place):
        self.keep(layer)
        self.step(
            [place],
            layer,
            lambda twin, x, training: twin.apply(layer, x, training),
            layer.output_shape(self.known[place]),
        )

    def unary(self, place):
        ours, theirs = self.pick(*UNARY)
        self.step([place], ours, lambda twin, x, training: theirs(x))

    def binary(self, place):
        shape, (ours, theirs) = self.known[place], self.pick(*BINARY)
        fitting = [
            k
            for k in self.usable
            if len(self.known[k]) == len(shape)
            and all(1 in pair or pair[0] == pair[1] for pair in zip(shape, self.known[k], strict=True))
        ]
        self.step([place, self.pick(*fitting)], ours, lambda twin, a, b, training: theirs(a, b))

    def along(self, place):
        if rank := len(self.known[place]):
            axis, (ours, theirs) = int(self.rng.integers(rank)) + 1, self.pick(*ALONG)
            self.step([place], lambda x: ours(x, axis), lambda twin, x, training: theirs(x, axis))

    def weighted(self, place):
        shape = self.known[place]
        weight = self.parameter([self.pick(n, n, 1) for n in shape[self.rng.integers(len(shape) + 1) :]])
        (ours, theirs), (of_ours, of_theirs) = (
            self.pick(*BINARY),
            self.pick(*UNARY[:3], (lambda w: w, lambda w: w)),
        )
        self.step(
            [place],
            lambda x: ours(x, of_ours(weight)),
            lambda twin, x, training: theirs(x, of_theirs(twin.copy(weight.value))),
        )

    def product(self, place):
        if not (shape := self.known[place]):
            return
        if len(shape) > 1 and self.pick(False, True):
            self.step([place], lambda x: x @ x.mT / 4, lambda twin, x, training: x @ x.mT / 4)
            return
        axes = "ijkl"[: len(shape)]
        summed, weight = self.pick(*axes), None
        subscripts = f"b{axes},z{summed}->b{axes.replace(summed, 'z')}"
        weight = self.parameter((self.pick(*SIZES), shape[axes.index(summed)]))
        if summed == axes[-1] and self.pick(False, True):
            self.step(
                [place], lambda x: x @ weight.T, lambda twin, x, training: x @ twin.copy(weight.value).T
            )
        else:
            self.step(
                [place],
                lambda x: np.einsum(subscripts, x, weight),
                lambda twin, x, training: torch.einsum(subscripts, x, twin.copy(weight.value)),
            )

    def layer(self, place):
        if not (shape := self.known[place]):
            return
        width, other, pick = shape[-1], self.pick(*SIZES), self.pick
        options = [lambda: nn.Dense(width, other), lambda: nn.Dense(width, width), nn.GELU, nn.HardSwish]
        options += [lambda: nn.LayerNorm(width), lambda: nn.BatchNorm(width)] * (width > 2)
        recurrent = pick(nn.GRU, nn.LSTM)
        if len(shape) == 2:
            options += [
                lambda: recurrent(width, other, sequence=pick(False, True), bidirectional=pick(False, True)),
                lambda: recurrent(width, width, sequence=True),
                lambda: nn.Conv1D(width, other, 3, padding="causal", stride=pick(1, 2), dilation=pick(1, 2)),
                lambda: nn.Attention(width, pick(1, width), causal=pick(False, True)),
            ]
        if len(shape) in (2, 3):
            transposed = (nn.ConvTranspose1D, nn.ConvTranspose2D)[len(shape) - 2]
            options += [
                lambda: transposed(
                    width, pick(1, 3), pick(3, 4), stride=pick(1, 2, 3), padding=pick(0, 1, "same")
                ),
                lambda: nn.Upsample(2),
                nn.GlobalAvgPool,
            ]
        self.through(layer := pick(*options)(), place)
        if self.known[-1][-1:] == shape[-1:] and len(self.known[-1]) == len(shape) and pick(False, True):
            self.through(layer, len(self.known) - 1)  # a second call, with the same weights

    def call(self, *inputs):
        values = list(inputs)
        for places, step, _ in self.steps:
            values.append(step(*[values[place] for place in places]))
        y = self.head(
            np.concatenate([values[k].reshape(len(inputs[0]), -1) for k in self.ends], axis=1) * 0.25
        )
        return (y, values[-1]) if self.gives_two else y

    def in_pytorch(self, twin, inputs, training):
        values = list(inputs)
        for places, _, step in self.steps:
            values.append(step(twin, *[values[place] for place in places], training=training))
        y = twin.apply(
            self.head,
            torch.cat([values[k].reshape(len(inputs[0]), -1) for k in self.ends], 1) * 0.25,
            training,
        )
        return (y, values[-1]) if self.gives_two else y

    def samples(self, count, rng):
        arrays = [rng.standard_normal((count, *shape), np.float32) for shape in self.known[: self.n_inputs]]
        if self.count:
            arrays[-1] = rng.integers(0, self.count, arrays[-1].shape)
        return tuple(arrays) if len(arrays) > 1 else arrays[0]


class OnRows(nn.Module):
    """Takes several of a graph's samples as one, which it folds into the batch."""

    def __init__(self, graph):
        self.inner = graph

    def call(self, *inputs):
        outputs = as_tuple(self.inner(*[x.reshape(-1, *x.shape[2:]) for x in inputs]))
        return tuple(y.reshape(*inputs[0].shape[:2], *y.shape[1:]) for y in outputs)


def as_tuple(side):
    return side if isinstance(side, tuple) else (side,)


class GraphTwin(Twin):
    def __call__(self, x, training=True):
        inputs = [
            part if torch.is_tensor(part) else torch.tensor(part, dtype=torch.float64) for part in as_tuple(x)
        ]
        return self.model.in_pytorch(self, inputs, training)
