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
    error: str | None = None
    """Why a model of `fit_many` has stopped, if it has diverged."""

    @property
    def curves(self) -> dict[str, list[float]]:
        return {name: curve for name, curve in vars(self).items() if isinstance(curve, list)}

    @property
    def best_epoch(self) -> int | None:
        """The first epoch, from 0, with the highest `val_score`, or else the lowest validation loss."""
        if self.val_score:
            return self.val_score.index(max(self.val_score))
        return self.val_loss.index(min(self.val_loss)) if self.val_loss else None

    def add_validation(self, result: Evaluation) -> None:
        self.val_loss.append(result.loss)
        if (accuracy := result.accuracy) is not None:
            self.val_accuracy.append(accuracy)

    def plot(self, path: Any = None) -> Any:
        """Draw the curves. Returns the matplotlib figure, and saves it if given a path."""
        return plot_curves(self.curves, path)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]
