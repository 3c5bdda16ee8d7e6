"""An evaluation as plain JSON, and as rows to print."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sprat.train.evaluation import Evaluation


def scores(evaluation: "Evaluation") -> dict[str, Any]:
    facts = {"classes": evaluation.classes, "n_test": len(evaluation.targets), "loss": evaluation.loss}
    if evaluation.confusion is None:
        mae = float(abs(evaluation.predictions - evaluation.targets).mean())
        return {"r2": evaluation.r2, "rmse": evaluation.loss**0.5, "mae": mae} | facts
    details = {"per_class": evaluation.per_class, "confusion": evaluation.confusion.tolist()}
    return {"accuracy": evaluation.accuracy} | facts | details


def class_rows(per_class: dict[Any, dict[str, float]]) -> list[tuple[Any, ...]]:
    """Name, precision, recall, F1 and count, for printing."""
    return [
        (name, *(f"{figures[key]:.1%}" for key in ("precision", "recall", "f1")), f"{figures['support']:,}")
        for name, figures in per_class.items()
    ]
