"""Random models that int8 can hold, and what their graphs in integers compute, in plain NumPy."""

import itertools

import numpy as np

from sprat import nn
from sprat.export.int8 import operations as ops
from sprat.export.int8.endings import Ending
from sprat.export.int8.joins import Pad
from sprat.graph.operations.elementwise import Broadcast
from sprat.graph.operations.views import Concatenate, Reshape, Slice

CHANNELS = 1, 2, 3, 4, 5, 8, 12, 16, 17, 20, 32


class Joined(nn.Module):
    def __init__(self, side):
        self.side = side

    def call(self, x):
        turned = x[:, ::-1]  # a view, which a later layer reads
        return np.concatenate(
            [x[..., 1:] if x.shape[-1] > 1 else x, np.tanh(self.side(x)) + self.side(turned)], -1
        )


class Gated(nn.Module):
    """By channel, by value or by position, and then less its input."""

    def __init__(self, side, kind):
        self.side, self.kind = side, kind

    def call(self, x):
        axes = tuple(range(1, x.ndim - 1))
        seen = [x.mean(axes, keepdims=True), x, x][self.kind]
        gate = np.tanh(self.side(seen))
        return gate * x - x


def _padded(widths):
    return nn.Lambda(lambda x: np.pad(x, [(0, 0), *widths]))


