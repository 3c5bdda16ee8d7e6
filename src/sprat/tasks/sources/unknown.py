"""Data for a model that remembers none, as an imported one: columns and classes go by their order."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sprat.arrays import Array, real_number
from sprat.by_name import known_columns
from sprat.data import Dataset, TensorDataset
from sprat.data.tables import Schema
from sprat.data.tables.meaning.hints import is_label_name
from sprat.data.tables.meaning.schema import SCHEMA_VERSION
from sprat.data.tables.reading.cells import find_names, listing, number
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.plan import Head, Plan
from sprat.data.tables.reading.scan import Scanner

if TYPE_CHECKING:
    from sprat.nn import Module


class _Rows(TensorDataset):
    notes: list[str]


def schema_by_shape(model: "Module") -> Schema:
    if model.shapes is None:
        raise ValueError("The model has no input_shape, so its data is unknown. Train it first.")
    if len(model.shapes) > 1:
        raise ValueError("The model has several inputs, and a file holds one. Pass arrays to model.predict.")
    schema: Schema = {
        "version": SCHEMA_VERSION,
        "kind": "arrays",
        "sample_shape": list(model.shapes[0]),
        "classes": model.classes,
        "task": model.task if model.task in ("values", "anomaly") else "classes",
        "byte_divisor": None,
    }
    if model.classes is None and schema["task"] == "classes":
        output = model.graph(model.shapes).outputs[0]
        count = 2 if model.task == "binary" else (output.shape or (1,))[-1]
        schema |= {"classes": list(range(count)), "unnamed": True}
    schema["input_names"] = known_columns(model)
    if "pixels" in model.metadata:
        schema["pixels"] = _checked_pixels(model.metadata["pixels"], model.shapes[0])
    return schema


def _checked_pixels(pixels: Any, shape: Sequence[int]) -> list[float] | None:
    if pixels is None:
        return None
    lengths = (2, 6) if shape[-1:] == (3,) else (2,)
    if not isinstance(pixels, list | tuple) or len(pixels) not in lengths:
        raise ValueError(
            "pixels are the numbers for black and for white, as in 0,255, or such a pair for each of "
            f"three colours, not {pixels!r:.40}."
        )
    ends = [real_number(end, "Each of pixels") for end in pixels]
    if (np.diff(ends)[::2] <= 0).any():
        raise ValueError(f"pixels must rise from black to white, unlike {pixels}.")
    return ends


def as_pixels(schema: Schema, x: Array) -> tuple[Array, float]:
    """Bytes as an imported model takes them, and what they are still to be divided by."""
    if schema["pixels"] is None:
        raise ValueError(
            "The model's file does not show which numbers it takes for black and white. Give those that it "
            'learned as --pixels, or as model.metadata["pixels"]: 0,1 after torchvision\'s ToTensor, -1,1 or '
            "0,255, or -2.12,2.25,-2.04,2.43,-1.8,2.64 for colours with ImageNet's mean and deviation."
        )
    black, white = np.array(schema["pixels"], np.float32).reshape(-1, 2).T
    if len(black) == 1 and not black[0]:
        return x, 255 / float(white[0])
    return x * ((white - black) / 255) + black, 1.0


def may_give_logits(model: "Module") -> bool:
    """Whether it gives one row of bare values, and no data has told what they are."""
    if model.task != "values" or "data" in model.metadata or model.shapes is None:
        return False
    first, *others = model.graph(model.shapes).outputs
    return not others and len(first.shape) == 1 and first.size > 1


def logits_notes(model: "Module") -> list[str]:
    """For an imported model that has not been told its task."""
    note = (
        "The file ends without a softmax, so its outputs count as values. If they are a classifier's logits, "
        "--task classes gives probabilities and the class."
    )
    is_imported = "pixels" in model.metadata
    return [note] if is_imported and may_give_logits(model) else []


def are_named_in_order(schema: Schema, names: list[Any]) -> bool:
    """Keras and torchvision number the classes by their sorted names."""
    is_text = all(number(str(name)) is None for name in names)
    return bool(schema.get("unnamed")) and is_text and len(names) == len(schema["classes"])


def assumptions(schema: Schema, dataset: Dataset, has_bytes: bool) -> list[str]:
    notes = list(dataset.notes) if isinstance(dataset, _Rows) else []
    if has_bytes and (pixels := schema.get("pixels")):
        ranges = ", ".join(f"{black:g} to {white:g}" for black, white in np.reshape(pixels, (-1, 2)))
        notes.append(f"The model gets pixels from {ranges}. If it learned others, give --pixels.")
    if are_named_in_order(schema, dataset.classes or []):
        notes.append(f"The model's classes are taken to be {listing(dataset.classes or [])}, in this order.")
    return notes


def read_by_position(schema: Schema, source: Any, labels: bool | None, options: dict[str, Any]) -> Dataset:
    """A table whose columns are the model's inputs in their order, and perhaps a label."""
    if unknown := sorted(options.keys() - ReadOptions.__annotations__.keys()):
        raise ValueError(f"The model reads columns by their position, to which {unknown[0]}= does not apply.")
    scanner = Scanner(source, ReadOptions.of(options))
    return scanner.settled(lambda: _by_position(scanner, schema, labels))


def _by_position(scanner: Scanner, schema: Schema, labels: bool | None) -> Dataset:
    named, names = _known_inputs(scanner.head, schema), scanner.head.layout.names
    label = (
        _label_beside(scanner.head, named, labels)
        if named
        else _label(scanner.head, max(schema["sample_shape"]))
    )
    inputs = named or [name for name in names if name != label]
    wanted = [label] if label is not None and labels is not False else []
    if schema["task"] == "values" or not wanted:
        rows = scanner.read(Plan(inputs, [], label if wanted else None))
        table = _Rows(rows.numbers, *[rows.target] * len(wanted))
    else:
        rows = scanner.read(Plan(inputs, wanted, verbatim=label))
        text = rows.texts[wanted[0]]
        classes, places = np.unique(text.values, return_inverse=True)
        table = _Rows(rows.numbers, places[text.codes], classes=classes.tolist())
    guess = f"The model's inputs are taken to be {listing(inputs)}, in this order."
    table.notes = rows.notes if named else [*rows.notes, guess]
    return table


def _known_inputs(head: Head, schema: Schema) -> list[str]:
    """The columns of the frame that the model was trained on, if the table has any of their names."""
    places = find_names(map(str, schema.get("input_names") or ()), head.layout.names)
    found = [head.layout.names[place] for place in places.values() if place is not None]
    if found and (missing := [name for name, place in places.items() if place is None]):
        raise ValueError(f"The model reads the columns {listing(missing)}, which {head.where} lacks.")
    return found


def _label_beside(head: Head, inputs: list[str], labels: bool | None) -> str | None:
    others = [name for name in head.layout.names if name not in inputs]
    found = [name for name in others if is_label_name(name)] or (others if labels else [])
    return found[0] if len(found) == 1 else None


def _label(head: Head, count: int) -> str | None:
    """One column more is the label, if its words or its name say so. Without names it is the last."""
    names = head.layout.names
    if len(names) == count:
        return None
    pairs = zip(names, head.columns, strict=True)
    words = [name for name, column in pairs if column and all(number(cell) is None for cell in column)]
    found = words or [name for name in names if is_label_name(name)]
    if not found and not head.layout.header:
        found = [names[-1]]
    if len(names) != count + 1 or len(found) != 1:
        raise ValueError(
            f"{head.where} has {len(names)} columns. The model does not know its columns' names, so it "
            f"needs its {count} inputs in their order, and at most one more: of words, or called label."
        )
    return str(found[0])
