"""What a model keeps of its training samples, so that it is never scored on them unawares.

The record has a checksum of all the data with a bit for each held-out sample, and the least hashes of the
training samples, which are a fair draw that any other data can be searched for. See docs/formats.md.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Schema
from sprat.tasks.sources.hashes import DRAWN, as_text, from_text, hashes, least_of, mixed, reading_record
from sprat.tasks.sources.heard import record_of_sound
from sprat.tasks.sources.portions import batches

_MOST_BITS = 1 << 20
_READINGS = 4  # of a window, which know it again where a log is cut at other rows
HARMLESS = 0.03  # the share of a score's samples that may have been trained on


def _keys(dataset: Dataset) -> Array:
    return np.concatenate([mixed(hashes(x)) + hashes(y) for x, y in batches(dataset)])


def _marks(dataset: Dataset, schema: Schema, anywhere: bool = False) -> Iterator[Array]:
    """A hash of each sample's inputs. Of a window its first readings, or those from `anywhere` on."""
    for x, *_ in batches(dataset):
        if schema["kind"] != "recordings":
            yield hashes(x)
            continue
        starts = max(min(schema["step"], x.shape[1] - _READINGS + 1), 1) if anywhere else 1
        readings = np.minimum(np.arange(starts)[:, None] + np.arange(_READINGS), x.shape[1] - 1)
        yield hashes(x.take(readings, 1).reshape(len(x) * starts, -1))


def _share_seen(least: Array, dataset: Dataset, schema: Schema) -> tuple[float, int]:
    """An estimate, and the number of drawn samples that it rests on."""
    top = least[-1] if len(least) == DRAWN else np.uint64(2**64 - 1)
    own, anywhere = (
        {mark for marks in _marks(dataset, schema, shifted) for mark in marks[marks <= top].tolist()}
        for shifted in (False, True)
    )
    return min(len(anywhere.intersection(least.tolist())) / max(len(own), 1), 1), len(own)


def record_of(train: Dataset, test: Dataset, schema: Schema, by_time: bool) -> dict[str, Any]:
    """For `model.metadata["seen"]`."""
    least = least_of(_marks(train, schema))
    record = {
        "by_time": by_time,
        "least": as_text(least),
        "by_chance": _share_seen(least, test, schema)[0],
    }
    return record | record_of_sound(train) if schema["kind"] == "sound" else record


def record_of_split(train: Dataset, test: Dataset) -> dict[str, Any]:
    """What joins that record if both are sides of one data set: which of its samples were held out."""
    if not (isinstance(train, Subset) and isinstance(test, Subset)):
        return {}
    if test.dataset is not train.dataset or len(test.dataset) > _MOST_BITS:
        return {}
    keys = _keys(test.dataset)
    is_held = np.zeros(len(keys), bool)
    is_held[test.indices] = True
    bits = np.packbits(is_held[np.argsort(keys, kind="stable")])
    return {"all": f"{keys.sum():x}", "held_out": as_text(bits)}


def unseen(record: Any, dataset: Dataset, schema: Schema, where: object) -> Array | None:
    """The held-out samples of the data that the model came from, in any order. None for new data."""
    with reading_record():
        least, by_chance = from_text(record["least"], "<u8"), float(record["by_chance"])
        is_held = np.unpackbits(from_text(record.get("held_out", ""), "u1")) == 1
    has_labels = len(dataset[0]) > 1
    if has_labels and 0 <= len(is_held) - len(dataset) < 8:  # the bits fill whole bytes
        keys = _keys(dataset)
        if f"{keys.sum():x}" == record.get("all"):
            return np.sort(np.argsort(keys, kind="stable")[is_held[: len(keys)]])
    # Samples also recur where inputs take few values, but then no more often than in the test part.
    share, drawn = _share_seen(least, dataset, schema)
    variance = (by_chance + 1 / (drawn + 8)) * abs(1 - by_chance) / max(drawn, 1)  # of a share of so few
    if share > by_chance + HARMLESS + 3 * variance**0.5:
        raise ValueError(
            f"The model was trained on about {share:.0%} of the samples in {where}, and cannot pick out the "
            "others, so its score would be too high. Give new samples alone, or --all to score these anyway."
        )
    return None