def _conv(rng, shape, outputs=None):
    """With `outputs`, it keeps the positions."""
    axes, inputs = len(shape) - 1, shape[-1]
    sizes = [3] * axes if rng.random() < 0.4 else rng.choice([1, 1, 2, 3, 5, 7, 18 // axes**2], axes).tolist()
    options = {"dilation": int(rng.choice([1, 1, 1, 2, 5])), "padding": "same"}
    groups = 1 if outputs else int(rng.choice([1, 1, 1, inputs, inputs, 2 - inputs % 2]))
    if not outputs:
        outputs = int(rng.choice(CHANNELS)) if groups == 1 else groups * int(rng.choice([1, 1, 1, 2, 3]))
        options["stride"] = tuple(rng.choice([1, 1, 1, 2, 3], axes).tolist())
        options["padding"] = [0, "same", "same", tuple(map(tuple, rng.integers(0, 4, (axes, 2)).tolist()))][
            rng.integers(4)
        ]
    return (nn.Conv1D if axes == 1 else nn.Conv2D)(inputs, outputs, tuple(sizes), groups=groups, **options)


def _block(rng, shape, kinds):
    channels, is_signal = shape[-1], len(shape) == 2
    activation = [nn.ReLU(), nn.ReLU(), nn.ReLU6(), nn.Clip(-0.5, 0.25), nn.Tanh(), nn.Dropout(0.1)][
        rng.integers(6)
    ]
    pools = (nn.MaxPool1D, nn.AvgPool1D) if is_signal else (nn.MaxPool2D, nn.AvgPool2D)
    match rng.integers(kinds):
        case 12 | 13 | 16 | 17 | 18:
            kind = int(rng.integers(3))
            return [Gated(nn.Dense(channels, 1 if kind == 2 else channels), kind), activation]
        case 14 | 19:
            return [_padded(rng.integers(0, 3, (len(shape), 2)).tolist())]
        case 15:
            return [nn.Upsample(2)]
        case 0 | 1:
            return [
                pools[rng.integers(2)](int(rng.choice([2, 2, 3, 6])), [None, None, 1, 2][rng.integers(4)])
            ]
        case 2 | 3:
            return [
                nn.Residual(_conv(rng, shape, 12), nn.ReLU(), _conv(rng, (*shape[:-1], 12), channels)),
                activation,
            ]
        case 4:
            return [Joined(_conv(rng, shape, 3))]
        case 5:
            return [nn.BatchNorm(channels), activation]
        case 6:
            return [nn.Dense(channels, int(rng.choice(CHANNELS))), activation]
        case 7 if not is_signal:
            return [nn.Lambda(lambda x: x.reshape(len(x), x.shape[1], -1))]
    return [_conv(rng, shape), activation]


def _spoil(rng, layer):
    """Weights that all have the greatest size, channels that are dead, and others that dwarf the rest."""
    w, outputs = layer.weight, layer.weight.shape[-1]
    match rng.integers(6):
        case 0:
            w[...] = np.sign(w) * abs(w).mean()
        case 1:
            w[...] = rng.choice([-1, 1], outputs) * outputs / w.size
        case 2:
            w[..., rng.random(outputs) < 0.6] = 0
            layer.bias[rng.random(outputs) < 0.2] = -1e3
        case 3:
            w *= 10 ** rng.uniform(-5, 1, outputs)
        case 4:
            w[..., rng.random(w.shape[-2]) < 0.5, :] = 0


def random_model(seed, spoiled=True):
    """A model, and samples to calibrate it on."""
    rng = np.random.default_rng(seed)
    positions = [(int(rng.integers(5, 150)),), tuple(rng.integers(1, 22, 2).tolist())][
        int(rng.random() < 0.6)
    ]
    shape = *positions, int(rng.choice(CHANNELS))
    std, mean = 10 ** rng.uniform(-2, 2, shape[-1]), rng.normal(0, 3, shape[-1])
    limits = (
        {"low": (mean - 2) * std, "high": (mean + rng.uniform(1, 5, shape[-1])) * std}
        if seed % 3 == 0
        else {}
    )
    layers, now = [nn.Standardize(mean * std, std, **limits)], shape
    for _ in range(rng.integers(1, 7)):
        try:
            block = nn.Sequential(*_block(rng, now, 20 if seed % 7 < 3 else 12))
            if np.prod(after := block.output_shape(now)) < 12_000:
                layers, now = [*layers, block], after
        except ValueError:  # its window does not fit
            continue
    if ending := [nn.Flatten, nn.Flatten, nn.GlobalAvgPool, nn.GlobalMaxPool, None][rng.integers(5)]:
        layers.append(ending())
        layers.append(nn.Dense(*layers[-1].output_shape(now), int(rng.choice([1, 2, 7, 10]))))
    model = nn.Sequential(*layers, input_shape=shape)
    model.task = ["classes", "binary", "values"][rng.integers(3)]
    model.task = "values" if model.task == "classes" and model.output_shape(shape)[-1] == 1 else model.task
    for _, layer in model.walk():
        if isinstance(layer, nn.Conv1D | nn.Conv2D | nn.Dense) and spoiled:
            _spoil(rng, layer)
        if isinstance(layer, nn.BatchNorm):
            layer.weight[...] = rng.normal(size=layer.weight.shape)
    return model, ((rng.standard_normal((12, *shape)) + mean) * std).astype(np.float32)


def _windows(op, x, zero=0):
    """`[row, column, i, j, channel]`"""
    x = np.pad(x.reshape(ops.image_shape(x.shape)), [*op.margins, (0, 0)], constant_values=zero)
    window = op.window
    views = np.lib.stride_tricks.sliding_window_view(x, (window.reach(0), window.reach(1)), (0, 1))
    return np.moveaxis(
        views[:: window.stride[0], :: window.stride[1], :, :: window.dilation[0], :: window.dilation[1]],
        2,
        -1,
    )


def _rounded(sums, scale):
    rounding, flat = scale.rounding, sums.reshape(-1, len(scale.offset))
    assert abs(flat).max() << rounding.lift < 2**31
    scaled = ((flat << rounding.lift) * scale.multiplier >> 32) + scale.offset
    assert abs(scaled).max() < 2**31
    return np.clip(scaled >> rounding.shift, rounding.low, rounding.high)


def _computed(node, x, *others):
    match op := node.op:
        case ops.Quantize(scale=None):
            with np.errstate(over="ignore"):
                steps = (x.reshape(-1, op.low.size) - op.low.astype(np.float32)) * op.gain.astype(np.float32)
            q = steps.clip(0, 255).astype(np.int64) - 128
            return q if op.limits is None else q.clip(*op.limits.T.astype(int))
        case ops.Quantize():
            q = _rounded(x.astype(np.int64), op.scale)
            return q if op.limits is None else q.clip(*op.limits.T.astype(int))
        case ops.Product():
            inputs, w = np.split(_windows(op, x, op.zero), op.groups, -1), np.split(op.weights, op.groups, -1)
            return _rounded(
                np.concatenate(list(map(np.tensordot, inputs, w, itertools.repeat(3))), -1), op.scale
            )
        case ops.Mix():
            return _rounded(np.tensordot(op.weights, [x, *others], 1), op.scale)
        case ops.Gate():
            return _rounded((x - op.zeros[0]) * (others[0] - op.zeros[1]), op.scale)
        case Pad():
            widths = [(op.before, op.after) if k == op.axis else (0, 0) for k in range(x.ndim)]
            return np.pad(x, widths, constant_values=op.filling)
        case Broadcast():
            return np.broadcast_to(x, node.shape)
        case ops.Pooled():
            return (
                _rounded(_windows(op, x).sum((2, 3)), op.scale) if op.scale else _windows(op, x).max((2, 3))
            )
        case ops.LookUp():
            return op.table[x + 128]
        case ops.Total():
            return (np.max if op.greatest else np.sum)(x.reshape(-1, x.shape[-1]), 0)
        case Concatenate():
            return np.concatenate([x, *others], op.axis)
        case Slice():
            return x[(slice(None),) * op.axis + (op.key,)]
        case Reshape():
            return x
    raise NotImplementedError(op)


def last_sums(graph, sample):
    """What the graph's ending reads."""
    (ending,), values = graph.outputs, {graph.inputs[0]: sample}
    assert isinstance(ending.op, Ending)
    for node in graph.nodes[1:-1]:
        values[node] = _computed(node, *[values[x] for x in node.inputs]).reshape(node.shape)
    return values[ending.inputs[0]].reshape(ending.shape)
