"""What early stopping watches."""

import math
from collections.abc import Callable

from sprat.train.evaluation import Evaluation

Monitor = str | Callable[[Evaluation], float]
_NAMES = "loss", "accuracy", "auc", "f1", "r2"


def check_monitor(monitor: Monitor) -> Monitor:
    if not callable(monitor) and monitor not in _NAMES:
        raise ValueError(f"monitor must be a function of an evaluation or one of {_NAMES}, not {monitor!r}.")
    return monitor


def monitored(monitor: Monitor, result: Evaluation) -> float:
    """More is better."""
    score = monitor(result) if callable(monitor) else result[monitor]
    if score is None or not math.isfinite(score):
        raise ValueError(
            f"The monitor {getattr(monitor, '__name__', monitor)!r} gives {score} on the validation data. "
            "Accuracy and F1 need classes, AUC at least two of them in that data, and R² a regression."
        )
    return float(score)
