"""PyTorch: fused Adam, batches by tensor indexing, on one thread or all, in either memory format."""

import itertools
from functools import partial
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn as tnn

from benchmarks.own_layers import Formula, channels_last, functions_of, in_peer
from benchmarks.peers import repeated
from sprat import nn
from sprat.compiler.cpus import usable_cpus

FUNCTIONS = functions_of(torch, F) | {"sigmoid": torch.sigmoid}


class Apply(tnn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, tnn.ParameterList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def chain_shapes(layers, shape):
    return list(itertools.accumulate(layers, lambda shape, layer: layer.output_shape(shape), initial=shape))


def module(layers, shape, images):
    """The same architecture. With `images`, channels come first, and a signal is an image of height 1."""
    return tnn.Sequential(*map(partial(convert, images=images), layers, chain_shapes(layers, shape)))


ACTIVATIONS = {
    nn.ReLU: partial(tnn.ReLU, inplace=True),
    nn.LeakyReLU: partial(tnn.LeakyReLU, inplace=True),
    nn.Sigmoid: tnn.Sigmoid,
    nn.Tanh: tnn.Tanh,
    nn.GELU: tnn.GELU,
    nn.SiLU: tnn.SiLU,
    nn.Softmax: partial(tnn.Softmax, -1),
    nn.Flatten: tnn.Flatten,
}


def convert(layer, shape, images=False):
    spatial = images and len(shape) > 1

    def pair(size, otherwise=1):
        return size if len(shape) == 3 else (otherwise, size)

    match layer:
        case Formula():
            parts = [part_of_formula(part, shape, images) for part in layer.parts]
            if spatial:
                return Apply(
                    partial(layer.function, SimpleNamespace(**FUNCTIONS, channels=1, positions=(2, 3))),
                    *parts,
                )
            return Apply(lambda x, *parts: layer.function(channels_last(FUNCTIONS, x), x, *parts), *parts)
        case nn.Sequential():
            return module(layer, shape, images)
        case nn.GRU() | nn.LSTM():
            kind = tnn.GRU if isinstance(layer, nn.GRU) else tnn.LSTM
            cell = kind(layer.in_features, layer.hidden, batch_first=True, bidirectional=layer.bidirectional)
            return Apply(partial(recur, layer.sequence), cell)
        case nn.Dense():
            return tnn.Linear(layer.in_features, layer.out_features)
        case nn.Conv1D() | nn.Conv2D():
            # Even padding gives the same output size here, and saves PyTorch a copy.
            padding = [0] + [max(layer.margins(extent, axis)) for axis, extent in enumerate(shape[:-1])]
            sizes = pair(layer.kernel_size), pair(layer.stride), padding[-2:], pair(layer.dilation)
            return tnn.Conv2d(
                layer.in_channels, layer.out_channels, *sizes, layer.groups, layer.bias is not None
            )
        case nn.MaxPool1D() | nn.MaxPool2D() | nn.AvgPool1D() | nn.AvgPool2D():
            kind = tnn.MaxPool2d if isinstance(layer, nn.MaxPool1D | nn.MaxPool2D) else tnn.AvgPool2d
            return kind(pair(layer.size), pair(layer.stride or layer.size))
        case nn.BatchNorm():
            return (tnn.BatchNorm2d if spatial else tnn.BatchNorm1d)(layer.channels)
        case nn.RMSNorm():  # spelt out, since the ONNX exporter lacks it
            return Apply(
                lambda x, w: x * torch.rsqrt((x * x).mean(-1, True) + 1e-7) * w, torch.ones(shape[-1])
            )
        case nn.LayerNorm():
            return tnn.LayerNorm(layer.features)
        case nn.Dropout():
            return tnn.Dropout(layer.p)
        case nn.Standardize():
            mean, std = (torch.tensor(t).reshape(-1, *[1, 1] * spatial) for t in (layer.mean, layer.std))
            return Apply(lambda x: (x - mean) / std)
        case nn.Residual():
            branches = (module(branch, shape, images) for branch in (layer.layers, layer.shortcut))
            return Apply(lambda x, main, skip: main(x) + skip(x), *branches)
        case nn.GlobalAvgPool():
            return Apply(lambda x: x.mean((2, 3) if images else 1))
        case nn.Reshape():
            return Apply(lambda x: x.reshape(len(x), *layer.shape))
        case nn.Patches():
            cut = shape[0] // layer.size, layer.size, shape[1] // layer.size, -1
            return Apply(lambda x: x.reshape(len(x), *cut).transpose(2, 3).flatten(3).flatten(1, 2))
        case nn.Positions():
            return Apply(torch.add, torch.zeros(shape))
        case nn.ClassToken():
            return Apply(
                lambda x, token: torch.cat([token.expand(len(x), 1, -1), x], 1), torch.zeros(shape[-1])
            )
        case nn.FirstToken():
            return Apply(lambda x: x[:, 0])
        case nn.Attention():
            dim = layer.embed_dim
            return Apply(partial(attend, layer.num_heads), tnn.Linear(dim, 3 * dim), tnn.Linear(dim, dim))
    return ACTIVATIONS[type(layer)]()


def part_of_formula(part, shape, images):
    if isinstance(part, nn.Parameter):
        return torch.ones(shape[-1], *[1, 1] * (images and len(shape) > 1))
    return convert(part, shape, images)


def recur(sequence, x, cell):
    steps, last = cell(x[:, :, 0].transpose(1, 2) if x.ndim == 4 else x)
    if sequence:
        return steps
    last = last[0] if isinstance(cell, tnn.LSTM) else last
    return torch.cat([last[0], last[1]], -1) if cell.bidirectional else last[0]


def attend(heads, x, project, mix):
    q, k, v = project(x).reshape(*x.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4)
    return mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def transformer(model):
    """The ViT preset, with PyTorch's own fused blocks."""
    shapes = chain_shapes(model, model.input_shape)
    layers = []
    for layer, shape, following in zip(model, shapes, [*model[1:], None], strict=False):
        if not isinstance(layer, nn.Residual):
            layers.append(convert(layer, shape))
        elif isinstance(attention := layer.layers[1], nn.Attention):
            sizes = attention.embed_dim, attention.num_heads, following.layers[1].out_features, 0.0, "gelu"
            layers.append(tnn.TransformerEncoderLayer(*sizes, batch_first=True, norm_first=True))
    return tnn.Sequential(*layers)


def model_and_input(workload, x, memory_format=torch.contiguous_format):
    model, inputs = workload.model(), torch.from_numpy(x)
    if not workload.has_convolutions:
        is_vit = isinstance(model, nn.ViT)
        return (transformer(model) if is_vit else module(model, workload.shape, False)), inputs
    images = inputs if x.ndim == 4 else inputs[:, None]
    inputs = images.movedim(-1, 1).contiguous(memory_format=memory_format)
    return module(model, workload.shape, True).to(memory_format=memory_format), inputs


def runner(workload, call, x, y, threads, memory_format, compiled=False):
    model, inputs = model_and_input(workload, x, memory_format)
    labels, optimizer = torch.from_numpy(y), torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    logits = model[:-1] if isinstance(model[-1], tnn.Softmax) else model
    dy = torch.ones(len(x), workload.classes)
    weights = list(model.parameters())

    formula = callable(workload.loss) and in_peer(workload.loss, FUNCTIONS)

    def loss(batch, targets):
        return formula(logits(batch), targets).mean() if formula else F.cross_entropy(logits(batch), targets)

    loss = torch.compile(loss, dynamic=False) if compiled else loss

    def step(batch=inputs, targets=labels):
        optimizer.zero_grad()
        loss(batch, targets).backward()
        optimizer.step()

    def fit():
        for rows in torch.randperm(len(x)).split(workload.batch):
            step(inputs[rows], labels[rows])

    def backward():
        torch.autograd.grad(model(inputs), [inputs, *weights], dy)

    def predict():
        logits(inputs).argmax(1)

    inputs.requires_grad_(call == "backward")
    model.train(call != "predict")
    run = repeated({"fit": fit, "step": step, "backward": backward, "predict": predict}[call])

    def on_threads(repeats):
        torch.set_num_threads(threads)
        with torch.inference_mode(call == "predict"):
            run(repeats)

    return on_threads


def variants(workload, call, x, y):
    formats = {"": torch.contiguous_format}
    if workload.has_convolutions:
        formats[", channels last"] = torch.channels_last
    return {
        f"PyTorch, {threads} thread{'s' * (threads > 1)}{name}": partial(
            runner, workload, call, x, y, threads, layout
        )
        for threads in sorted({1, usable_cpus()})
        for name, layout in formats.items()
    }
