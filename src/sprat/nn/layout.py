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


class Layout(NamedTuple):
    shards: int
    groups: int  # in each shard
    width: int  # samples in a group
    helpers: int = 0  # further threads, which share the large layers of a single sample

    @property
    def shard_size(self) -> int:
        return self.groups * self.width


def choose_layout(
    layers: Sequence[Layer], shape: Shape, batch: int, passes: int, threads: int | None, target: Target
) -> Layout:
    """`passes` is 1 for a forward pass and 3 with gradients."""
    lanes, threads = target.lanes, min(threads or usable_cpus(), MOST_THREADS)
    # Estimated cycles: for one sample in either layout, and for one update of all weights.
    by_samples, by_channels, update = 2 * math.prod(shape) / lanes, 40.0, 0.0
    for layer, output in all_shapes(layers, shape):
        size, channels = passes * math.prod(output), output[-1]
        products = passes * layer.multiply_adds(output) / 2
        # Sample lanes pay for transposes and larger working sets; channels pay for registers half filled.
        by_samples += (products * 1.05 + size * (1 if products else 0.5)) / lanes
        spare = round_up(channels, lanes) / channels * (1.15 if channels < lanes else 1)
        by_channels += (products + size * 0.5) / lanes * spare + 2 * passes
        update += (passes > 1) * sum(math.prod(p.shape) for p in layer._declared.values()) * 9 / lanes

    def layout(width: int, cycles: float) -> tuple[float, Layout]:
        groups = -(-batch // width)
        shards = min(threads, max(1, int((batch * cycles + update) / SHARD_CYCLES)))
        each = -(-groups // shards)
        if update < max(16 * SHARD_CYCLES, batch * cycles / 2):  # else even a shard without samples helps
            shards = -(-groups // each)
        return each * width * cycles + update / shards, Layout(shards, each, width)

    if batch == 1 and by_channels > max(update, 2 * HELPER_CYCLES):
        return Layout(1, 1, 1, min(threads, int(by_channels / HELPER_CYCLES)) - 1)
    return min(layout(1, by_channels), layout(lanes, by_samples))[1]
