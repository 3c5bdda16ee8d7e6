"""A training's result as one HTML page. All of a user's text passes through `_text`."""

import html
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.data import Subset
from sprat.data.tables import Schema
from sprat.nn.summary import summarise
from sprat.tasks.outcome import Outcome
from sprat.tasks.report import anomalies, drawing, spectra
from sprat.tasks.report.scores import ALARM_TITLES, alarm_rows, class_rows, figures
from sprat.tasks.sources.places import place_words
from sprat.train.evaluation import Evaluation

_MISTAKES_SHOWN, _MISTAKES_RANKED = 12, 2000
_MOST_IN_MATRIX, _MOST_CELLS_SHOWN = 30, 16
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"


def _text(value: object) -> str:
    return html.escape(str(value))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> str:
    head = "".join(f"<th>{_text(title)}</th>" for title in header)
    body = "".join(
        f"<tr><th>{_text(first)}</th>{''.join(f'<td>{_text(cell)}</td>' for cell in rest)}</tr>"
        for first, *rest in rows
    )
    head = head and f"<thead><tr>{head}</tr></thead>"
    return f'<div class="scroll"><table class="{style}">{head}<tbody>{body}</tbody></table></div>'


def _of_anomalies(result: Outcome) -> dict[str, str]:
    return {
        "Scores": anomalies.score_figure(result),
        "Classes": _table(ALARM_TITLES, alarm_rows(result.verdict.facts["per_class"])),
        "False alarms, misses and finds": _cards(result, *anomalies.telling_samples(result)),
    }


def _of_net(result: Outcome) -> dict[str, str]:
    evaluation = result.evaluation
    sections = {"Training": _curves(result)}
    if evaluation.classes is None:
        sections["Predicted against true"] = drawing.scatter(evaluation.targets, evaluation.predictions)
    else:
        sections |= {"Confusion matrix": _confusion(evaluation), "Classes": _per_class(evaluation)}
    if result.verdict.facts["per_group"]:
        sections["Held-out groups"] = _per_group(result.verdict.facts)
    if result.recipe.spectra and evaluation.classes:
        sections["Spectrograms"] = _cards(result, *_one_of_each(evaluation))
    return sections | {"Worst mistakes": _cards(result, *_worst(result))}


