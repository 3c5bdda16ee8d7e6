"""Common models. Each only adds layers, and ends in logits."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import ClassVar, Literal

from sprat.arrays import whole_number
from sprat.compiler import Shape
from sprat.nn.layer import Layer
from sprat.nn.layers.activations import GELU, ReLU
from sprat.nn.layers.attention import Attention
from sprat.nn.layers.conv import Conv, Conv1D, Conv2D
from sprat.nn.layers.dense import Dense
from sprat.nn.layers.norms import LayerNorm
from sprat.nn.layers.pooling import GlobalAvgPool, MaxPool, MaxPool1D, MaxPool2D
from sprat.nn.layers.reshape import Flatten
from sprat.nn.layers.residual import Residual
from sprat.nn.layers.tokens import ClassToken, FirstToken, Patches, Positions
from sprat.nn.sequential import Sequential
from sprat.nn.shapes import checked_shape

Sizes = int | Sequence[int]


def _dense_layers(dims: Sequence[int], activation: Callable[[], Layer]) -> list[Layer]:
    return [layer for sizes in pairwise(dims) for layer in (Dense(*sizes), activation())][:-1]


def _listed(sizes: Sizes, count: int = 1) -> list[int]:
    return list(sizes) if isinstance(sizes, Iterable) else [sizes] * count


class MLP(Sequential, named=False):
    """Dense layers of the widths `dims`, with an activation between them.

    >>> MLP([4, 16, 3])
    Sequential(Dense(4, 16), ReLU(), Dense(16, 3))
    """

    def __init__(self, dims: Sequence[int], *, activation: Callable[[], Layer] = ReLU, seed: int = 0) -> None:
        if len(dims) < 2:
            raise ValueError(f"dims needs the input's width and the output's, as in [4, 16, 3], not {dims}.")
        if isinstance(activation, Layer) or not callable(activation):
            raise TypeError(
                f"activation must make a layer when called, as nn.Tanh does, not be {activation!r}."
            )
        super().__init__(*_dense_layers(dims, activation), seed=seed)
        self.input_shape = (self[0].in_features,)  # the layers fit it, so they need no trial


class _CNN(Sequential, named=False):
    _conv: ClassVar[type[Conv]]
    _pool: ClassVar[type[MaxPool]]

    def _build(self, n_classes: int, filters: Sizes, kernels: Sizes, pool_size: int, fc_units: Sizes) -> None:
        shape: Shape = self.input_shape or ()
        widths = [shape[-1] if len(shape) > self._conv.axes else 1, *_listed(filters)]
        sizes = _listed(kernels, len(widths) - 1)
        if len(sizes) != len(widths) - 1:
            raise ValueError(
                f"kernels needs one size, or one for each of {len(widths) - 1} filters, not {kernels}."
            )
        layers: list[Layer] = []
        for channels, size in zip(pairwise(widths), sizes, strict=True):
            layers += [self._conv(*channels, size), ReLU(), self._pool(pool_size)]
        self._extend([*layers, Flatten()])
        hidden = [units for units in _listed(fc_units) if units]
        self._extend(_dense_layers([*self.output_shape(shape), *hidden, n_classes], ReLU))


class CNN1D(_CNN, named=False):
    """Blocks of convolution, ReLU and max-pool on `(time, channels)`, then dense layers."""

    _conv, _pool = Conv1D, MaxPool1D

    def __init__(
        self,
        input_shape: Sequence[int],
        n_classes: int,
        *,
        filters: Sizes = (16, 32),
        kernels: Sizes = 5,
        pool_size: int = 2,
        fc_units: Sizes = 32,
        seed: int = 0,
    ) -> None:
        super().__init__(seed=seed, input_shape=input_shape)
        self._build(n_classes, filters, kernels, pool_size, fc_units)


class CNN2D(_CNN, named=False):
    """Blocks of convolution, ReLU and max-pool on `(height, width, channels)`, then dense layers."""

    _conv, _pool = Conv2D, MaxPool2D

    def __init__(
        self,
        input_shape: Sequence[int],
        n_classes: int,
        *,
        filters: Sizes = (16, 32),
        kernels: Sizes = 3,
        pool_size: int = 2,
        fc_units: Sizes = 64,
        seed: int = 0,
    ) -> None:
        super().__init__(seed=seed, input_shape=input_shape)
        self._build(n_classes, filters, kernels, pool_size, fc_units)


class ViT(Sequential, named=False):
    """A vision transformer with learned positions and pre-norm blocks.

    It takes `(n_patches, patch_flat)` records or, given `patch_size`, images.
    `pool="class"` classifies a class token in place of the mean of all tokens.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        n_classes: int,
        *,
        patch_size: int | None = None,
        dim: int = 64,
        depth: int = 4,
        heads: int = 4,
        mlp_dim: int = 128,
        pool: Literal["mean", "class"] = "mean",
        seed: int = 0,
    ) -> None:
        shape = checked_shape(input_shape)
        if pool not in ("mean", "class"):
            raise ValueError(f'pool must be "mean" or "class", not {pool!r}.')
        if patch_size is None and len(shape) != 2:
            raise ValueError(
                f"Samples of shape {shape} are not (n_patches, patch_flat). For images, give patch_size."
            )
        super().__init__(*([] if patch_size is None else [Patches(patch_size)]), seed=seed, input_shape=shape)
        tokens, features = self.output_shape(shape)
        layers: list[Layer] = [Dense(features, dim)]
        layers += (
            [ClassToken(dim), Positions(tokens + 1, dim)] if pool == "class" else [Positions(tokens, dim)]
        )
        for _ in range(whole_number(depth, "depth")):
            layers.append(Residual(LayerNorm(dim), Attention(dim, heads)))
            layers.append(Residual(LayerNorm(dim), Dense(dim, mlp_dim), GELU(), Dense(mlp_dim, dim)))
        layers += [FirstToken(), LayerNorm(dim)] if pool == "class" else [LayerNorm(dim), GlobalAvgPool()]
        self._extend([*layers, Dense(dim, n_classes)])
