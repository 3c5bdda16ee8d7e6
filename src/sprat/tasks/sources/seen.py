"""What a model keeps of its training samples, so that it is never scored on them unawares.

The record has a checksum of all the data with a bit for each held-out sample, and the least hashes of the
training samples, which are a fair draw that any other data can be searched for. See docs/formats.md.
"""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Schema
from sprat.samples import storage_of
from sprat.tasks.sources.portions import runs

_DRAWN = 512
_MOST_BITS = 1 << 20
_READINGS = 4  # of a window, which know it again where a log is cut at other rows
_BYTES_AT_ONCE = 1 << 20
_HARMLESS = 0.03


def _mixed(z: Array) -> Array:
    """SplitMix64's last step."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> np.uint64(31)))


def _hashes(x: Array) -> Array:
    x = x.reshape(len(x), -1)
    if x.dtype != np.uint8:
        x = np.add(x, 0, dtype=np.float32, casting="unsafe")  # which also makes -0 into 0
    words = np.ascontiguousarray(x).view("<u4" if x[0].nbytes % 4 == 0 else np.uint8)
    weights = _mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return _mixed(np.einsum("nw,w->n", words, weights) + weights[0])


def _batches(dataset: Dataset) -> Iterator[list[Array]]:
    """Inputs as they are stored, and labels."""
    for run in runs(dataset):
        storage, step = storage_of(run), _BYTES_AT_ONCE // np.size(run[0][0]) + 1
        for start in range(0, len(run), step):
            some = slice(start, start + step)
            if storage:
                yield [field.array[storage.locate(some)] for field in storage.fields]
            else:  # images that the cache does not hold
                x, y = map(np.array, zip(*(run[k] for k in range(len(run))[some]), strict=True))
                yield [np.rint(x * 255).astype(np.uint8), y]


def _keys(dataset: Dataset) -> Array:
    return np.concatenate([_mixed(_hashes(x)) + _hashes(y) for x, y in _batches(dataset)])


def _marks(dataset: Dataset, schema: Schema, anywhere: bool = False) -> Iterator[Array]:
    """A hash of each sample's inputs. Of a window its first readings, or those from `anywhere` on."""
    for x, _ in _batches(dataset):
        if schema["kind"] != "recordings":
            yield _hashes(x)
            continue
        starts = max(min(schema["step"], x.shape[1] - _READINGS + 1), 1) if anywhere else 1
        readings = np.minimum(np.arange(starts)[:, None] + np.arange(_READINGS), x.shape[1] - 1)
        yield _hashes(x.take(readings, 1).reshape(len(x) * starts, -1))


def _least(dataset: Dataset, schema: Schema) -> Array:
    least = np.empty(0, np.uint64)
    for marks in _marks(dataset, schema):
        least = np.sort(np.append(least, marks[marks < least[-1]] if len(least) == _DRAWN else marks))
        least = least[np.append(True, least[1:] > least[:-1])][:_DRAWN]
    return least


def _share_seen(least: Array, dataset: Dataset, schema: Schema) -> tuple[float, int]:
    """An estimate, and the number of drawn samples that it rests on."""
    top = least[-1] if len(least) == _DRAWN else np.uint64(2**64 - 1)
    own, anywhere = (
        {mark for marks in _marks(dataset, schema, shifted) for mark in marks[marks <= top].tolist()}
        for shifted in (False, True)
    )
    return min(len(anywhere.intersection(least.tolist())) / max(len(own), 1), 1), len(own)


def _text(array: Array) -> str:
    return base64.b64encode(array.tobytes()).decode()


def record_of(train: Dataset, test: Dataset, schema: Schema, by_time: bool) -> dict[str, Any]:
    """For `model.metadata["seen"]`."""
    least = _least(train, schema)
    record = {
        "by_time": by_time,
        "least": _text(least.astype("<u8")),
        "by_chance": _share_seen(least, test, schema)[0],
    }
    is_split = isinstance(test, Subset) and isinstance(train, Subset) and test.dataset is train.dataset
    if isinstance(test, Subset) and is_split and len(test.dataset) <= _MOST_BITS:
        keys = _keys(test.dataset)
        held = np.zeros(len(keys), bool)
        held[test.indices] = True
        record |= {
            "all": f"{keys.sum():x}",
            "held_out": _text(np.packbits(held[np.argsort(keys, kind="stable")])),
        }
    return record


def unseen(record: Any, dataset: Dataset, schema: Schema, where: object) -> Array | None:
    """The held-out samples of the data that the model came from, in any order. None for new data."""
    try:
        least = np.frombuffer(base64.b64decode(record["least"]), "<u8")
        held = np.unpackbits(np.frombuffer(base64.b64decode(record.get("held_out", "")), np.uint8))
        by_chance = float(record["by_chance"])
    except (TypeError, KeyError, ValueError):
        raise ValueError(
            'The model\'s metadata["seen"] is damaged. Give --all to score without it.'
        ) from None
    if 0 <= len(held) - len(dataset) < 8 and f"{(keys := _keys(dataset)).sum():x}" == record.get("all"):
        return np.sort(np.argsort(keys, kind="stable")[held[: len(keys)] == 1])
    # Samples also recur where inputs take few values, but then no more often than in the test part.
    share, drawn = _share_seen(least, dataset, schema)
    usual = by_chance + 1 / (drawn + 8)
    if share > min(by_chance + _HARMLESS + 3 * (usual * abs(1 - by_chance) / max(drawn, 1)) ** 0.5, 1):
        raise ValueError(
            f"The model was trained on about {share:.0%} of the samples in {where}, and cannot pick out the "
            "others, so its score would be too high. Give new samples alone, or --all to score these anyway."
        )
    return None
