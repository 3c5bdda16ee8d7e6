"""A model's figures on labelled data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.graph.variable import made_once
from sprat.train.plots import plot_confusion


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Figures are attributes, and also items: `result.accuracy` is `result["accuracy"]`."""

    loss: float
    targets: Any = field(repr=False)
    predictions: Any = field(repr=False)
    classes: list[Any] | None = field(repr=False)
    """The name of each class. None for regression."""
    probabilities: Array | None = field(default=None, repr=False)
    """As `predict_proba` gives them. None for regression, and past 16 million."""

    @property
    def accuracy(self) -> float | None:
        if self.classes is None:
            return None
        true, predicted = self._counted
        return int(np.count_nonzero(predicted == true)) / max(len(true), 1)

    @made_once
    def _counted(self) -> tuple[Array, Array]:
        """True and predicted labels. Negative ones, which only a loss of the user's takes, mark padding."""
        counts = self.targets >= 0
        return self.targets[counts], self.predictions[counts]

    @made_once
    def r2(self) -> float | None:
        """The share of the targets' variance that a regression explains, as a mean over its outputs."""
        is_comparable = getattr(self.targets, "shape", None) == getattr(self.predictions, "shape", ())
        if self.classes is not None or not is_comparable:
            return None
        targets = self.targets.astype(np.float64)
        errors, spreads = ((self.predictions - targets) ** 2).mean(0), targets.var(0)
        # A constant target is explained wholly or not at all.
        unexplained = np.divide(errors, spreads, out=np.where(errors > 0, 1.0, 0.0), where=spreads > 0)
        return float(np.mean(1 - unexplained))

    @made_once
    def confusion(self) -> Array | None:
        """How often each true class (row) was predicted as each class (column)."""
        if self.classes is None:
            return None
        count, (true, predicted) = len(self.classes), self._counted
        return np.bincount(true * count + predicted, minlength=count**2).reshape(count, count)

    @made_once
    def per_class(self) -> dict[Any, dict[str, float]]:
        """Precision, recall, F1 and support by class name. A ratio with nothing to count is 0."""
        names = self.classes or []
        if not names:
            return {}
        true, predicted, right = (
            np.bincount(labels, minlength=len(names)).tolist()
            for labels in (*self._counted, self.targets[self.targets == self.predictions])
        )
        return {
            name: {
                "precision": hits / max(guesses, 1),
                "recall": hits / max(support, 1),
                "f1": 2 * hits / max(support + guesses, 1),
                "support": support,
            }
            for name, support, guesses, hits in zip(names, true, predicted, right, strict=True)
        }

    @property
    def f1(self) -> float | None:
        """That of the second of two classes, or else the mean over those that occur or are predicted."""
        if self.classes is None:
            return None
        scores = [figures["f1"] for figures in self.per_class.values()]
        if len(scores) == 2:
            return scores[1]
        occurring = np.union1d(*self._counted)
        return float(np.mean(np.take(scores, occurring)))

    @made_once
    def auc(self) -> float | None:
        """The area under the ROC curve. For more classes or outputs, the mean of each against the rest."""
        if (chances := self.probabilities) is None:
            return None
        if chances.size == self.targets.size:  # of a binary task
            columns = chances.reshape(-1, chances.shape[-1]).T
            pairs = list(zip(self.targets.reshape(-1, len(columns)).T == 1, columns, strict=True))
        elif (chances := chances[self.targets >= 0]).shape[-1] == 2:
            pairs = [(self._counted[0] == 1, log_odds(chances))]
        else:
            pairs = [(self._counted[0] == k, chances[..., k]) for k in range(chances.shape[-1])]
        areas = [area for pair in pairs if (area := auc(*pair)) is not None]
        return float(np.mean(areas)) if areas else None

    def plot(self, path: Any = None) -> Any:
        """Draw the confusion matrix. Returns the matplotlib figure, and saves it if given a path."""
        if self.confusion is None or self.classes is None:
            raise ValueError("A regression has no confusion matrix to plot.")
        return plot_confusion(self.confusion, self.classes, path)

    def __getitem__(self, name: str) -> Any:
        if name not in ("loss", "accuracy", "r2", "f1", "auc", "confusion", "per_class"):
            raise KeyError(name)
        return getattr(self, name)

    def __repr__(self) -> str:
        figures = [
            f"{name}={self[name]:.4f}" for name in ("loss", "r2", "accuracy") if self[name] is not None
        ]
        count = len(self.targets[0] if isinstance(self.targets, tuple) else self.targets)
        return f"Evaluation({', '.join(figures)}, samples={count})"


def auc(is_positive: Array, scores: Array) -> float | None:
    """How often a positive sample outranks another. None if either kind is absent."""
    if is_positive.all() or not is_positive.any():
        return None
    others = np.sort(scores[~is_positive])
    below, level = (np.searchsorted(others, scores[is_positive], side).mean() for side in ("left", "right"))
    return float((below + level) / 2 / len(others))


def log_odds(chances: Array) -> Array:
    """Of the second of two classes.

    A probability near 1 has lost its last digits, which the other one has.
    """
    return np.asarray(np.diff(np.log(chances.astype(np.float64).clip(1e-300)))[..., 0])
