"""How a batch lies in memory, and among the threads.

Activations are `[group, *sample's shape, lane]`. With a sample in each lane, odd channel counts
waste nothing, but a batch is rounded up to whole groups. With one lane, kernels vectorise over
channels, and any batch size is exact. An array without a batch has one group and one lane.
"""

from typing import NamedTuple

from sprat.compiler import Tensor, merged


class Layout(NamedTuple):
    shards: int
    groups: int  # in each shard and round
    width: int  # samples in a group
    helpers: int = 0  # further threads, which share the large layers of a single shard
    rounds: int = 1  # in which each shard goes through its samples, so that they stay in the cache

    @property
    def shard_size(self) -> int:
        return self.groups * self.width


def framed(array: Tensor) -> Tensor:
    """An array without a batch, with its one group and lane."""
    return Tensor(array.base, array.dtype, (1, *array.shape, 1), (0, *array.strides, 0), array.offset)


def plain(tensor: Tensor) -> Tensor:
    """Undoes `framed`."""
    return Tensor(tensor.base, tensor.dtype, tensor.shape[1:-1], tensor.strides[1:-1], tensor.offset)


def is_dense(tensor: Tensor) -> bool:
    return merged(tensor)[0].strides == (1,)
