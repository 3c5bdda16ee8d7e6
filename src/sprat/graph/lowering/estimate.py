"""Choosing which axis goes into the vector lanes, and among how many threads a batch is shared."""

import math
from collections.abc import Collection

from sprat.compiler import Program, round_up
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.runtime import MOST_THREADS
from sprat.compiler.target import host_target
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import Layout
from sprat.graph.node import Graph, Node
from sprat.graph.variable import Variable

SHARD_CYCLES = 6000  # a smaller share of a step is not worth another thread's cache misses
HELPER_CYCLES = 50_000  # nor of a single sample, whose activations cross between cores at each layer
_BARRIER_CYCLES = 600
# Each time that a shard's activations double beyond the cache, they cost a share of its work, and cycles.
_SPILL, _SPILL_A_BYTE = 0.045, 0.1


class Estimate:
    """A model's cycles. `passes` is 1 for a forward pass and 3 with gradients."""

    def __init__(self, graph: Graph, passes: int, threads: int | None = None) -> None:
        self.passes = passes
        self.target = target = host_target()
        self.threads = min(threads or usable_cpus(), MOST_THREADS)
        gathered = sum(node.size for node in graph.inputs)
        self.by_samples, self.by_channels = 2 * gathered / target.lanes, 40.0  # for each sample
        self.crossing = 0.0  # for each sample, with helpers: to pass outputs on, and for unshared layers
        self.shared_layers = 0
        self.reading = 0.0  # for each shard, however few its samples, to read the weights
        self.rereading = 0.0  # for each round, to read a recurrent layer's weights at every step
        self.kept_bytes = 0  # for each sample, until the backward pass
        for node in graph.nodes:
            if node.batched and node.inputs:
                self._add(node)
        self.needs_whole_batch = any(node.op.needs_whole_batch for node in graph.nodes)
        learned = {variable for node in graph.nodes for variable in node.op.variables}
        self.registers = sum(math.prod(v.shape) for v in learned) / target.lanes
        self.update = 9 * self.registers if passes > 1 else 0.0  # a step

    def _add(self, node: Node) -> None:
        lanes, is_training, output = self.target.lanes, self.passes > 1, node.shape or (1,)
        size, products = self.passes * node.size, self.passes * node.op.multiply_adds(node) / 2
        # Sample lanes pay for larger working sets, and in training for transposes and sums across lanes.
        self.by_samples += (products * (1.05 if is_training else 1) + size * (1 if products else 0.5)) / lanes
        # Channels pay for registers half filled, and for rows that straddle cache lines.
        ragged = 1.02 if is_training and len(output) == 1 else 1.1
        spare = round_up(output[-1], lanes) / output[-1] * (ragged if output[-1] % lanes else 1)
        self.by_channels += (products + size * 0.5) / lanes * spare + 2 * self.passes
        self.crossing += size / lanes * 16 if node.op.is_shared else (2 * size + products / 2) / lanes
        self.kept_bytes += 4 * node.op.kept_values(node)
        self.rereading += self.passes * node.op.weights_reread(node) / lanes * 0.7
        self.shared_layers += node.op.is_shared
        weights = sum(source.size for source in node.inputs if not source.batched)
        caches = 4 * weights / (self.target.cache_bytes or math.inf)
        fetch = 0.7 if caches < 1 else min(2 * caches, 4)
        passes = 4 if len(output) > 1 else 1  # a convolution transforms its weights
        self.reading += weights / lanes * fetch * passes

    def builder(
        self,
        batch: int,
        learning: Collection[Variable] = (),
        *,
        training: bool = False,
        in_rounds: bool = False,
    ) -> Builder:
        """An empty program for this CPU, in the quickest layout.

        `in_rounds` is for a program that goes from its input to its gradients without a barrier of its own.
        """
        layout = self.layout(batch)
        if in_rounds and not self.needs_whole_batch:
            layout = self.in_rounds(layout)
        program = Program(layout.shards, self.target, layout.helpers)
        return Builder(program, layout, learning, training=training)

    def layout(self, batch: int) -> Layout:
        return self.best(batch)[1]

    def best(self, batch: int) -> tuple[float, Layout]:
        """The quickest layout for a batch, after its cycles."""
        helped = self._helped(batch)
        if helped[1].helpers and batch == 1 and self.by_channels > self.update:
            return helped
        lanes = self.target.lanes
        options = [self._sharded(batch, 1, self.by_channels), self._sharded(batch, lanes, self.by_samples)]
        # In training, shards share a dense layer's weights by themselves.
        if helped[1].helpers and self.passes == 1:
            options.append(helped)
        return min(options)

    def in_rounds(self, layout: Layout) -> Layout:
        """A training step's layout, cut into rounds if what stays in the cache repays them."""
        work = layout.width * (self.by_samples if layout.width > 1 else self.by_channels)
        spill = _SPILL * work + _SPILL_A_BYTE * layout.width * self.kept_bytes
        each_round = 10 * self.reading + 12 * self.registers  # to pack weights, and add up their gradients

        def cycles(rounds: int) -> float:
            groups = -(-layout.groups // rounds)
            caches = groups * layout.width * self.kept_bytes / (2 * self.target.cache_bytes)
            doublings = min(math.log2(max(caches, 1)), 5)
            fixed = self.rereading + (each_round if rounds > 1 else 0)
            return rounds * (groups * (work + spill * doublings) + fixed)

        counts = {-(-layout.groups // groups) for groups in range(1, layout.groups + 1)}
        rounds = 1 if layout.helpers else min(sorted(counts), key=cycles)
        return layout._replace(groups=-(-layout.groups // rounds), rounds=rounds)

    def spare_cycles(self, layout: Layout, samples: int) -> float:
        """What a batch of so few samples would gain from a layout of its own."""
        places = round_up(samples, layout.shards * layout.shard_size)
        return self.best(places)[0] - self.best(samples)[0]

    def _helped(self, batch: int) -> tuple[float, Layout]:
        cycles = batch * self.by_channels + self.reading
        # In prediction no weight changes cores, so a helper pays sooner.
        share = HELPER_CYCLES if self.passes > 1 else HELPER_CYCLES / 2
        threads = max(1, min(self.threads, int(cycles / share)))
        crossings = batch * self.crossing + self.shared_layers * 4 * _BARRIER_CYCLES
        return cycles / threads**0.86 + crossings, Layout(1, batch, 1, threads - 1)

    def _sharded(self, batch: int, width: int, cycles: float) -> tuple[float, Layout]:
        groups = -(-batch // width)
        shards = min(self.threads, max(1, int((batch * cycles + self.update) / SHARD_CYCLES)))
        each = -(-groups // shards)
        # Where the update is large, even a shard without samples helps.
        if self.update < max(8 * SHARD_CYCLES, batch * cycles / 2):
            shards = -(-groups // each)
        fixed = self.reading + _BARRIER_CYCLES * (shards > 1) + self.update / shards
        return each * width * cycles + fixed, Layout(shards, each, width)
