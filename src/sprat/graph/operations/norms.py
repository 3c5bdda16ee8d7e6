"""Scaling and normalisation, with PyTorch's arithmetic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprat.compiler import Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import framed, plain
from sprat.graph.node import Backward, Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.graph.operations.elementwise import Map
from sprat.kernels import batch_norm as bn
from sprat.kernels.activation import LINEAR, Activation
from sprat.kernels.channels import by_channel


def _checked(kind: str, x: Node, w: Node) -> Shape:
    if x.shape[-1:] != w.shape:
        remedy = f"Use {kind}({x.shape[-1]})." if x.shape else "Give them an axis: x[:, None]."
        raise ShapeError(
            f"takes {w.size} channels but receives {(x.shape or ['single numbers'])[-1]}. {remedy}"
        )
    return x.shape


@dataclass(frozen=True)
class Standardize(Op):
    """Takes x, mean and std, and perhaps a low and a high limit for x."""

    def shape(self, x: Node, mean: Node, *_: Node) -> Shape:
        if not x.shape or mean.size not in (1, x.shape[-1]):
            found = x.shape[-1] if x.shape else "none"
            raise ShapeError(f"scales {mean.size} channels but receives {found}, in the shape {x.shape}.")
        return x.shape

    def formula(self, x: Any, mean: Any, std: Any, *limits: Any) -> Any:
        if limits:  # infinity less itself is NaN, so that the limits do not hide it
            x = np.clip(x, limits[0], limits[1]) + (x - x).through(Map("stop_gradient"))
        return (x - mean) / std


@dataclass(frozen=True)
class LayerNorm(Op):
    """Over the last axis. Without a bias it is the RMS norm, which leaves the mean in."""

    eps: float

    def shape(self, x: Node, w: Node, bias: Node | None = None) -> Shape:
        return _checked("LayerNorm" if bias else "RMSNorm", x, w)

    def formula(self, x: Any, w: Any, bias: Any = None) -> Any:
        x = x if bias is None else x - x.mean(-1, keepdims=True)
        y = x * (1 / np.sqrt((x * x).mean(-1, keepdims=True) + self.eps)) * w
        return y if bias is None else y + bias


@dataclass(frozen=True)
class BatchNorm(Op):
    """Takes x, weight, bias, and the running mean and variance. It uses the batch's own while it learns."""

    eps: float
    momentum: float
    activation: Activation = LINEAR
    needs_batch = needs_whole_batch = True

    def shape(self, x: Node, w: Node, *_: Node) -> Shape:
        return _checked("BatchNorm", x, w)

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        norm, backward = self.measure(builder, inputs, wanted)
        y = builder.like(inputs[0])
        builder.call(bn.batch_norm, by_channel(y), by_channel(inputs[0]), norm)
        return y, backward

    def measure(self, builder: Builder, inputs: Tensors, wanted: Wanted) -> tuple[bn.Norm, Backward]:
        """All of `lower` but the storing of y."""
        program, batch = builder.program, builder.batch
        x, (w, b, *tracked) = inputs[0], map(plain, inputs[1:])
        running, channels, positions = bn.Running(*tracked), w.size, by_channel(x).shape[1]
        learning = builder.training and wanted[1]
        statistics = program.empty((4, channels))
        norm = bn.Norm(statistics, b, self.activation)
        if learning:
            moments = program.empty((2, channels))
            program.call(bn.shard_moments, moments, x, batch)
            program.barrier()
            moments, capacity = program.all_shards(moments), builder.layout.shard_size
            program.call(
                bn.batch_statistics, statistics, moments, running, w, batch, capacity, positions, self.eps
            )
            with program.only(0):
                program.call(bn.track_statistics, running, statistics, batch, positions, self.momentum)
        else:
            program.call(bn.running_statistics, statistics, running, w, self.eps)

        def backward(dy: Tensor) -> list[Tensor | None]:
            sums = [program.empty((channels,)), program.empty((channels,))] if wanted[1] else []  # dw, db
            means = None
            if sums:
                program.call(bn.batch_norm_parameters, sums[0], sums[1], dy, x, norm)
            if learning and wanted[0]:
                program.barrier()
                for share in sums:  # other shards read them
                    builder.sums.hold(share)
                means, (dw, db) = program.empty((2, channels)), map(program.all_shards, sums)
                program.call(bn.batch_norm_means, means, dw, db, statistics, batch, positions)
            dx = builder.sums.writable(dy) if wanted[0] else None
            if dx:
                program.call(bn.batch_norm_backward, dx, x, norm, means, batch)
            return [dx, *map(framed, sums)]

        return norm, backward
