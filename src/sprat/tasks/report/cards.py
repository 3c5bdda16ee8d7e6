"""Single test samples in a report, each drawn with a caption. A user's text is escaped."""

import math
from collections import Counter

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.data import Subset
from sprat.data.tables import Schema
from sprat.tasks.outcome import Outcome
from sprat.tasks.report import drawing, spectra
from sprat.tasks.report.drawing import as_text
from sprat.tasks.sources.places import place_words
from sprat.train.evaluation import Evaluation

_MOST_SHOWN, _MOST_RANKED, _MOST_CELLS_SHOWN = 12, 2000, 16


def worst_mistakes(result: Outcome) -> tuple[Array, list[str]]:
    """The test samples with the largest or the most confident errors, and a caption for each."""
    evaluation, classes = result.evaluation, result.evaluation.classes
    true, said = evaluation.targets, evaluation.predictions
    if classes is None:
        worst = np.argsort(-np.abs(said - true).reshape(len(true), -1).max(1))[:_MOST_SHOWN]
        values = [
            [", ".join(f"{v:.4g}" for v in side[k].ravel()[:4]) for side in (true, said)] for k in worst
        ]
        return worst, [f"<b>{a}</b> predicted as <b>{b}</b>" for a, b in values]
    wrong = np.flatnonzero(true != said)
    wrong = wrong[:: len(wrong) // _MOST_RANKED + 1]
    if not len(wrong):
        return wrong, []
    are_of_folds = result.parts.test is result.parts.train  # whose nets are gone, with their probabilities
    chances = np.ones(len(wrong))
    if not are_of_folds:
        chances = result.model.predict_proba(Subset(result.verdict.samples, wrong)).max(1)
    # Each pair of classes gets its turn, or neighbouring windows of one recording would fill the page.
    turns, seen = np.empty(len(wrong)), Counter[tuple[int, int]]()
    for k in np.argsort(-chances, kind="stable"):
        seen[pair := (true[wrong[k]], said[wrong[k]])] += 1
        turns[k] = (seen[pair] + 1) // 2
    ranks = np.lexsort((-chances, turns))[:_MOST_SHOWN]
    return wrong[ranks], [
        f"<b>{as_text(classes[true[k]])}</b> taken for <b>{as_text(classes[said[k]])}</b>"
        + ("" if are_of_folds else f" ({chance:.0%})")
        for k, chance in zip(wrong[ranks], chances[ranks], strict=True)
    ]


def one_of_each(evaluation: Evaluation) -> tuple[Array, list[str]]:
    """The first test sample of each class, and a caption for each."""
    assert evaluation.classes
    labels, firsts = (found[:_MOST_SHOWN] for found in np.unique(evaluation.targets, return_index=True))
    return firsts, [f"<b>{as_text(evaluation.classes[label])}</b>" for label in labels]


def cards(result: Outcome, worst: Array, captions: list[str]) -> str:
    if not len(worst):
        return "<p>The model made no mistake on the test part.</p>"
    test, schema, figures = result.verdict.samples, result.parts.schema, []
    for sample, caption, words in zip(worst.tolist(), captions, place_words(test, worst), strict=True):
        drawn, where = _sample(result, test[sample][0]), ", ".join(words)
        figures.append(
            f"<figure>{drawn}<figcaption>{caption}<br><small>{as_text(where)}</small></figcaption></figure>"
        )
    are_named = schema["kind"] == "recordings" and not (schema.get("channels") or result.recipe.spectra)
    key = drawing.legend(schema["columns"][: len(drawing.COLOURS)]) if are_named else ""
    return f'{key}<div class="cards">{"".join(figures)}</div>'


def _sample(result: Outcome, x: Array) -> str:
    schema = result.parts.schema
    first = next(layer for _, layer in result.model.walk() if not layer.children())
    if schema["kind"] == "patches" and (image := _unpatched(x)) is not None:
        return drawing.picture(image)
    if schema["kind"] in ("images", "patches"):
        return drawing.picture(x)
    if isinstance(first, nn.LogMel):
        return spectra.of_sound(first, x) + spectra.player(x, first.rate)
    if isinstance(first, nn.BandPower):
        return spectra.of_vibration(x)
    if schema["kind"] == "table":
        return f"<p>{as_text(_cells(schema, x))}</p>"
    return drawing.signal(((x - first.mean) / first.std).reshape(len(x), -1))


def _unpatched(x: Array) -> Array | None:
    grid = math.isqrt(len(x))
    for channels in 3, 1:
        patch = math.isqrt(x.shape[1] // channels)
        if grid**2 * patch**2 * channels == x.size:
            rows = x.reshape(grid, grid, patch, patch, channels).swapaxes(1, 2)
            return np.asarray((rows.reshape(grid * patch, grid * patch, channels) + 1) / 2)
    return None


def _cells(schema: Schema, x: Array) -> str:
    cells = [
        f"{name}={value:.5g}" if name in schema["fill"] else name
        for name, value in zip(schema["features"], x.tolist(), strict=True)
        if value or name in schema["fill"]
    ]
    return ", ".join(cells[:_MOST_CELLS_SHOWN] + ["…"] * (len(cells) > _MOST_CELLS_SHOWN))
