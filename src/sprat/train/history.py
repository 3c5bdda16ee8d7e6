"""What `fit` records."""

from dataclasses import dataclass, field
from typing import Any

from sprat.train.evaluation import Evaluation
from sprat.train.plots import plot_curves


@dataclass
class History:
    """One number an epoch, also as `history["loss"]`. The `val_` lists need validation data."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)
    val_score: list[float] = field(default_factory=list)
    """What `monitor` names, unless that is the loss."""

    @property
    def best_epoch(self) -> int | None:
        """The first epoch, from 0, with the highest `val_score`, or else the lowest validation loss."""
        if self.val_score:
            return self.val_score.index(max(self.val_score))
        return self.val_loss.index(min(self.val_loss)) if self.val_loss else None

    def add_validation(self, result: Evaluation) -> None:
        self.val_loss.append(result.loss)
        self.val_accuracy += [] if result.accuracy is None else [result.accuracy]

    def plot(self, path: Any = None) -> Any:
        """Draw the curves. Returns the matplotlib figure, and saves it if given a path."""
        return plot_curves(vars(self), path)

    def __getitem__(self, name: str) -> list[float]:
        curves: dict[str, list[float]] = vars(self)
        return curves[name]
