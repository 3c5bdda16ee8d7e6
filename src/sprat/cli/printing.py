"""Results as text for a terminal."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from sprat.cli.messages import as_flags, plain, say
from sprat.tasks.report.scores import ALARM_TITLES, alarm_rows, class_rows, figures

_MOST_LISTED = 40
_OTHER_SPLITS = {"random": "--split group or time"} | dict.fromkeys(
    ("group", "recording", "time"), "--split random"
)
_NOUNS = {"table": "rows", "recordings": "windows", "images": "images", "sound": "clips"}


def say_notes(notes: Iterable[str]) -> None:
    for line in _note_lines(notes):
        say(line)


def _note_lines(notes: Iterable[str]) -> list[str]:
    return [f"Note: {as_flags(note)}" for note in dict.fromkeys(notes)]


def as_object(facts: dict[str, Any]) -> str:
    return json.dumps(facts | {"notes": [as_flags(note) for note in dict.fromkeys(facts["notes"])]})


def _listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[plain(cell) for cell in row] for row in (header, *rows[:_MOST_LISTED])]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]
    if len(rows) > _MOST_LISTED:
        lines.append(f"  and {len(rows) - _MOST_LISTED:,} more")
    return lines


def data_text(facts: dict[str, Any]) -> str:
    noun = _NOUNS.get(facts["kind"], "samples")
    rate = f" at {facts['sample_rate']:g} Hz" if facts["sample_rate"] else ""
    lines = [f"Data      {facts['n_samples']:,} {noun} of shape {tuple(facts['sample_shape'])}{rate}"]
    left_out = [f"{name} ({reason})" for name, reason in facts["left_out"].items()]
    label = facts["label"] and f"{facts['label']}, as {facts['task']}"
    sizes = ", ".join(f"{count:,} {name}" for name, count in facts["parts"].items())
    split = facts["split"] and f"{facts['split']} ({sizes})"
    if other := _OTHER_SPLITS.get(facts["split_kind"]):
        split += f". {other} overrides it"
    entries = {
        "Columns": _listed(facts["columns"]),
        "Left out": _listed(left_out),
        "Label": facts["label"] if "normal" in facts else label,
        "Normal": _listed(facts.get("normal", ())),
        "Split": split,
    }
    lines += [f"{title:<10}{text}" for title, text in entries.items() if text]
    if counts := facts["class_counts"]:
        columns = [[f"{count:,}" for count in column] for column in counts.values()]
        lines += text_table(["Class", *counts], list(zip(facts["classes"], *columns, strict=True)))
    return plain("\n".join(lines + _note_lines(facts["notes"])))


def _alarm_text(facts: dict[str, Any]) -> str:
    shown = ", ".join(f"{title} {figure}" for title, figure in figures(facts).items())
    anomalies = facts["n_anomalies"]
    counts = f"{facts['n_test'] - anomalies:,} normal test samples and {anomalies:,} anomalies"
    if not anomalies:
        counts = f"{facts['n_test']:,} normal test samples. There are no anomalies to test on."
    elif anomalies == facts["n_test"]:
        counts = f"{anomalies:,} anomalies. There are no normal samples to test on."
    table = text_table(ALARM_TITLES, alarm_rows(facts["per_class"]))
    return "\n".join([*map(str.rstrip, table), f"{shown[0].upper()}{shown[1:]}, on {counts}"])


def stream_text(settings: dict[str, Any]) -> str:
    reports = f"events, but not {_listed(own)}" if (own := settings["background"]) else "changes of state"
    return (
        f"As a stream it reports {reports}: hop {settings['hop']:,}, smoothing {settings['smoothing']:,}, "
        f"dead time {settings['dead_time']:,} (in readings), threshold {settings['threshold']:g}"
    )


def events_text(facts: dict[str, Any]) -> str:
    rows = [[name, *[f"{count:,}" for count in own.values()]] for name, own in facts["per_class"].items()]
    found = f"Found {facts['n_found']:,} of {facts['n_events']:,} events"
    if facts["share_found"] is not None:
        found += f" ({facts['share_found']:.1%})"
    if facts["median_delay"] is not None:
        found += f", typically {facts['median_delay']:.3g} s after their start"
    false = f"False events: {facts['n_false']:,}"
    if facts["hours"]:
        false += f" in {facts['hours'] * 60:,.1f} minutes ({facts['false_per_hour']:,.1f} an hour)"
    table = text_table(["Class", "events", "found", "false"], rows)
    return plain("\n".join([*table, found, false, stream_text(facts["stream"])]))


def score_text(facts: dict[str, Any]) -> str:
    if "false_alarm_rate" in facts:
        return _alarm_text(facts)
    main, *others = (f"{title} {figure}" for title, figure in figures(facts).items())
    verdict, table = f"{main} on {facts['n_test']:,} test samples", []
    if "per_class" in facts:
        table = text_table(["Class", "precision", "recall", "F1", "samples"], class_rows(facts["per_class"]))
        commonest = max(own["support"] for own in facts["per_class"].values()) / facts["n_test"]
        verdict += f" (the commonest class alone: {commonest:.1%})"
    groups = facts["n_groups"]
    if facts["interval"] and groups == 1:
        others[0] += " (one group alone cannot show how the score varies; --folds scores on all)"
    elif facts["interval"] and groups and groups < facts["n_test"]:
        others[0] += f" from {groups:,} groups of samples"
    return "\n".join([*table, *_fold_lines(facts), verdict, ", ".join(others)])


def _fold_lines(facts: dict[str, Any]) -> list[str]:
    if "fold_scores" not in facts:
        return []
    form = ".3f" if "r2" in facts else ".2%"
    each = _listed([f"{score:{form}}" for score in facts["fold_scores"]])
    return [f"Cross-validated {facts['cv_score']:{form}}, in {facts['folds']} folds: {each}"]
