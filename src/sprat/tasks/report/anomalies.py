"""What a report shows of an anomaly model."""

from html import escape

import numpy as np

from sprat.arrays import Array
from sprat.data import Subset
from sprat.tasks.anomalies.findings import findings
from sprat.tasks.outcome import Outcome
from sprat.tasks.report import drawing

_SHOWN = 4  # of each kind


def _scores(result: Outcome) -> Array:
    assert result.evaluation.probabilities is not None
    normal, anomaly = result.evaluation.probabilities.T
    return np.asarray(anomaly / normal)


def score_figure(result: Outcome) -> str:
    scores, is_anomaly = np.log10(_scores(result).clip(1e-2)), result.evaluation.targets == 1
    sides = {"normal": scores[~is_anomaly], "anomalies": scores[is_anomaly]}
    figure = drawing.shares_above(
        "Samples above each score, %", "log10 of the score: 0 is the threshold", sides
    )
    return f'<div class="figures">{figure}</div>'


def telling_samples(result: Outcome) -> tuple[Array, list[str]]:
    """The worst false alarms and misses, and typical anomalies that were found, with a caption each."""
    scores, is_anomaly = _scores(result), result.evaluation.targets == 1
    rising, falling = np.argsort(scores, kind="stable"), np.argsort(-scores, kind="stable")
    found = rising[(is_anomaly & (scores > 1))[rising]]
    kinds = {
        "False alarm": falling[(~is_anomaly & (scores > 1))[falling]][:_SHOWN],
        "Missed": rising[(is_anomaly & (scores <= 1))[rising]][:_SHOWN],
        "Found": found[:: -(-len(found) // _SHOWN) or 1],
    }
    samples, dataset = np.concatenate(list(kinds.values())), result.verdict.samples
    if not len(samples):
        return samples, []
    titles, labels = [title for title, own in kinds.items() for _ in own], dataset.class_labels()
    assert labels is not None and dataset.classes
    return samples, [
        f"<b>{title}</b> in {escape(str(dataset.classes[label]))}<br>{escape(str(finding))}"
        for title, label, finding in zip(
            titles, labels[samples], findings(result.model, Subset(dataset, samples)), strict=True
        )
    ]
