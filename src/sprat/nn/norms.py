"""Normalisation layers, with PyTorch's arithmetic and defaults."""

from sprat.arrays import real_number, whole_number
from sprat.compiler import Shape, Tensor
from sprat.kernels import batch_norm as bn
from sprat.kernels.layer_norm import layer_norm, layer_norm_backward, layer_norm_parameters
from sprat.nn.activations import absorb_activation
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.parameter import Parameter, Weight, ones, zeros


class Norm(Layer):
    weight = Weight()
    bias = Weight()

    def __init__(self, size: int, eps: float) -> None:
        self.eps = real_number(eps, "eps", 0)
        self._declared = {"weight": Parameter((size,), ones), "bias": Parameter((size,), zeros)}

    @property
    def features(self) -> int:
        return self._declared["weight"].shape[0]

    def output_shape(self, shape: Shape) -> Shape:
        if shape[-1] != self.features:
            remedy = f"Use {type(self).__name__}({shape[-1]})."
            raise ShapeError(f"takes {self.features} channels but receives {shape[-1]}. {remedy}")
        return shape


class LayerNorm(Norm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, over the last axis of each sample."""

    def __init__(self, features: int, *, eps: float = 1e-5) -> None:
        super().__init__(whole_number(features, "features"), eps)

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y, moments = graph.like(x), graph.empty((*x.shape[1:-2], 2))
        w, b = graph.weight(self._declared["weight"]), graph.optional(self._declared.get("bias"))
        graph.call(layer_norm, y, moments, x, w, b, self.eps)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            if gradients := tuple(filter(None, map(graph.gradient, self._declared.values()))):
                graph.call(layer_norm_parameters, gradients, dy, moments, x)
            if wants_dx:
                graph.call(layer_norm_backward, dy, moments, x, w, b is not None)
            return dy

        return y, backward


class RMSNorm(LayerNorm):
    """y = x / sqrt(mean(x^2) + eps) * weight, over the last axis of each sample."""

    def __init__(self, features: int, *, eps: float = 2.0**-23) -> None:
        super().__init__(features, eps=eps)
        self._declared = {"weight": self._declared["weight"]}


class BatchNorm(Norm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias for each channel.

    Training takes mean and variance over the whole batch and all positions, on any number of
    threads, and moves the running statistics by `momentum`. Those are used in inference, when the
    layer is frozen, and for a batch that has only one value a channel.
    """

    running_mean = Weight()
    running_var = Weight()

    def __init__(self, channels: int, *, momentum: float = 0.1, eps: float = 1e-5) -> None:
        super().__init__(whole_number(channels, "channels"), eps)
        self.momentum = real_number(momentum, "momentum", 0, 1)
        self._declared = {
            **self._declared,
            "running_mean": Parameter((self.channels,), zeros, learned=False),
            "running_var": Parameter((self.channels,), ones, learned=False),
        }

    @property
    def channels(self) -> int:
        return self.features

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        program, batch, channels = graph.program, graph.batch, self.channels
        w, b, *tracked = map(graph.weight, self._declared.values())
        running, positions = bn.Running(*tracked), x.size // (graph.layout.shard_size * channels)
        activation, learning = absorb_activation(graph), graph.training and not graph.frozen
        y, statistics = graph.like(x), program.empty((4, channels))
        if learning:
            moments = program.empty((2, channels))
            graph.call(bn.shard_moments, moments, x, batch)
            program.barrier()
            moments, capacity = program.all_shards(moments), graph.layout.shard_size
            graph.call(
                bn.batch_statistics, statistics, moments, running, w, batch, capacity, positions, self.eps
            )
            with program.only(0):
                graph.call(bn.track_statistics, running, statistics, batch, positions, self.momentum)
        else:
            graph.call(bn.running_statistics, statistics, running, w, self.eps)
        graph.call(bn.batch_norm, y, x, statistics, b, activation)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            dw, db, means = (
                graph.gradient(self._declared["weight"]),
                graph.gradient(self._declared["bias"]),
                None,
            )
            if dw and db:
                graph.call(bn.batch_norm_parameters, dw, db, dy, x, statistics, b, activation)
            if dw and db and learning and wants_dx:
                program.barrier()
                means = program.empty((2, channels))
                shares = program.all_shards(dw), program.all_shards(db)
                graph.call(bn.batch_norm_means, means, *shares, statistics, batch, positions)
            if wants_dx:
                graph.call(bn.batch_norm_backward, dy, x, statistics, b, means, batch, activation)
            return dy

        return y, backward


def absorb_batch_norm(graph: Graph, w: Tensor, b: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """A layer's weight and bias, with the next layer folded in if that is a batch norm in inference."""
    norm = None if graph.taped else graph.absorb(BatchNorm, lambda _: True)
    if norm is None:
        return w, b
    gain, shift, *tracked = map(graph.weight, norm._declared.values())
    statistics, folded_w, folded_b = map(graph.program.empty, ((4, norm.channels), w.shape, shift.shape))
    graph.call(bn.running_statistics, statistics, bn.Running(*tracked), gain, norm.eps)
    graph.call(bn.fold_into, folded_w, folded_b, w, b, statistics, shift)
    return folded_w, folded_b
