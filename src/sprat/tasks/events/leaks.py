"""Keeping what a model was trained on out of the score of its events."""

import contextlib
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Recordings, Schema
from sprat.nn import Module
from sprat.tasks.sources.heard import Listener
from sprat.tasks.sources.reread import read_as, schema_of
from sprat.tasks.sources.seen import HARMLESS, unseen


def held_out_rows(model: Module, source: Any, options: dict[str, Any]) -> Array | None:
    """Of the log that the model came from, the rows at which held-out stretches start and stop.

    None for new data. Training data whose held-out part cannot be picked out is refused.
    """
    schema, record = schema_of(model), model.metadata.get("seen")
    if not record or schema["kind"] != "recordings" or schema.get("padded"):
        return None
    windows = _windows(schema, source, options)
    if not isinstance(windows, Recordings) or (held := unseen(record, windows, schema, source)) is None:
        return None
    starts = windows.rows_of(held)
    stops = starts + schema["window"]
    is_first = np.append(True, starts[1:] > stops[:-1])
    return np.column_stack([starts[is_first], stops[np.roll(is_first, -1)]]).ravel()


def _windows(schema: Schema, source: Any, options: dict[str, Any]) -> Dataset | None:
    """With labels if the log has those of training. None if it is laid out in another way."""
    for labels in True, False:
        with contextlib.suppress(ValueError):
            return read_as(schema, source, labels=labels, **options)
    return None


def listener_of(model: Module) -> Listener | None:
    """For a model of sound that knows its training clips."""
    record = model.metadata.get("seen")
    return Listener(record) if record and schema_of(model)["kind"] == "sound" else None


def refuse_training_sound(count: int, events: int) -> None:
    """If so many training clips in a recording could be a noticeable share of its true `events`."""
    if count > HARMLESS * events:
        raise ValueError(
            f"The model was trained on about {count:,} of the clips in this sound, so its score would be too "
            "high. Give a new recording, or --all to score this one anyway."
        )
