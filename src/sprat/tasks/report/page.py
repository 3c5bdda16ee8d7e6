"""A training's result as one HTML page. All of a user's text passes through `as_text`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sprat.nn.summary import summarise
from sprat.tasks.outcome import Outcome
from sprat.tasks.report import anomalies, drawing
from sprat.tasks.report.cards import cards, one_of_each, worst_mistakes
from sprat.tasks.report.drawing import as_text
from sprat.tasks.report.scores import ALARM_TITLES, alarm_rows, class_rows, figures
from sprat.train.evaluation import Evaluation

_MOST_IN_MATRIX = 30
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> str:
    head = "".join(f"<th>{as_text(title)}</th>" for title in header)
    body = "".join(
        f"<tr><th>{as_text(first)}</th>{''.join(f'<td>{as_text(cell)}</td>' for cell in rest)}</tr>"
        for first, *rest in rows
    )
    head = head and f"<thead><tr>{head}</tr></thead>"
    return f'<div class="scroll"><table class="{style}">{head}<tbody>{body}</tbody></table></div>'


def _of_anomalies(result: Outcome) -> dict[str, str]:
    return {
        "Scores": anomalies.score_figure(result),
        "Classes": _table(ALARM_TITLES, alarm_rows(result.verdict.facts["per_class"])),
        "False alarms, misses and finds": cards(result, *anomalies.telling_samples(result)),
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
        sections["Spectrograms"] = cards(result, *one_of_each(evaluation))
    return sections | {"Worst mistakes": cards(result, *worst_mistakes(result))}


def render(result: Outcome) -> str:
    model, title = result.model, result.title
    sections = {"Data": _data(result), **(_of_anomalies if model.task == "anomaly" else _of_net)(result)}
    sections["Model"] = f"<pre>{as_text(summarise(model, model.shapes))}</pre>"
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items())
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{as_text(title)}: a Sprat model</title>
<style>{Path(__file__).with_suffix(".css").read_text()}</style></head>
<body><h1>{as_text(title)}</h1>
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
    watched, suffix = history, ""
    if trial is not None and not history.val_loss:
        watched, suffix = trial, " in the recipe's trial"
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
        lines.append(f"<tr><th>{as_text(name)}</th>{''.join(cells)}</tr>")
    head = "".join(f"<th>{as_text(name)}</th>" for name in ["true ↓ predicted →", *classes])
    table = f"<thead><tr>{head}</tr></thead><tbody>{''.join(lines)}</tbody>"
    return f'<div class="scroll"><table class="confusion">{table}</table></div>'


def _per_class(evaluation: Evaluation) -> str:
    return _table(["Class", "Precision", "Recall", "F1", "Test samples"], class_rows(evaluation.per_class))


def _per_group(facts: dict[str, Any]) -> str:
    """The worst first."""
    title, name, form = ("RMSE", "rmse", ".4g") if "r2" in facts else ("Accuracy", "accuracy", ".1%")
    ranked = sorted(facts["per_group"].items(), key=lambda item: item[1][name], reverse="r2" in facts)
    rows = [(group, f"{own[name]:{form}}", f"{own['support']:,}") for group, own in ranked]
    some = (
        f"<p>{len(rows):,} of {facts['n_groups']:,} are shown.</p>" if len(rows) < facts["n_groups"] else ""
    )
    return some + _table(["Group", title, "Test samples"], rows)
