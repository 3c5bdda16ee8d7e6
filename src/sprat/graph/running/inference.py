"""Running a graph over any number of samples, a chunk at a time, in bounded memory."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NoReturn, Self

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import ANY, F32, I32, I64, Tensor, slot
from sprat.graph.lowering.ahead import Ahead
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.lowering.in_place import read_in_place
from sprat.graph.lowering.layout import Layout
from sprat.graph.node import Graph
from sprat.graph.operations.foreign import runs_python
from sprat.graph.rewrites.precision import Assumption
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.running.chunks import Chunk
from sprat.graph.running.compiled import Compiled
from sprat.graph.running.endings import Ending, lower_ending
from sprat.graph.running.faults import bad_output, refuse_batch
from sprat.graph.running.likeness import Likeness
from sprat.kernels.batch import COUNT, SIZE


class Inference(Compiled):
    bound_for: object = None
    """Whose arrays the program still points at, if they have said so."""

    def __init__(
        self,
        graph: Graph,
        storage: Storage,
        ending: Ending,
        chunk: Chunk,
        threads: int | None = None,
        likeness: Likeness | None = None,
    ) -> None:
        """It serves any storage whose fields have the same form as this one's."""
        graph = replace(graph, learning=frozenset())
        builder = Estimate(graph, 1, threads).builder(chunk.size)
        if chunk.works_ahead:
            builder.ahead = Builder(Ahead(builder.program), Layout(1, 1, 1))
        self._begin(builder, likeness)
        self.order = None if storage.rows is None else slot((ANY,), I64)
        read = [builder.read(field, self.order) for field in storage.fields]
        self.sources, inputs = zip(*read, strict=True)
        self.assumptions: list[Assumption] = []
        walk = lowered(builder, graph, inputs, assumptions=self.assumptions)
        outputs = self.finish(builder, walk.outputs, ending)
        self.results = [builder.write(y, I64 if y.dtype == I32 else F32) for y in outputs]
        if chunk.works_ahead:  # a short call would not repay a kernel that no other program shares
            read_in_place(builder.program)
        self.shapes, self.is_tuple, self.runs_python = storage.shapes, graph.is_tuple, runs_python(graph)
        self.chunk, builder.control[SIZE] = chunk, chunk.size
        self._link(builder, likeness, self._own())

    def _own(self) -> list[Array]:
        return []

    def shelve(self, likeness: Likeness | None, form: Hashable, threads: int | None) -> None:
        if not self.assumptions:  # which are about this model's weights
            super().shelve(likeness, form, threads)

    def copied_for(self, likeness: Likeness) -> Self:
        """Of one from the shelf."""
        self._relink(likeness, self._own())
        return self

    def settle(self, kept: list[Array]) -> None:
        super().settle(kept)
        self.assumptions, self.bound_for = [], None

    @property
    def is_stale(self) -> bool:
        return bool(self.assumptions) and not all(map(Assumption.holds, self.assumptions))

    def finish(self, builder: Builder, outputs: Sequence[Tensor], ending: Ending) -> list[Tensor]:
        return [lower_ending(builder, z, ending) for z in outputs]

    def bind(self, arrays: Sequence[Array], rows: Array | None) -> list[Array]:
        """Returns the arrays that the results will go to."""
        self.bound_for = None
        executable, results = self.executable, []
        count = self.control[COUNT] = len(arrays[0] if rows is None else rows)
        for number, source in enumerate(self.sources):
            executable.bind(source, arrays[number])
        for place in self.results:
            results.append(result := np.empty((count, *place.shape[1:]), place.dtype))
            executable.bind(place, result)
        if self.order and rows is not None:
            executable.bind(self.order, np.ascontiguousarray(rows))
        return results

    def run(
        self, arrays: Sequence[Array], rows: Array | None = None, first: int = 0, n_inputs: int | None = None
    ) -> list[Array]:
        """`first` is the number that messages give the first sample."""
        results = self.bind(arrays, rows)
        try:
            if self.run_bound():
                self.refuse(arrays, rows, first, n_inputs)
        finally:
            self.executable.release()
        return results

    def run_bound(self) -> bool:
        """Whether the run has halted."""
        if self.ahead:
            self.ahead.run()
        for start, stop in self.executable.paced(0, -(-self.control[COUNT] // self.chunk.size)):
            if self.executable.run(start, stop):
                return True
        return False

    def answer(self, results: list[Array]) -> Array | tuple[Array, ...]:
        """In the form that the model returns."""
        return tuple(results) if self.is_tuple else results[0]

    def refuse(
        self, arrays: Sequence[Array], rows: Array | None = None, first: int = 0, n_inputs: int | None = None
    ) -> NoReturn:
        """Say why a run on these has halted."""
        start = self.executable.reached * self.chunk.size
        samples = np.arange(start, min(start + self.chunk.size, self.control[COUNT]))
        storage = Storage(tuple(map(Field, arrays)), rows, n_inputs or len(arrays))
        refuse_batch(storage, samples, first + samples, start, self.checks)
        raise self.failure()

    def failure(self) -> Exception:
        return bad_output()
