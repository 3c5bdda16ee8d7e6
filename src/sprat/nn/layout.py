"""Choosing which axis goes into the vector lanes, and among how many threads a batch is shared.

Activations are `[group, *sample's shape, lane]`. With a sample in each lane, odd channel counts
waste nothing, but a batch is rounded up to whole groups. With one lane, kernels vectorise over
channels, and any batch size is exact.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sprat.compiler import Shape, Target, round_up
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.runtime import MOST_THREADS
from sprat.nn.layer import Layer
from sprat.nn.shapes import all_shapes

SHARD_CYCLES = 6000  # a smaller share of a step is not worth another thread's cache misses
HELPER_CYCLES = 50_000  # nor of a single sample, whose activations cross between cores at each layer
_BARRIER_CYCLES = 600


class Layout(NamedTuple):
    shards: int
    groups: int  # in each shard
    width: int  # samples in a group
    helpers: int = 0  # further threads, which share the large layers of a single shard

    @property
    def shard_size(self) -> int:
        return self.groups * self.width


class Estimate:
    """A model's cycles. `passes` is 1 for a forward pass and 3 with gradients."""

    def __init__(
        self, layers: Sequence[Layer], shape: Shape, passes: int, threads: int | None, target: Target
    ) -> None:
        self.target, self.passes = target, passes
        self.threads = min(threads or usable_cpus(), MOST_THREADS)
        self.by_samples, self.by_channels = 2 * math.prod(shape) / target.lanes, 40.0  # for each sample
        self.crossing = 0.0  # for each sample, with helpers: to pass outputs on, and for unshared layers
        self.shared_layers = 0
        self.reading = 0.0  # for each shard, however few its samples, to read the weights
        self.update = 0.0  # for each step
        for layer, output in all_shapes(layers, shape):
            self._add(layer, output)

    def _add(self, layer: Layer, output: Shape) -> None:
        lanes, is_training = self.target.lanes, self.passes > 1
        size, products = self.passes * math.prod(output), self.passes * layer.multiply_adds(output) / 2
        # Sample lanes pay for larger working sets, and in training for transposes and sums across lanes.
        self.by_samples += (products * (1.05 if is_training else 1) + size * (1 if products else 0.5)) / lanes
        # Channels pay for registers half filled, and for rows that straddle cache lines.
        ragged = 1.02 if is_training and len(output) == 1 else 1.1
        spare = round_up(output[-1], lanes) / output[-1] * (ragged if output[-1] % lanes else 1)
        self.by_channels += (products + size * 0.5) / lanes * spare + 2 * self.passes
        self.crossing += size / lanes * (16 if products else 2)
        self.shared_layers += bool(products)
        weights = sum(math.prod(parameter.shape) for parameter in layer._declared.values())
        caches = 4 * weights / (self.target.cache_bytes or math.inf)
        fetch = 0.7 if caches < 1 else min(2 * caches, 4)
        self.reading += (
            weights / lanes * fetch * (4 if len(output) > 1 else 1)
        )  # a convolution transforms them
        self.update += weights / lanes * 9 * is_training

    def best(self, batch: int) -> tuple[float, Layout]:
        """The quickest layout for a batch, after its cycles."""
        helped = self._helped(batch)
        if helped[1].helpers and batch == 1 and self.by_channels > self.update:
            return helped
        lanes = self.target.lanes
        options = [self._sharded(batch, 1, self.by_channels), self._sharded(batch, lanes, self.by_samples)]
        # In training, shards share a dense layer's weights by themselves.
        return min(options + [helped] * (helped[1].helpers > 0 and self.passes == 1))

    def _helped(self, batch: int) -> tuple[float, Layout]:
        cycles = batch * self.by_channels + self.reading
        threads = max(1, min(self.threads, int(cycles / HELPER_CYCLES)))
        crossings = batch * self.crossing + self.shared_layers * 4 * _BARRIER_CYCLES
        return cycles / threads**0.86 + crossings, Layout(1, batch, 1, threads - 1)

    def _sharded(self, batch: int, width: int, cycles: float) -> tuple[float, Layout]:
        groups = -(-batch // width)
        shards = min(self.threads, max(1, int((batch * cycles + self.update) / SHARD_CYCLES)))
        each = -(-groups // shards)
        # Where the update is large, even a shard without samples helps.
        if self.update < max(16 * SHARD_CYCLES, batch * cycles / 2):
            shards = -(-groups // each)
        fixed = self.reading + _BARRIER_CYCLES * (shards > 1) + self.update / shards
        return each * width * cycles + fixed, Layout(shards, each, width)


def choose_layout(
    layers: Sequence[Layer], shape: Shape, batch: int, passes: int, threads: int | None, target: Target
) -> Layout:
    return Estimate(layers, shape, passes, threads, target).best(batch)[1]
