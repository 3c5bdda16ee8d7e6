"""Running a graph over any number of samples, a chunk at a time, in bounded memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import ANY, F32, I32, I64, Executable, Tensor, slot
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.estimate import builder_for
from sprat.graph.node import Graph
from sprat.graph.operations.foreign import runs_python
from sprat.graph.rewrites.precision import Assumption
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.running.endings import Ending, lower_ending
from sprat.graph.running.faults import bad_output, refuse_batch
from sprat.kernels.batch import COUNT, SIZE


class Inference:
    def __init__(
        self, graph: Graph, storage: Storage, ending: Ending, chunk: int, threads: int | None = None
    ) -> None:
        """It serves any storage whose fields have the same form as this one's."""
        graph = replace(graph, learning=frozenset())
        builder = builder_for(graph, chunk, 1, threads)
        self.order = None if storage.rows is None else slot((ANY,), I64)
        self.sources, inputs = zip(
            *[builder.read(field, self.order) for field in storage.fields], strict=True
        )
        self.assumptions: list[Assumption] = []
        outputs = self.finish(
            builder, lowered(builder, graph, inputs, assumptions=self.assumptions).outputs, ending
        )
        self.results = [builder.write(y, I64 if y.dtype == I32 else F32) for y in outputs]
        self.is_tuple, self.runs_python = graph.is_tuple, runs_python(graph)
        self.chunk, self.control, self.checks = chunk, builder.control, builder.bad_indices
        self.control[SIZE] = chunk
        self.executable = Executable(builder.program)

    @property
    def is_stale(self) -> bool:
        return not all(map(Assumption.holds, self.assumptions))

    def finish(self, builder: Builder, outputs: Sequence[Tensor], ending: Ending) -> list[Tensor]:
        return [lower_ending(builder, z, ending) for z in outputs]

    def run(
        self, arrays: Sequence[Array], rows: Array | None = None, first: int = 0, n_inputs: int | None = None
    ) -> list[Array]:
        """`first` is the number that messages give the first sample."""
        executable, results = self.executable, []
        count = self.control[COUNT] = len(arrays[0] if rows is None else rows)
        for number, source in enumerate(self.sources):
            executable.bind(source, arrays[number])
        for place in self.results:
            results.append(result := np.empty((count, *place.shape[1:]), place.dtype))
            executable.bind(place, result)
        if self.order and rows is not None:
            executable.bind(self.order, np.ascontiguousarray(rows))
        try:
            for start, stop in executable.paced(0, -(-count // self.chunk)):
                if executable.run(start, stop):
                    samples = np.arange(executable.reached * self.chunk, count)[: self.chunk]
                    storage = Storage(tuple(map(Field, arrays)), rows, n_inputs or len(arrays))
                    refuse_batch(storage, samples, first + samples, samples[0], self.checks)
                    raise self.failure()
        finally:
            executable.release()
        return results

    def failure(self) -> Exception:
        return bad_output()
