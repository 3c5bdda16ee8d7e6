"""A program that gives predictions together with their loss."""

from collections.abc import Sequence
from typing import Self

from sprat.arrays import Array, Storage
from sprat.compiler import Tensor, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.running.chunks import Chunk
from sprat.graph.running.endings import CHANCE_ENDINGS, LABEL_ENDINGS, Ending, lower_ending
from sprat.graph.running.faults import Diverged
from sprat.graph.running.inference import Inference
from sprat.graph.running.likeness import Likeness
from sprat.train.objective import Problem
from sprat.train.step import Totals


class Scoring(Inference):
    """With `wants_chances`, the probabilities follow the predictions."""

    def __init__(
        self,
        problem: Problem,
        task: str,
        wants_chances: bool,
        storage: Storage,
        chunk: Chunk,
        threads: int | None,
        likeness: Likeness | None,
    ) -> None:
        self._problem, self._more = problem, [CHANCE_ENDINGS[task]] if wants_chances else []
        super().__init__(problem.graph, storage, LABEL_ENDINGS[task], chunk, threads, likeness)
        del self._problem  # which would keep its model alive on the shelf

    def _own(self) -> list[Array]:
        return [self.totals.array]

    def copied_for(self, likeness: Likeness) -> Self:
        self.totals: Totals = Totals(len(self.totals.array))
        return super().copied_for(likeness)

    def finish(self, builder: Builder, outputs: Sequence[Tensor], ending: Ending) -> list[Tensor]:
        *own, z, target = outputs
        self.totals = Totals(builder.layout.shards)
        self.is_one_thread = builder.program.shards + builder.program.helpers == 1
        self._problem.lower(builder, z, target, wrap(self.totals.array))
        return [lower_ending(builder, y, each) for y in own for each in (ending, *self._more)]

    def score(self, storage: Storage, first: int) -> tuple[list[Array], float, float]:
        """The results, their summed loss, and its summed weight."""
        self.totals.take()
        arrays = [field.array for field in storage.fields]
        return self.run(arrays, storage.rows, first, storage.n_inputs), *self.totals.take()

    def failure(self) -> Exception:
        return Diverged("The model's loss is not finite on this data. Has its training diverged?")
