"""Choosing how many samples a forward pass takes at once."""

import math

from sprat.compiler.target import host_target
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.node import Graph
from sprat.graph.operations.foreign import runs_python

_SIZES = (512, 384, 256, 192, 128, 96, 64, 48, 40, 32, 24, 20, 16, 12, 10, 8, 6, 4, 3, 2, 1)
_CACHED_VALUES = 1 << 15  # in the widest activation of a shard that stays in its core's own cache
_MOST_VALUES = 1 << 24  # in the widest activation of a chunk
_KEPT_VALUES = 1 << 23  # in all activations of a pass that is kept in case a backward one follows
_PYTHON_CYCLES = 100_000  # for each chunk, where a user's layer runs


def chunk_size(graph: Graph, count: int, threads: int | None = None) -> int:
    """For predicting `count` samples. Each size is compiled apart, so there are few."""
    estimate = Estimate(graph, 1, threads, host_target())
    widest = max(node.size for node in graph.nodes if node.batched)
    python = _PYTHON_CYCLES * runs_python(graph)
    enough = min((size for size in _SIZES if size >= count), default=count)

    def cycles(size: int) -> float:
        own, layout = estimate.best(size)
        values = layout.shard_size * widest
        own *= 1 + 0.02 * math.log2(max(1, values / _CACHED_VALUES))
        return -(-count // size) * (own + max(0, values / 2 - _CACHED_VALUES) + python)

    costs = {size: cycles(size) for size in _SIZES if size <= min(enough, max(1, _MOST_VALUES // widest))}
    # Near ties go to the larger size, so that large counts all share one.
    return max(size for size, cost in costs.items() if cost <= 1.02 * min(costs.values()))


def is_quick_to_keep(graph: Graph, count: int) -> bool:
    """Whether a pass over a whole batch of `count` samples is about as quick as one in chunks."""
    return count <= _SIZES[0] and count * sum(n.size for n in graph.nodes if n.batched) <= _KEPT_VALUES
