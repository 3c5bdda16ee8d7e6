"""Choosing how many samples a forward pass takes at once."""

import math
from typing import NamedTuple

from sprat.graph.lowering.estimate import Estimate
from sprat.graph.node import Graph
from sprat.graph.operations.foreign import Foreign, runs_python
from sprat.graph.operations.lookup import CheckIndex

_SIZES = (512, 384, 256, 192, 128, 96, 64, 48, 40, 32, 24, 20, 16, 12, 10, 8, 6, 4, 3, 2, 1)
_CACHED_VALUES = 1 << 15  # in the widest activation of a shard that stays in its core's own cache
_MOST_VALUES = 1 << 24  # in the widest activation of a chunk
_KEPT_VALUES = 1 << 23  # in all activations of a pass that is kept in case a backward one follows
_PYTHON_CYCLES = 100_000  # for each chunk, where a user's layer runs
_USES_OF_A_WEIGHT = 128  # on each thread, beside which packing it takes little time
_LONG_CALL = (
    50_000_000  # multiply-adds; a shorter call would gain less than its further kernels take to compile
)


class Chunk(NamedTuple):
    size: int
    works_ahead: bool  # whether weights are folded, packed and transformed before the steps, or in each


def best_chunk(graph: Graph, count: int, threads: int | None = None, *, is_final: bool = False) -> Chunk:
    """For predicting `count` samples. `is_final` says that the weights will never change."""
    estimate = Estimate(graph, 1, threads)
    works_ahead = _can_work_ahead(graph) and (is_final or _repays_work_ahead(graph, count, estimate.threads))
    return Chunk(_best_size(graph, count, estimate), works_ahead)


def _can_work_ahead(graph: Graph) -> bool:
    """A user's own layer may write to weights, and only a step can report a bad index."""
    return not any(
        isinstance(node.op, Foreign) or (isinstance(node.op, CheckIndex) and not node.batched)
        for node in graph.nodes
    )


def _repays_work_ahead(graph: Graph, count: int, threads: int) -> bool:
    """Weights that may have changed are worked on again in each call, by one thread."""
    weights = sum(node.size for node in graph.nodes if not node.batched)
    return count * graph.multiply_adds >= max(_LONG_CALL, _USES_OF_A_WEIGHT * weights * threads)


def _best_size(graph: Graph, count: int, estimate: Estimate) -> int:
    """Each size is compiled apart, so there are few."""
    widest = max(node.size for node in graph.nodes if node.batched)
    # The input is read once and in order, so little of it has to stay in the cache.
    cached = max(node.size if node.inputs else node.size / 8 for node in graph.nodes if node.batched)
    python = _PYTHON_CYCLES if runs_python(graph) else 0
    enough = min((size for size in _SIZES if size >= count), default=count)

    def cycles(size: int) -> float:
        own, layout = estimate.best(size)
        values = layout.shard_size * cached
        own *= 1 + 0.02 * math.log2(max(1, values / _CACHED_VALUES))
        spilt = max(0, values / 2 - _CACHED_VALUES)
        return math.ceil(count / size) * (own + spilt + python)

    largest = min(enough, max(1, _MOST_VALUES // widest))
    costs = {size: cycles(size) for size in _SIZES if size <= largest}
    # Near ties go to the larger size, so that large counts all share one.
    return max(size for size, cost in costs.items() if cost <= 1.02 * min(costs.values()))


def is_quick_to_keep(graph: Graph, count: int) -> bool:
    """Whether a pass over a whole batch of `count` samples is about as quick as one in chunks."""
    return count <= _SIZES[0] and count * sum(n.size for n in graph.nodes if n.batched) <= _KEPT_VALUES
