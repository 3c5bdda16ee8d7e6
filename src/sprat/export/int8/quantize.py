"""Turning the float kernel calls of a model into int8 ones, given the range of each activation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import I32, Routine, Tensor, slot, wrap
from sprat.compiler.memory import Buffer
from sprat.compiler.target import INTEGER_CHIP
from sprat.export.lowering import lower_label
from sprat.export.steps import Prediction, Recording, Step
from sprat.kernels import batch_norm as bn
from sprat.kernels import int8
from sprat.kernels.activation import Activation, Identity, activate, add
from sprat.kernels.channels import global_average, standardize
from sprat.kernels.conv.passes import conv
from sprat.kernels.conv.plan import ConvPlan
from sprat.kernels.copy import copy
from sprat.kernels.dense import dense
from sprat.kernels.int8 import LEAST, MOST, Requantize
from sprat.kernels.pool import Window, average_pool, max_pool

I8 = np.dtype(np.int8)
Ranges = Mapping[Buffer, tuple[float, float]]


class Grid(NamedTuple):
    """An integer q stands for (q - zero) * scale. Only the last layer's scale may differ by channel."""

    buffer: Buffer
    scale: Any
    zero: int


def check_supported(steps: list[Step]) -> None:
    for step in steps:
        learned_term = step.call.kernel in (add, copy) and not all(
            isinstance(b, Buffer) for b in step.bases()
        )
        if step.call.kernel not in RULES or learned_term:
            raise ValueError(
                f"{step.origin.place} has no int8 form. Int8 is for dense, convolution, pooling, batch norm, "
                "activation and residual layers. Export this model in float, without int8."
            )


def quantized(steps: list[Step], source: Tensor, z: Tensor, ranges: Ranges, task: str) -> Prediction:
    """`steps` start by standardizing `source`, and end in the logits or values `z`."""
    mean, std, last = np.zeros(1), np.ones(1), z
    if task == "values" and len(steps) > 1 and _is_plain_scaling(steps[-1]):
        _, last, *scaling = steps[-1].call.args[:4]  # it joins the conversion to floats
        steps, (mean, std) = steps[:-1], map(_numbers, scaling)
    builder = Quantizer(ranges, last.base, by_channel=task == "values")
    for step in steps:
        builder.origin = step.origin
        RULES[step.call.kernel](builder, *step.call.args)
    prediction = Prediction(builder.steps, source, slot(z.shape))
    logits, scale = builder.logits(last)
    lower_label(builder, prediction, logits.reshape(*z.shape), task)
    if task == "values":
        scale, mean, std = (np.resize(part, math.lcm(scale.size, std.size)) for part in (scale, mean, std))
        builder.call(int8.dequantize, prediction.output, logits, _floats(mean / scale), _floats(scale / std))
    else:
        ending = int8.softmax if task == "classes" else int8.sigmoid
        builder.call(ending, prediction.output, logits.reshape(*z.shape), float(scale[0]) / math.log(2))
    return prediction


def _is_plain_scaling(step: Step) -> bool:
    return step.call.kernel is standardize and step.call.args[-1] is None


def _numbers(constant: Tensor) -> Array:
    return np.asarray(constant.base.keep, np.float64).reshape(constant.shape)


def _floats(values: Array) -> Tensor:
    return wrap(np.array(values, np.float32))


