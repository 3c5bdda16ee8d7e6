"""The loss that a trainer minimises, and how it joins a graph."""

from dataclasses import dataclass

import numpy as np

from sprat.arrays import Array, Field, as_numbers, real_number
from sprat.compiler import HALT, Shape, Tensor, aligned_zeros, wrap
from sprat.kernels import loss as losses
from sprat.nn.graph import Graph
from sprat.nn.targets import has_class_labels

TASK_OF_LOSS = {
    "cross_entropy": "classes",
    "binary_cross_entropy": "binary",
    "mse": "values",
    "mae": "values",
    "poisson": "values",
}


@dataclass(frozen=True)
class Objective:
    name: str
    smoothing: float = 0.0
    class_weights: tuple[float, ...] | None = None

    @staticmethod
    def checked(name: str, smoothing: float, class_weights: object) -> "Objective":
        if name not in TASK_OF_LOSS:
            raise ValueError(f"loss must be one of {', '.join(map(repr, TASK_OF_LOSS))}, not {name!r}.")
        if TASK_OF_LOSS[name] == "values" and (smoothing or class_weights is not None):
            raise ValueError(
                f"label_smoothing and class_weights are for classes, so they do not go with {name!r}."
            )
        weights = None
        if class_weights is not None:
            array = as_numbers(class_weights, "class_weights")
            if array.ndim != 1 or not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
                raise ValueError(
                    "class_weights needs one finite number a class, none negative and not all zero."
                )
            weights = tuple(map(float, array))
        return Objective(name, real_number(smoothing, "label_smoothing", 0, 1), weights)

    @property
    def task(self) -> str:
        return TASK_OF_LOSS[self.name]

    def _kernel(self, targets: Shape, output: Shape) -> losses.Loss:
        classes = 2 if self.task == "binary" else output[-1]
        if self.class_weights and len(self.class_weights) != classes:
            raise ValueError(f"class_weights has {len(self.class_weights)} entries for {classes} classes.")
        if self.task == "classes":
            return losses.CrossEntropy(not has_class_labels(targets, output), self.smoothing)
        if self.task == "binary":
            return losses.BinaryCrossEntropy(self.smoothing)
        return {"mse": losses.SquaredError(), "mae": losses.AbsoluteError(), "poisson": losses.Poisson()}[
            self.name
        ]


class LoweredLoss:
    """Gathers the targets, which `check_targets` has passed, and keeps the loss summed over steps."""

    def __init__(
        self,
        objective: Objective,
        graph: Graph,
        z: Tensor,
        field: Field,
        order: Tensor | None,
        factors: Tensor | None = None,
    ) -> None:
        program, batch = graph.program, graph.batch
        kernel = objective._kernel(field.array.shape[1:], z.shape[1:-1])
        self.source, target = graph.read(field, order)
        target = target.reshape(*z.shape[:-2], -1, z.shape[-1])
        weights = wrap(np.array(objective.class_weights, np.float32)) if objective.class_weights else None
        masses = None
        if weights and objective.task == "classes":
            mass = program.empty(())
            graph.call(losses.shard_weight, mass, target, weights, batch, kernel)
            program.barrier()
            masses = program.all_shards(mass)
        self.dz = graph.like(z) if graph.taped else None
        self._totals: Array = aligned_zeros(
            (program.shards, 16), np.float64
        )  # a row keeps to its cache lines
        self._losses, self._weights = self._totals[:, 0].data, self._totals[:, 1].data
        for shard in range(program.shards):
            with program.only(shard):
                totals = wrap(self._totals).at(shard)
                graph.call(
                    losses.apply_loss,
                    totals,
                    HALT,
                    self.dz,
                    z,
                    target,
                    weights,
                    masses,
                    batch,
                    kernel,
                    factors,
                )

    def take(self) -> tuple[float, float]:
        """The summed loss and its summed weight since the last call."""
        sums = sum(self._losses), self._weights[0]
        self._totals.fill(0)
        return sums
