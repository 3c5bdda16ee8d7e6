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
from sprat.compiler.target import host_target
from sprat.nn.layer import Layer
from sprat.nn.shapes import all_shapes

SHARD_CYCLES = 6000  # a smaller share of a step is not worth another thread's cache misses
HELPER_CYCLES = 50_000  # nor of a single sample, whose activations cross between cores at each layer
_BARRIER_CYCLES = 600
_CHUNKS = (512, 384, 256, 192, 128, 96, 64, 48, 40, 32, 24, 20, 16, 12, 10, 8, 6, 4, 3, 2, 1)
_CACHED_VALUES = 1 << 15  # in the widest activation of a shard that stays in its core's own cache
_CHUNK_VALUES = 1 << 24  # at most, in the widest activation of a chunk
_KEPT_VALUES = 1 << 23


class Layout(NamedTuple):
    shards: int
    groups: int  # in each shard
    width: int  # samples in a group
    helpers: int = 0  # further threads, which share the large layers of a single shard

    @property
    def shard_size(self) -> int:
        return self.groups * self.width


class _Estimate:
    """A model's cycles. `passes` is 1 for a forward pass and 3 with gradients."""

    def __init__(
        self, layers: Sequence[Layer], shape: Shape, passes: int, threads: int | None, target: Target
    ) -> None:
        self.lanes = lanes = target.lanes
        self.threads = min(threads or usable_cpus(), MOST_THREADS)
        self.by_samples, self.by_channels = 2 * math.prod(shape) / lanes, 40.0  # for one sample
        self.widest, self.has_python = math.prod(shape), False
        self.unshared = self.reading = self.update = 0.0  # of a sample, with helpers; of a shard; of a step
        self.products = 0  # layers that helpers share
        for layer, output in all_shapes(layers, shape):
            self._add(layer, output, passes, target)

    def _add(self, layer: Layer, output: Shape, passes: int, target: Target) -> None:
        lanes, size, channels = self.lanes, passes * math.prod(output), output[-1]
        products = passes * layer.multiply_adds(output) / 2
        # Sample lanes pay for larger working sets, and in training for transposes and sums across lanes.
        self.by_samples += (products * (1 + 0.025 * (passes - 1)) + size * (1 if products else 0.5)) / lanes
        # Channels pay for registers half filled, and for rows that straddle cache lines.
        spare = round_up(channels, lanes) / channels * (1.1 if channels % lanes else 1)
        self.by_channels += (products + size * 0.5) / lanes * spare + 2 * passes
        self.unshared += size * (not products) / lanes
        self.products += bool(products)
        # However few its samples, each shard reads all weights, and convolutions transform theirs.
        weights = sum(math.prod(parameter.shape) for parameter in layer._declared.values())
        self.reading += (
            weights / lanes * (0.7 if 4 * weights < target.cache_bytes else 3) * min(len(output), 2) ** 2
        )
        self.update += (passes > 1) * weights * 9 / lanes
        self.widest, self.has_python = max(self.widest, math.prod(output)), self.has_python or layer.is_users

    def best(self, batch: int) -> tuple[float, Layout]:
        """The quickest layout for a batch, after its cycles."""
        options = [self._shared(batch, 1, self.by_channels), self._shared(batch, self.lanes, self.by_samples)]
        cycles = batch * self.by_channels + self.reading
        threads = min(self.threads, int(cycles / HELPER_CYCLES))
        # In training, the shards of a dense layer share its weights by themselves.
        if threads > 1 and (not self.update or (batch == 1 and self.by_channels > self.update)):
            crossings = batch * self.unshared * 2 + self.products * 4 * _BARRIER_CYCLES
            helped = (1.1 * cycles + self.update) / threads + crossings
            options.append((0 if self.update else helped, Layout(1, batch, 1, threads - 1)))
        return min(options)

    def _shared(self, batch: int, width: int, cycles: float) -> tuple[float, Layout]:
        groups = -(-batch // width)
        shards = min(self.threads, max(1, int((batch * cycles + self.update) / SHARD_CYCLES)))
        each = -(-groups // shards)
        if self.update < max(
            16 * SHARD_CYCLES, batch * cycles / 2
        ):  # else even a shard without samples helps
            shards = -(-groups // each)
        fixed = self.reading + _BARRIER_CYCLES * (shards > 1) + self.update / shards
        return each * width * cycles + fixed, Layout(shards, each, width)


def choose_layout(
    layers: Sequence[Layer], shape: Shape, batch: int, passes: int, threads: int | None, target: Target
) -> Layout:
    return _Estimate(layers, shape, passes, threads, target).best(batch)[1]


def chunk_size(layers: Sequence[Layer], shape: Shape, count: int, threads: int | None = None) -> int:
    """How many of `count` samples to predict at once. Each size is compiled apart, so there are few."""
    estimate = _Estimate(layers, shape, 1, threads, host_target())
    enough = min((size for size in _CHUNKS if size >= count), default=count)
    sizes = [size for size in _CHUNKS if size <= min(enough, max(1, _CHUNK_VALUES // estimate.widest))]

    def cycles(size: int) -> float:
        own, layout = estimate.best(size)
        values = layout.shard_size * estimate.widest
        spill = (
            0.02 * own * math.log2(max(1, values / _CACHED_VALUES)) + max(0, values - 2 * _CACHED_VALUES) / 2
        )
        return -(-count // size) * (own + spill + 1e5 * estimate.has_python)

    costs = list(map(cycles, sizes))
    # Near ties go to the larger size, so that large counts all share one.
    return next(size for size, cost in zip(sizes, costs, strict=True) if cost <= 1.02 * min(costs))


def is_quick_to_keep(layers: Sequence[Layer], shape: Shape) -> bool:
    """Whether a pass over a whole batch of this shape is about as quick as one in chunks."""
    sizes = (math.prod(output) for _, output in all_shapes(layers, shape[1:]))
    return shape[0] <= _CHUNKS[0] and shape[0] * sum(sizes, math.prod(shape[1:])) <= _KEPT_VALUES