def render(result: Outcome) -> str:
    model, title = result.model, result.title
    sections = {"Data": _data(result), **(_of_anomalies if model.task == "anomaly" else _of_net)(result)}
    sections["Model"] = f"<pre>{_text(summarise(model, model.shapes))}</pre>"
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items())
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{_text(title)}: a Sprat model</title>
<style>{Path(__file__).with_suffix(".css").read_text()}</style></head>
<body><h1>{_text(title)}</h1>
{_headline(result)}
{body}
</body></html>
"""


def _headline(result: Outcome) -> str:
    facts = result.facts()
    tiles = figures(facts)
    tiles |= {"test samples": f"{facts['n_test']:,}", "parameters": f"{facts['parameters']:,}"}
    tiles["as float32"] = f"{facts['bytes'] / 1000:,.1f} kB"
    return f'<div class="tiles">{"".join(f"<div><b>{v}</b>{name}</div>" for name, v in tiles.items())}</div>'


def _data(result: Outcome) -> str:
    parts, schema = result.parts, result.parts.schema
    sizes = ", ".join(f"{len(part):,} {name}" for name, part in parts.named().items())
    rows = [
        ("Samples", f"{sizes}, of shape {tuple(schema['sample_shape'])}"),
        ("Split", parts.split.rule),
        ("Label", schema.get("label")),
        ("Columns", ", ".join(schema.get("columns", []))),
        ("Left out", ", ".join(f"{name} ({why})" for name, why in schema.get("left_out", {}).items())),
        ("Recipe", result.recipe),
        *(("Note", note) for note in parts.notes + result.verdict.notes),
    ]
    return _table([], [row for row in rows if row[1]], "facts")


def _curves(result: Outcome) -> str:
    history, trial = result.history, result.trial
    plots = [drawing.curves("Loss", {"training": history.loss, "validation": history.val_loss})]
    watched, suffix = (
        (history, "") if history.val_loss or trial is None else (trial, " in the recipe's trial")
    )
    if watched is trial:
        plots.append(drawing.curves(f"Loss{suffix}", {"training": trial.loss, "validation": trial.val_loss}))
    if watched.val_accuracy:
        percent = [100 * value for value in watched.val_accuracy]
        plots.append(drawing.curves(f"Accuracy{suffix}, %", {"validation": percent}))
    return f'<div class="figures">{"".join(plots)}</div>'


def _confusion(evaluation: Evaluation) -> str:
    counts, classes = evaluation.confusion, evaluation.classes
    assert counts is not None and classes is not None
    if len(classes) > _MOST_IN_MATRIX:
        wrong = np.argwhere(counts * ~np.eye(len(classes), dtype=bool))
        worst = sorted(wrong.tolist(), key=lambda pair: -counts[tuple(pair)])[:_MOST_IN_MATRIX]
        rows = [(classes[true], classes[said], counts[true, said]) for true, said in worst]
        return "<p>The commonest confusions.</p>" + _table(["True", "Predicted", "Samples"], rows)
    lines = []
    for name, row in zip(classes, counts, strict=True):
        cells = (
            f'<td style="background:rgb(40 130 220/{(0.08 + 0.62 * n / row.sum()):.2f})">{n:,}</td>'
            if n
            else "<td></td>"
            for n in row.tolist()
        )
        lines.append(f"<tr><th>{_text(name)}</th>{''.join(cells)}</tr>")
    head = "".join(f"<th>{_text(name)}</th>" for name in ["true ↓ predicted →", *classes])
    table = f"<thead><tr>{head}</tr></thead><tbody>{''.join(lines)}</tbody>"
    return f'<div class="scroll"><table class="confusion">{table}</table></div>'


def _per_class(evaluation: Evaluation) -> str:
    return _table(["Class", "Precision", "Recall", "F1", "Test samples"], class_rows(evaluation.per_class))


def _per_group(facts: dict[str, Any]) -> str:
    """The worst first."""
    title, name, form = ("RMSE", "rmse", ".4g") if "r2" in facts else ("Accuracy", "accuracy", ".1%")
    ranked = sorted(facts["per_group"].items(), key=lambda item: item[1][name], reverse="r2" in facts)
    rows = [(group, f"{own[name]:{form}}", f"{own['support']:,}") for group, own in ranked]
    some: str = f"<p>{len(rows):,} of {facts['n_groups']:,} are shown.</p>" * (len(rows) < facts["n_groups"])
    return some + _table(["Group", title, "Test samples"], rows)


def _worst(result: Outcome) -> tuple[Array, list[str]]:
    """The test samples with the largest or the most confident errors, and a caption for each."""
    evaluation, classes = result.evaluation, result.evaluation.classes
    true, said = evaluation.targets, evaluation.predictions
    if classes is None:
        worst = np.argsort(-np.abs(said - true).reshape(len(true), -1).max(1))[:_MISTAKES_SHOWN]
        values = [
            [", ".join(f"{v:.4g}" for v in side[k].ravel()[:4]) for side in (true, said)] for k in worst
        ]
        return worst, [f"<b>{a}</b> predicted as <b>{b}</b>" for a, b in values]
    wrong = np.flatnonzero(true != said)
    wrong = wrong[:: len(wrong) // _MISTAKES_RANKED + 1]
    if not len(wrong):
        return wrong, []
    chances = result.model.predict_proba(Subset(result.verdict.samples, wrong)).max(1)
    # Each pair of classes gets its turn, or neighbouring windows of one recording would fill the page.
    turns, seen = np.empty(len(wrong)), Counter[tuple[int, int]]()
    for k in np.argsort(-chances, kind="stable"):
        seen[pair := (true[wrong[k]], said[wrong[k]])] += 1
        turns[k] = (seen[pair] + 1) // 2
    ranks = np.lexsort((-chances, turns))[:_MISTAKES_SHOWN]
    return wrong[ranks], [
        f"<b>{_text(classes[true[k]])}</b> taken for <b>{_text(classes[said[k]])}</b> ({chance:.0%})"
        for k, chance in zip(wrong[ranks], chances[ranks], strict=True)
    ]


def _one_of_each(evaluation: Evaluation) -> tuple[Array, list[str]]:
    """The first test sample of each class, and a caption for each."""
    assert evaluation.classes
    labels, firsts = (found[:_MISTAKES_SHOWN] for found in np.unique(evaluation.targets, return_index=True))
    return firsts, [f"<b>{_text(evaluation.classes[label])}</b>" for label in labels]


def _cards(result: Outcome, worst: Array, captions: list[str]) -> str:
    if not len(worst):
        return "<p>The model made no mistake on the test part.</p>"
    test, schema, cards = result.verdict.samples, result.parts.schema, []
    for sample, caption, words in zip(worst.tolist(), captions, place_words(test, worst), strict=True):
        drawn, where = _sample(result, test[sample][0]), ", ".join(words)
        cards.append(
            f"<figure>{drawn}<figcaption>{caption}<br><small>{_text(where)}</small></figcaption></figure>"
        )
    are_named = schema["kind"] == "recordings" and not (schema.get("channels") or result.recipe.spectra)
    key = drawing.legend(schema["columns"][: len(drawing.COLOURS)]) if are_named else ""
    return f'{key}<div class="cards">{"".join(cards)}</div>'


def _sample(result: Outcome, x: Array) -> str:
    schema, first = (
        result.parts.schema,
        next(layer for _, layer in result.model.walk() if not layer.children()),
    )
    if schema["kind"] == "patches" and (image := _unpatched(x)) is not None:
        return drawing.picture(image)
    if schema["kind"] in ("images", "patches"):
        return drawing.picture(x)
    if isinstance(first, nn.LogMel):
        return spectra.of_sound(first, x) + spectra.player(x, first.rate)
    if isinstance(first, nn.BandPower):
        return spectra.of_vibration(x)
    if schema["kind"] == "table":
        return f"<p>{_text(_cells(schema, x))}</p>"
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