class Quantizer(Recording):
    """Has a method for each float kernel, with the same parameters, that adds its int8 counterpart.

    The last layer's sums stay in 32 bits, so that close classes do not tie.
    """

    def __init__(self, ranges: Ranges, last: Buffer, by_channel: bool) -> None:
        super().__init__(INTEGER_CHIP)
        self.ranges, self.last, self.by_channel = ranges, last, by_channel
        self.grids: dict[Buffer, Grid] = {}
        self.wide: Tensor | None = None

    def _input(self, x: Tensor) -> tuple[Tensor, Grid]:
        grid = self.grids[x.base]
        return replace(x, base=grid.buffer, dtype=I8), grid

    def _output(self, y: Tensor, scale: Any, zero: int, dtype: Any = I8) -> Tensor:
        self.grids[y.base] = Grid(Buffer(y.base.size), scale, zero)
        return replace(y, base=self.grids[y.base].buffer, dtype=dtype)

    def _calibrated(self, y: Tensor, finest: float = 0.0) -> tuple[Tensor, Grid]:
        """The range takes in 0, which padding and ReLU need exactly."""
        low, high = min(self.ranges[y.base][0], 0.0), max(self.ranges[y.base][1], 0.0)
        scale = max((high - low) / (MOST - LEAST), finest) or 1.0
        return self._output(y, scale, LEAST - round(low / scale)), self.grids[y.base]

    def _requantized(
        self, y: Tensor, unit: Any, bias: Any, reach: Any, activation: Activation
    ) -> tuple[Tensor, Requantize]:
        """For y = activation(sum * unit + bias), where no input takes a sum beyond `reach`."""
        unit, bias, reach = np.broadcast_arrays(np.atleast_1d(unit), bias, np.maximum(reach, -LEAST))
        if reach.max() >= 2**31:
            raise ValueError(f"{self.origin.place} adds up too many terms for int8. Export it in float.")
        if y.base is self.last:
            scale = np.maximum(8 * unit, abs(bias) / 2**26)
            scale, zero = scale if self.by_channel else scale.max(keepdims=True), 0
            q = self.wide = self._output(y, scale, zero, I32)
        else:
            q, (_, scale, zero) = self._calibrated(y, (reach * unit + abs(bias)).max() / 2**22)
        gain, offset = unit / scale, bias / scale + zero + 0.5
        most_shift = math.floor(math.log2(2**30 / (reach * gain + abs(offset)).max()))
        most_bits = math.floor(math.log2((2**31 - 1) / gain.max()))
        shift = min(most_shift, max(most_bits - 32, 6))
        cut = min(32, most_bits - shift)
        numbers = (np.rint(gain * 2.0 ** (cut + shift)), np.rint(offset * 2.0**shift))
        multiplier, offsets = (wrap(array.astype(np.int32)) for array in numbers)
        return q, Requantize(multiplier, offsets, cut, shift, None if activation == Identity() else zero)

    def _product(
        self, y: Tensor, x: Grid, w: Tensor, b: Tensor | None, activation: Activation
    ) -> tuple[Tensor, Tensor, Requantize]:
        """Weights have a scale for each output channel, and no zero point."""
        weights = _numbers(w).reshape(-1, w.shape[-1])
        peaks = abs(weights).max(0)
        scales = np.where(peaks > 0, peaks, min(peaks[peaks > 0], default=1.0)) / MOST
        integers, unit = np.rint(weights / scales), scales * x.scale
        bias = (_numbers(b) if b else 0.0) - x.zero * integers.sum(0) * unit
        q, scale = self._requantized(y, unit, bias, abs(integers).sum(0) * -LEAST, activation)
        return q, wrap(integers.astype(I8).reshape(w.shape)), scale

    def dense(self, y: Tensor, x: Tensor, w: Tensor, b: Tensor | None, activation: Activation) -> None:
        x, grid = self._input(x)
        y, w, scale = self._product(y, grid, w, b, activation)
        self.call(int8.dense, y, x, w, scale)

    def conv(
        self,
        y: Tensor,
        _: None,
        x: Tensor,
        w: Tensor,
        b: Tensor | None,
        plan: ConvPlan,
        activation: Activation,
    ) -> None:
        x, grid = self._input(x)
        y, w, scale = self._product(y, grid, w, b, activation)
        self.call(int8.conv, y, x, w, scale, plan, grid.zero)

    def _affine(self, y: Tensor, x: Tensor, gain: Any, bias: Any, activation: Activation) -> None:
        x, grid = self._input(x)
        unit = np.atleast_1d(gain * grid.scale)
        size = np.maximum(abs(unit), 1e-30)
        y, scale = self._requantized(y, size, bias - grid.zero * unit, -LEAST, activation)
        scale.multiplier.base.keep[unit < 0] *= -1
        self.call(int8.weighted_sum, y, (x,), (1,), scale)

    def standardize(
        self, y: Tensor, x: Tensor, mean: Tensor, std: Tensor, least: Tensor | None, most: Tensor | None
    ) -> None:
        means, stds = _numbers(mean), _numbers(std)
        if x.base in self.grids:
            if least:
                raise ValueError(
                    f"{self.origin.place} has limits, which int8 has only on the input. Export it in float."
                )
            self._affine(y, x, 1 / stds, -means / stds, Identity())
            return
        y, grid = self._calibrated(y)
        low = means + (LEAST - 0.5 - grid.zero) * grid.scale * stds
        self.call(int8.quantize, y, x, _floats(low), _floats(1 / (grid.scale * stds)), least, most)

    def batch_norm(self, y: Tensor, x: Tensor, statistics: Tensor, b: Tensor, activation: Activation) -> None:
        mean, gain = _numbers(statistics)[[bn.MEAN, bn.GAIN]]
        self._affine(y, x, gain, _numbers(b) - mean * gain, activation)

    def add(self, y: Tensor, a: Tensor, b: Tensor, activation: Activation) -> None:
        (a, first), (b, second) = self._input(a), self._input(b)
        terms, grids = (a, b), (first, second)
        unit = max(grid.scale for grid in grids) / 2**12
        weights = tuple(round(grid.scale / unit) for grid in grids)
        bias = -unit * sum(weight * grid.zero for weight, grid in zip(weights, grids, strict=True))
        y, scale = self._requantized(y, unit, bias, sum(weights) * -LEAST, activation)
        self.call(int8.weighted_sum, y, terms, weights, scale)

    def average_pool(self, y: Tensor, x: Tensor, window: Window) -> None:
        (x, grid), count = self._input(x), math.prod(window.size)
        y, scale = self._requantized(
            y, grid.scale / count, -grid.zero * grid.scale, count * -LEAST, Identity()
        )
        self.call(int8.average_pool, y, x, window, scale)

    def global_average(self, y: Tensor, x: Tensor) -> None:
        x = x.reshape(1, -1, 1, y.size, 1)
        self.average_pool(y.reshape(1, 1, 1, -1, 1), x, Window((x.shape[1], 1), (1, 1)))

    def max_pool(self, y: Tensor, _: None, x: Tensor, window: Window, *unused: Any) -> None:
        x, grid = self._input(x)
        self.call(max_pool, self._output(y, grid.scale, grid.zero), None, x, window, None, Identity())

    def copy(self, y: Tensor, x: Tensor) -> None:
        x, grid = self._input(x)
        self.call(copy, self._output(y, grid.scale, grid.zero), x)

    def activate(self, y: Tensor, x: Tensor, activation: Activation) -> None:
        (x, before), (y, after) = self._input(x), self._calibrated(y)
        values = ((np.arange(LEAST, MOST + 1) - before.zero) * before.scale).astype(np.float32)
        Routine(activate, slot(values.shape), slot(values.shape), activation)(values, values)
        table = np.clip(np.rint(values / after.scale) + after.zero, LEAST, MOST)
        self.call(int8.look_up, y, x, wrap(table.astype(I8)))

    def logits(self, z: Tensor) -> tuple[Tensor, Array]:
        """The last activation as int32 without a zero point, and its scale."""
        if self.wide is None:
            x, grid = self._input(z)
            y, scale = self._requantized(z, grid.scale / 2**8, -grid.zero * grid.scale, 2**15, Identity())
            self.call(int8.weighted_sum, y, (x,), (2**8,), scale)
        grid = self.grids[z.base]
        return replace(z, base=grid.buffer, dtype=I32), grid.scale


RULES: dict[Callable[..., None], Callable[..., None]] = {
    activate: Quantizer.activate,
    add: Quantizer.add,
    average_pool: Quantizer.average_pool,
    bn.batch_norm: Quantizer.batch_norm,
    conv: Quantizer.conv,
    copy: Quantizer.copy,
    dense: Quantizer.dense,
    global_average: Quantizer.global_average,
    max_pool: Quantizer.max_pool,
    standardize: Quantizer.standardize,
}
