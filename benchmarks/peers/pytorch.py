"""PyTorch: fused Adam, batches by tensor indexing, on one thread or all, in either memory format."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn as tnn

from sprat import nn
from sprat.compiler.cpus import usable_cpus
from sprat.nn.shapes import chain_shapes


class Apply(tnn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, tnn.ParameterList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def module(layers, shape):
    """The same architecture, with channels first where there are convolutions."""
    return tnn.Sequential(*map(convert, layers, chain_shapes(layers, shape)))


def convert(layer, shape):
    axes = len(shape) - 1
    match layer:
        case nn.Dense():
            return tnn.Linear(layer.in_features, layer.out_features)
        case nn.Conv1D() | nn.Conv2D():
            # Even padding gives the same output size here, and saves PyTorch a copy.
            padding = [max(layer.margins(extent, axis)) for axis, extent in enumerate(shape[:-1])]
            sizes = layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, padding
            return (tnn.Conv1d, tnn.Conv2d)[axes - 1](
                *sizes, groups=layer.groups, bias=layer.bias is not None
            )
        case nn.MaxPool1D() | nn.MaxPool2D():
            return (tnn.MaxPool1d, tnn.MaxPool2d)[axes - 1](layer.size)
        case nn.BatchNorm():
            return (tnn.BatchNorm2d if axes == 2 else tnn.BatchNorm1d)(layer.channels)
        case nn.Residual():
            return Apply(
                lambda x, main, skip: main(x) + skip(x),
                module(layer.layers, shape),
                module(layer.shortcut, shape),
            )
        case nn.GlobalAvgPool():
            return Apply(lambda x: x.mean(tuple(range(2, x.ndim))))
        case nn.Flatten():
            return tnn.Flatten()
        case nn.ReLU():
            return tnn.ReLU(inplace=True)
    raise NotImplementedError(layer)


def transformer(model):
    attentions = [layer for _, layer in model.walk() if isinstance(layer, nn.Attention)]
    embed, widen, *_, head = (layer for _, layer in model.walk() if isinstance(layer, nn.Dense))
    dim, has_token = embed.out_features, isinstance(model[1], nn.ClassToken)
    sizes = dim, attentions[0].num_heads, widen.out_features, 0.0, "gelu"
    return tnn.Sequential(
        convert(embed, ()),
        *[Apply(lambda x, token: torch.cat([token.expand(len(x), 1, dim), x], 1), torch.zeros(dim))]
        * has_token,
        Apply(torch.add, torch.zeros(model.input_shape[0] + has_token, dim)),
        *[tnn.TransformerEncoderLayer(*sizes, batch_first=True, norm_first=True) for _ in attentions],
        tnn.LayerNorm(dim),
        Apply(lambda x: x[:, 0] if has_token else x.mean(1)),
        convert(head, ()),
    )


def model_and_input(workload, x, memory_format=torch.contiguous_format):
    model = workload.model()
    if isinstance(model, nn.ViT):
        return transformer(model), torch.from_numpy(x)
    inputs = torch.from_numpy(x).movedim(-1, 1).contiguous(memory_format=memory_format)
    return module(model, workload.shape).to(memory_format=memory_format), inputs


def trainer(workload, x, y, threads, memory_format, compiled=False):
    model, inputs = model_and_input(workload, x, memory_format)
    labels, optimizer = torch.from_numpy(y), torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def loss(batch, targets):
        return F.cross_entropy(model(batch), targets)

    loss = torch.compile(loss, dynamic=False) if compiled else loss

    def train(epochs):
        torch.set_num_threads(threads)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).view(-1, workload.batch):
                optimizer.zero_grad()
                loss(inputs[rows], labels[rows]).backward()
                optimizer.step()

    return train


def variants(workload, x, y):
    formats = {"": torch.contiguous_format} | (
        {", channels last": torch.channels_last} if x.ndim == 4 else {}
    )
    return {
        f"PyTorch, {threads} thread{'s' * (threads > 1)}{name}": partial(
            trainer, workload, x, y, threads, layout
        )
        for threads in sorted({1, usable_cpus()})
        for name, layout in formats.items()
    }
