"""Scoring a model on labelled data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import ANY, F32, I32, I64, Executable, slot
from sprat.kernels.batch import COUNT, SIZE
from sprat.nn.graph import Graph
from sprat.nn.inference import LABEL_ENDINGS, lower_ending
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

    @cached_property
    def accuracy(self) -> float | None:
        return None if self.classes is None else float(np.mean(self.predictions == self.targets))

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


class Scoring:
    """A compiled forward pass that yields both predictions and their loss."""

    def __init__(
        self,
        layers: Sequence[Layer],
        fields: Sequence[Field],
        chunk: int,
        objective: Objective,
        threads: int | None,
    ) -> None:
        graph = Graph(layers, fields[0].array.shape[1:], chunk, threads=threads)
        self.order = slot((ANY,), I64)
        self.source, x = graph.read(fields[0], self.order)
        z, _ = graph.chain(layers, x)
        self.loss = LoweredLoss(objective, graph, z, fields[1], self.order)
        y = lower_ending(graph, z, LABEL_ENDINGS[objective.task])
        self.results = graph.write(y, I64 if y.dtype == I32 else F32)
        self.chunk, self.control, self.executable = chunk, graph.control, Executable(graph.program)

    def run(self, storage: Storage, first: int) -> tuple[Array, float, float]:
        """The predictions, their summed loss, and its summed weight."""
        executable, count = self.executable, storage.n_samples
        self.control[COUNT], self.control[SIZE] = count, self.chunk
        samples = np.arange(count, dtype=np.int64)
        results = np.empty((count, *self.results.shape[1:]), self.results.dtype)
        executable.bind(self.source, storage.fields[0].array)
        executable.bind(self.loss.source, storage.fields[1].array)
        executable.bind(self.order, np.ascontiguousarray(storage.locate(samples)))
        executable.bind(self.results, results)
        self.loss.take()
        try:
            for start, stop in executable.paced(0, math.ceil(count / self.chunk)):
                if executable.run(start, stop):
                    culprits = samples[executable.reached * self.chunk :][: self.chunk]
                    refuse_bad_samples(storage, culprits, first + culprits)
                    raise ValueError(
                        "The model's loss is not finite on this data. Has its training diverged?"
                    )
        finally:
            executable.release()
        return results, *self.loss.take()
