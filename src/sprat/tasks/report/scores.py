"""An evaluation as plain JSON, and as rows to print."""

from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.tasks.report import intervals
from sprat.train.evaluation import Evaluation, auc, log_odds

MOST_GROUPS = 1000


class Blocks(NamedTuple):
    """Samples that do not count as independent: those of a group, a recording or a stretch of time."""

    numbers: Array
    """One a sample."""
    names: dict[int, str]

    def of(self, samples: Array) -> "Blocks":
        return Blocks(self.numbers[samples], self.names)


def scores(evaluation: Evaluation, blocks: Blocks | None, chances: Array | None) -> dict[str, Any]:
    """`chances` has each sample's two probabilities, where there are two classes."""
    true, said = evaluation.targets, evaluation.predictions
    present, numbers = (None, None) if blocks is None else np.unique(blocks.numbers, return_inverse=True)
    facts: dict[str, Any] = {"classes": evaluation.classes, "n_test": len(true), "loss": evaluation.loss}
    if evaluation.r2 is not None:
        errors = (said.astype(np.float64) - true).reshape(len(true), -1)
        main, each = "rmse", (errors**2).mean(1)
        interval = intervals.of_r2(evaluation.r2, true, said, numbers)
        sizes = {"rmse": evaluation.loss**0.5, "mae": float(abs(errors).mean())}
        facts = {"r2": evaluation.r2, "interval": interval, **sizes, **facts}
    else:
        assert evaluation.confusion is not None
        main, each = "accuracy", (said == true).reshape(len(true), -1).mean(1)
        sureness = {"interval": intervals.of_accuracy(each, numbers), "log_loss": evaluation.loss}
        details = {"per_class": evaluation.per_class, "confusion": evaluation.confusion.tolist()}
        ranking = {} if chances is None else {"auc": auc(true == 1, log_odds(chances))}
        facts = {"accuracy": evaluation.accuracy, **sureness, **ranking, **facts, **details}
    if blocks is None or present is None or numbers is None:
        return facts | {"n_groups": None, "per_group": {}}
    counts = np.bincount(numbers)
    means = (np.bincount(numbers, each) / counts) ** (0.5 if main == "rmse" else 1)
    per_group = {
        blocks.names.get(block, str(block)): {main: mean, "support": count}
        for block, mean, count in zip(
            present[:MOST_GROUPS].tolist(), means.tolist(), counts.tolist(), strict=False
        )
    }
    return facts | {"n_groups": len(present), "per_group": per_group}


def figures(facts: dict[str, Any]) -> dict[str, str]:
    """By their titles: the main score, its interval, and the scores beside it."""
    if "false_alarm_rate" in facts:
        forms = {
            "AUC": ("auc", ".3f"),
            "found": ("detection_rate", ".1%"),
            "false alarms": ("false_alarm_rate", ".1%"),
        }
        return {
            title: f"{facts[name]:{form}}" for title, (name, form) in forms.items() if facts[name] is not None
        }
    if "r2" in facts:
        shown, of_ends, of_others = {"R2": f"{facts['r2']:.3f}"}, ".3f", ".4g"
    else:
        shown, of_ends, of_others = {"Accuracy": f"{facts['accuracy']:.2%}"}, ".1%", ".3f"
    if facts["interval"]:
        shown["95% interval"] = " to ".join(f"{end:{of_ends}}" for end in facts["interval"])
    others = {"AUC": "auc", "log loss": "log_loss", "RMSE": "rmse", "mean error": "mae"}
    return shown | {
        title: f"{facts[name]:{of_others}}" for title, name in others.items() if facts.get(name) is not None
    }


ALARM_TITLES = "Class", "Counts as", "Alarms", "Samples", "Most often unusual"


def alarm_rows(per_class: dict[Any, dict[str, Any]]) -> list[tuple[Any, ...]]:
    return [
        (
            name,
            "normal" if own["normal"] else "anomaly",
            f"{own['alarm_rate']:.1%}",
            f"{own['support']:,}",
            own["unusual"] or "",
        )
        for name, own in per_class.items()
    ]


def class_rows(per_class: dict[Any, dict[str, float]]) -> list[tuple[Any, ...]]:
    """Name, precision, recall, F1 and count, for printing."""
    return [
        (name, *(f"{own[key]:.1%}" for key in ("precision", "recall", "f1")), f"{own['support']:,}")
        for name, own in per_class.items()
    ]
