"""How data was understood, as plain JSON: the job behind `sprat inspect`."""

import itertools
from pathlib import Path
from typing import Any

from sprat.data import Dataset
from sprat.data.tables import Samples, Schema
from sprat.tasks.sources.apart import Split
from sprat.tasks.sources.formats import read_data
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts, split_reading
from sprat.tasks.sources.portions import class_counts


def describe_parts(parts: Parts) -> dict[str, Any]:
    return _describe(parts.schema, parts.named(), parts.split, parts.notes)


def _describe(
    schema: Schema, parts: dict[str, Dataset], split: Split | None, notes: list[str]
) -> dict[str, Any]:
    counts = {
        name: dict(zip(part.classes, class_counts(part).tolist(), strict=True))
        for name, part in parts.items()
        if schema["classes"] and part.classes
    }
    # An anomaly model's test part may have classes of its own.
    classes = schema["classes"] and list(dict.fromkeys(itertools.chain(schema["classes"], *counts.values())))
    return {
        "kind": schema["kind"],
        "n_samples": sum(map(len, parts.values())),
        "sample_shape": schema["sample_shape"],
        "columns": schema.get("columns", []),
        "left_out": schema.get("left_out", {}),
        "label": schema.get("label"),
        "task": schema["task"],
        "classes": classes,
        **({"normal": schema["normal"]} if schema.get("normal") else {}),
        "sample_rate": schema.get("sample_rate"),
        **(split.facts() if split else dict.fromkeys(("split", "split_kind", "group"))),
        "parts": {name: len(part) for name, part in parts.items()},
        "class_counts": {name: [own.get(c, 0) for c in classes] for name, own in counts.items()},
        "notes": notes,
    }


def inspect(path: Path, options: DataOptions, test: Path | None = None, seed: int = 0) -> dict[str, Any]:
    """What `sprat train` would make of the data. What would stop it from splitting is only a note."""
    reading = read_data(path, options)
    whole = reading.parts["train"]
    schema = whole.schema if isinstance(whole, Samples) else reading.schema
    try:
        parts = split_reading(reading, path, options, test, seed)
    except ValueError as error:
        if test is not None:
            raise
        return _describe(schema, {"all": whole}, None, [*reading.notes, str(error)])
    count = sum(map(len, reading.parts.values()))  # with the windows in the gaps of a split by time
    return _describe(schema, parts.named(), parts.split, parts.notes) | {"n_samples": count}
