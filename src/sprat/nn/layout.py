"""Choosing which axis goes into the vector lanes, and among how many threads a batch is shared.

Activations are `[group, *sample's shape, lane]`. With a sample in each lane, odd channel counts
waste nothing, but a batch is rounded up to whole groups. With one lane, kernels vectorise over
channels, and any batch size is exact.
"""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from sprat.compiler import Shape, Target, round_up
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.runtime import MOST_THREADS
from sprat.nn.layer import Layer
from sprat.nn.shapes import all_shapes

SHARD_CYCLES = 6000  # a smaller share of a step is not worth another thread's cache misses


class Layout(NamedTuple):
    shards: int
    groups: int  # in each shard
    width: int  # samples in a group

    @property
    def shard_size(self) -> int:
        return self.groups * self.width


def choose_layout(
    layers: Sequence[Layer], shape: Shape, batch: int, passes: int, threads: int | None, target: Target
) -> Layout:
    """`passes` is 1 for a forward pass and 3 with gradients."""
    lanes = target.lanes
    # Estimated cycles for one sample. Transposing for the weights' gradients makes sample lanes dearer.
    by_samples, by_channels = 2 * math.prod(shape) / lanes, 40.0
    for layer, output in all_shapes(layers, shape):
        size, channels = math.prod(output), output[-1]
        products = passes * layer.multiply_adds(output) / 2
        by_samples += (products * 1.1 + passes * size * (2 if products else 0.5)) / lanes
        by_channels += (products + passes * size * 0.5) / lanes * round_up(
            channels, lanes
        ) / channels + 2 * passes

    def layout(width: int, cycles: float) -> tuple[float, Layout]:
        groups = -(-batch // width)
        most = min(threads or usable_cpus(), MOST_THREADS, groups, max(1, int(batch * cycles / SHARD_CYCLES)))
        each = -(-groups // most)
        return each * width * cycles, Layout(-(-groups // each), each, width)

    if os.environ.get("LAYOUT"):
        return layout(int(os.environ["LAYOUT"]), by_samples)[1]
    return min(layout(1, by_channels), layout(lanes, by_samples))[1]
