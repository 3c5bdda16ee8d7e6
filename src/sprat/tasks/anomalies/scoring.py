"""How many anomalies a model finds, and how often it is wrong about what is normal."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.nn import Module
from sprat.nn.detector import Detector, is_detector
from sprat.tasks.anomalies.findings import found_in, scores_of
from sprat.tasks.report import intervals
from sprat.tasks.report.scores import Blocks
from sprat.tasks.rescoring import Outputs, outputs_on
from sprat.tasks.sources.normal import is_among, present_classes
from sprat.train.evaluation import Evaluation, auc

_SURPRISE = 5  # times the false alarms that were aimed at


def anomaly_scores(
    model: Module, dataset: Dataset, blocks: Blocks | None, normal: list[Any], export: Outputs | None
) -> tuple[Evaluation, dict[str, Any], list[str]]:
    """The evaluation's loss is the median score of the normal samples."""
    detector = Detector(model) if is_detector(model) else None
    if detector:
        scores, traits, _ = (np.concatenate(part) for part in zip(*found_in(detector, dataset), strict=True))
    else:
        scores = scores_of(model, dataset)
    if export:
        scores = outputs_on(export, dataset)[:, 0]
    is_anomaly, alarms, labels = ~is_among(dataset, normal), scores > 1, dataset.class_labels()
    per_class = {}
    for name in present_classes(dataset):
        own = labels == (dataset.classes or []).index(name)
        place = None
        if detector and (own & alarms).any():
            place = detector.finding(0, int(np.bincount(traits[own & alarms]).argmax()), 0).place
        per_class[name] = {
            "normal": not is_anomaly[own][0],
            "alarm_rate": float(alarms[own].mean()),
            "support": int(np.count_nonzero(own)),
            "unusual": place,
        }
    detected, detected_interval = _rate(alarms, is_anomaly, blocks)
    false, false_interval = _rate(alarms, ~is_anomaly, blocks)
    facts = {
        "auc": auc(is_anomaly, scores),
        "detection_rate": detected,
        "false_alarm_rate": false,
        "interval": detected_interval or false_interval,
        "false_alarm_interval": false_interval,
        "classes": model.classes,
        "normal": [name for name, own in per_class.items() if own["normal"]],
        "n_test": len(scores),
        "n_anomalies": int(is_anomaly.sum()),
        "per_class": per_class,
    }
    notes = []
    if detector and false_interval and false_interval[0] > _SURPRISE * detector.modes.false_alarms:
        notes.append(
            f"The normal test samples raise {false:.0%} false alarms, so they differ from those "
            "of training. Train on every session and operating mode, or learn a normal where it is mounted."
        )
    odds = np.column_stack([np.ones(len(scores)), scores])
    loss = float(np.median(scores[~is_anomaly])) if false_interval else float("nan")
    both = is_anomaly.astype(np.int64), alarms.astype(np.int64)
    return Evaluation(loss, *both, model.classes or [0, 1], odds / odds.sum(1, keepdims=True)), facts, notes


def _rate(alarms: Array, among: Array, blocks: Blocks | None) -> tuple[float | None, list[float] | None]:
    """With its interval."""
    if not among.any():
        return None, None
    numbers = None if blocks is None else np.unique(blocks.numbers[among], return_inverse=True)[1]
    return float(alarms[among].mean()), intervals.of_accuracy(alarms[among].astype(np.float64), numbers)
