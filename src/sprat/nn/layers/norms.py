"""Normalisation layers, with PyTorch's arithmetic and defaults."""

from typing import Any

from sprat.arrays import real_number, whole_number
from sprat.graph.operations import norms
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, ones, zeros


class Norm(Layer, named=False):
    weight = Weight()
    bias = Weight()
    _is_along_last_axis = True

    def __init__(self, size: int, eps: float) -> None:
        self.eps = real_number(eps, "eps", 0)
        self._declared = {"weight": Parameter((size,), ones), "bias": Parameter((size,), zeros)}

    @property
    def features(self) -> int:
        return self._declared["weight"].shape[0]


class LayerNorm(Norm):
    """y = (x - mean) / sqrt(var + eps) * weight + bias, over the last axis of each sample."""

    def __init__(self, features: int, *, eps: float = 1e-5) -> None:
        super().__init__(whole_number(features, "features"), eps)

    def call(self, x: Any) -> Any:
        return x.through(norms.LayerNorm(self.eps), *self._declared.values())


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

    def call(self, x: Any) -> Any:
        return x.through(norms.BatchNorm(self.eps, self.momentum), *self._declared.values())
