"""What must be equal for a checkpoint to belong to a run."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import DataLoader
from sprat.nn import Layer
from sprat.nn.model_file import describe, named_parameters
from sprat.samples import labelled
from sprat.train.feed import Feed
from sprat.train.optimizers import Optimizer
from sprat.train.schedules import Cosine, Rate
from sprat.train.stepper import Stepper

_HASHED_BYTES = 256 << 20  # larger arrays are told apart by evenly spaced samples
_HASHED_SAMPLES = 256  # of a data set that only Python can index


def run_identity(
    stepper: Stepper, optimizer: Optimizer, feed: Feed, val: Any, epochs: int, patience: int | None
) -> dict[str, Any]:
    """Plain JSON. Its keys appear in the message that refuses a checkpoint."""
    lr = optimizer.lr
    transforms = [] if feed.loader is None else feed.loader.transforms
    watched = val.dataset if isinstance(val, DataLoader) else val
    identity = {
        "model": describe(stepper.model),
        "data": data_digest(feed),
        "validation data": None if val is None else data_digest(Feed(watched, None, None, 0)),
        "batches": [
            feed.size,
            feed.n_batches,
            feed.shuffle,
            [_settings(transform) for transform in transforms],
        ],
        "seed": feed.seed,
        "loss": [*dataclasses.astuple(stepper.objective), stepper.clip_norm],
        "optimizer": [
            type(optimizer).__name__,
            {**optimizer.settings(), "lr": _schedule(lr, feed.n_batches)},
        ],
        # More epochs simply carry on, unless the schedule is stretched over them.
        "epochs": epochs if isinstance(lr, Cosine) and lr.steps is None else None,
        "patience": patience,
    }
    plain: dict[str, Any] = json.loads(json.dumps(identity, default=lambda value: np.asarray(value).tolist()))
    return plain


def weights_digest(model: Layer) -> str:
    """Of the weights that the seed does not already decide."""
    digest = hashlib.sha256()
    for name, parameter in named_parameters(model).items():
        if not parameter.is_untouched:
            digest.update(name.encode() + parameter.value.tobytes())
    return digest.hexdigest()


def _schedule(lr: Rate, batches: int) -> Any:
    """A user's function is known by its rates at both ends of an epoch."""
    if isinstance(lr, Cosine):
        return _settings(lr)
    return [float(lr(step)) for step in (0, batches - 1)] if callable(lr) else lr


def _settings(function: Any) -> Any:
    is_builtin = dataclasses.is_dataclass(function) and type(function).__module__.startswith("sprat.")
    return [type(function).__name__, *dataclasses.astuple(function)] if is_builtin else "a function"


def data_digest(feed: Feed) -> str:
    digest = hashlib.sha256(str(feed.n_samples).encode())
    for array in chain(_probes(feed), [] if feed.weights is None else [feed.weights]):
        digest.update(str(array.shape).encode() + np.ascontiguousarray(array, np.float32).tobytes())
    return digest.hexdigest()


def _probes(feed: Feed) -> Iterator[Array]:
    def spaced(most: int) -> Array:
        return np.linspace(0, feed.n_samples - 1, min(feed.n_samples, max(2, most))).round().astype(np.int64)

    if feed.storage is None:
        indices = spaced(_HASHED_SAMPLES).tolist()
        first, again = ([tuple(map(np.array, labelled(feed.dataset[i]))) for i in indices] for _ in range(2))
        # Of a data set that augments at random, only the labels can be compared.
        steady = all(np.array_equal(a[0], b[0]) for a, b in zip(first, again, strict=True))
        yield from (part for sample in first for part in sample[0 if steady else 1 :])
        return
    for field in feed.storage.fields:
        size = 4 * max(1, field.array[0].size)
        samples = spaced(_HASHED_BYTES // size)
        for piece in np.array_split(samples, min(len(samples), 1 + len(samples) * size // (4 << 20))):
            yield field.take(feed.storage.locate(piece))
