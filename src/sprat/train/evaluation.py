"""Scoring a model on labelled data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import Tensor
from sprat.nn.graph import Graph
from sprat.nn.inference import LABEL_ENDINGS, Ending, Inference
from sprat.nn.layer import Layer
from sprat.samples import refuse_bad_samples
from sprat.train.objective import LoweredLoss, Objective
from sprat.train.plots import plot_confusion


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Figures are attributes, and also items: `result.accuracy` is `result["accuracy"]`."""

    loss: float
    targets: Array = field(repr=False)
    predictions: Array = field(repr=False)
    classes: list[Any] | None = field(repr=False)
    """The name of each class. None for regression."""

    @property
    def accuracy(self) -> float | None:
        if self.classes is None:
            return None
        return int(np.count_nonzero(self.predictions == self.targets)) / self.targets.size

    @cached_property
    def r2(self) -> float | None:
        """The share of the targets' variance that a regression explains, as a mean over its outputs."""
        if self.classes is not None:
            return None
        targets = self.targets.astype(np.float64)
        errors, spreads = ((self.predictions - targets) ** 2).mean(0), targets.var(0)
        return float(np.mean(1 - np.divide(errors, spreads, out=1.0 * (errors > 0), where=spreads > 0)))

    @cached_property
    def confusion(self) -> Array | None:
        """How often each true class (row) was predicted as each class (column)."""
        if self.classes is None:
            return None
        count = len(self.classes)
        return np.bincount((self.targets * count + self.predictions).ravel(), minlength=count**2).reshape(
            count, count
        )

    @cached_property
    def per_class(self) -> dict[Any, dict[str, float]]:
        """Precision, recall, F1 and support by class name. A ratio with nothing to count is 0."""
        names = self.classes or []
        if not names:
            return {}
        true, predicted, right = (
            np.bincount(labels.ravel(), minlength=len(names)).tolist()
            for labels in (self.targets, self.predictions, self.targets[self.targets == self.predictions])
        )
        return {
            name: {
                "precision": r / max(p, 1),
                "recall": r / max(t, 1),
                "f1": 2 * r / max(t + p, 1),
                "support": t,
            }
            for name, t, p, r in zip(names, true, predicted, right, strict=True)
        }

    def plot(self, path: Any = None) -> Any:
        """Draw the confusion matrix. Returns the matplotlib figure, and saves it if given a path."""
        if self.confusion is None or self.classes is None:
            raise ValueError("A regression has no confusion matrix to plot.")
        return plot_confusion(self.confusion, self.classes, path)

    def __getitem__(self, name: str) -> Any:
        if name not in ("loss", "accuracy", "r2", "confusion", "per_class"):
            raise KeyError(name)
        return getattr(self, name)

    def __repr__(self) -> str:
        score = f"r2={self.r2:.4f}" if self.classes is None else f"accuracy={self.accuracy:.4f}"
        return f"Evaluation(loss={self.loss:.4f}, {score}, samples={len(self.targets)})"


class Scoring(Inference):
    """Predictions together with their loss."""

    def __init__(
        self, layers: Sequence[Layer], storage: Storage, chunk: int, objective: Objective, threads: int | None
    ) -> None:
        self._objective, (inputs, self._targets) = objective, storage.fields
        super().__init__(
            layers, inputs, storage.rows is not None, LABEL_ENDINGS[objective.task], chunk, threads
        )
        del self._targets  # a kept program must not keep the caller's array alive

    def finish(self, graph: Graph, z: Tensor, ending: Ending) -> Tensor:
        self._loss = LoweredLoss(self._objective, graph, z, self._targets, self.order)
        return super().finish(graph, z, ending)

    def score(self, storage: Storage, first: int) -> tuple[Array, float, float]:
        """The predictions, their summed loss, and its summed weight."""
        inputs, self._targets = storage.fields
        self.executable.bind(self._loss.source, self._targets.array)
        self._loss.take()
        try:
            return self.run(inputs.array, storage.rows, first), *self._loss.take()
        finally:
            del self._targets

    def refuse(self, array: Array, rows: Array | None, samples: Array, first: int) -> NoReturn:
        refuse_bad_samples(Storage((Field(array), self._targets), rows), samples, first + samples)
        raise ValueError("The model's loss is not finite on this data. Has its training diverged?")
