"""What must be equal for a checkpoint to belong to a run."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import DataLoader
from sprat.nn import Layer
from sprat.nn.description import describe
from sprat.nn.saving import graph_digest
from sprat.samples import labelled
from sprat.train.feed import Feed
from sprat.train.monitors import Monitor
from sprat.train.optimizers import Optimizer
from sprat.train.probing import Probe
from sprat.train.schedules import Cosine, Rate
from sprat.train.stepper import Stepper

_HASHED_BYTES = 256 << 20  # larger arrays are told apart by evenly spaced samples
_HASHED_SAMPLES = 256  # of a data set that only Python can index
_HASHED_BATCHES = 16
_RATED_EPOCHS = 1000
_SINCE_FORMAT_2 = (
    "transform or collate",
    "validation transform or collate",
    "validation transforms",
    "rank",
    "schedule",
)


class RunIdentity:
    """`facts` is plain JSON. Its keys appear in the message that refuses a checkpoint."""

    def __init__(
        self,
        stepper: Stepper,
        optimizer: Optimizer,
        feed: Feed,
        val: Any,
        epochs: int,
        patience: int | None,
        monitor: Monitor,
    ) -> None:
        lr, loader, val_loader = optimizer.lr, feed.loader, val if isinstance(val, DataLoader) else None
        held_out = val.dataset if isinstance(val, DataLoader) else val
        watched = None if val is None else Feed(held_out, batch_size=None, shuffle=None, seed=0)
        self._feeds = {"data": feed, "validation data": watched}
        probes = {
            "data": _samples_probe(feed),
            "validation data": _samples_probe(watched),
            "transform or collate": _batches_probe(loader),
            "validation transform or collate": _batches_probe(val_loader),
        }
        self._probes = {name: probe for name, probe in probes.items() if probe}
        objective = stepper.objective
        self._stepper, self._first = stepper, feed.glimpse() if stepper.has_formulas else None
        facts = {
            "model": describe(stepper.model),
            **dict.fromkeys(probes),
            **{name: data_digest(part) for name, part in self._feeds.items() if part and part.storage},
            **{name: probe.record() for name, probe in self._probes.items()},
            "batches": [feed.size, feed.n_batches, feed.shuffle, _transforms(loader)],
            "validation transforms": _transforms(val_loader),
            "rank": [0 if each is None else each.sampler.rank for each in (loader, val_loader)],
            "seed": feed.seed,
            "loss": [objective.name, objective.smoothing, objective.class_weights, stepper.clip_norm],
            "formulas": self._formulas(),
            "optimizer": [
                type(optimizer).__name__,
                {**optimizer.settings(), "lr": _schedule(lr, [0, feed.n_batches - 1])},
            ],
            "schedule": _later_rates(lr, feed.n_batches, epochs),
            # More epochs simply carry on, unless the schedule is stretched over them.
            "epochs": epochs if isinstance(lr, Cosine) and lr.steps is None else None,
            "patience": patience,
            "monitor": None if monitor == "loss" else _monitor(monitor),
            "ema": stepper.ema,
        }
        self.facts = json.loads(json.dumps(facts, default=lambda value: np.asarray(value).tolist()))

    def _formulas(self) -> str | None:
        """A user's model or loss is known by what it traces to."""
        stepper, first = self._stepper, self._first
        if first is None:
            return None
        stepper.model._refresh()
        stepper.check(first.shapes, first.storage)
        return graph_digest(stepper.model, stepper.problem(first.shapes, first.storage).graph)

    def current_facts(self) -> dict[str, Any]:
        """A callback may have changed a formula, and a new process would start without that change."""
        return {**self.facts, "formulas": self._formulas()}

    def differences(self, stored: dict[str, Any]) -> list[str]:
        """The names of what is otherwise in the run whose facts were stored."""
        if "rank" not in stored:  # format 1 has fewer facts, and knows a noisy data set by its labels
            own = self.facts | {name: part and data_digest(part) for name, part in self._feeds.items()}
            return [name for name in own if name not in _SINCE_FORMAT_2 and stored.get(name) != own[name]]
        return [name for name in self.facts if not self._agrees(name, stored.get(name))]

    def _agrees(self, name: str, stored: Any) -> bool:
        if name in self._probes:
            return self._probes[name].matches(stored)
        if name == "schedule":  # one of the two fits may be longer
            return all(a == b for a, b in zip(stored, self.facts[name], strict=False))
        return bool(stored == self.facts[name])


def _monitor(monitor: Monitor) -> Any:
    """A function is known by the names and the numbers in it."""
    if (code := getattr(monitor, "__code__", None)) is None:
        return monitor if isinstance(monitor, str) else type(monitor).__name__
    return [code.co_names, [repr(item) for item in code.co_consts if isinstance(item, str | int | float)]]


def _samples_probe(feed: Feed | None) -> Probe | None:
    if feed is None or feed.storage:
        return None

    def arrays() -> Iterator[Any]:
        yield feed.n_samples, () if feed.weights is None else feed.weights
        yield from (feed.dataset[index] for index in _spaced(feed, _HASHED_SAMPLES).tolist())

    return Probe(arrays, feed.dataset)


def _batches_probe(loader: DataLoader | None) -> Probe | None:
    """For a loader that runs a user's code, which has no settings to compare."""
    if loader is None or not len(loader) or (not loader.collate and all(map(_is_builtin, loader.transforms))):
        return None

    def batches() -> Iterator[Any]:
        own = DataLoader(loader.dataset, 1, transform=loader.transforms, collate=loader.collate, threads=1)
        own.sampler = loader.sampler
        return islice(chain.from_iterable(repeat(own)), _HASHED_BATCHES)

    return Probe(batches, (loader.dataset, loader.transforms, loader.collate))


def weights_digest(model: Layer) -> str:
    """Of the weights that the seed does not already decide."""
    digest = hashlib.sha256()
    for name, parameter in model.named_parameters().items():
        if not parameter.is_untouched:
            digest.update(name.encode() + parameter.array.tobytes())
    return digest.hexdigest()


def _schedule(lr: Rate, steps: list[int]) -> Any:
    """A user's function is known by its rates at some steps."""
    if isinstance(lr, Cosine):
        return _settings(lr)
    return [float(lr(step)) for step in steps] if callable(lr) else lr


def _later_rates(lr: Rate, batches: int, epochs: int) -> Any:
    if _is_builtin(lr) or not callable(lr):
        return []
    return _schedule(lr, [epoch * batches - 1 for epoch in range(1, min(epochs, _RATED_EPOCHS) + 1)])


def _transforms(loader: DataLoader | None) -> list[Any]:
    return [] if loader is None else [_settings(transform) for transform in loader.transforms]


def _settings(function: Any) -> Any:
    if not _is_builtin(function):
        return "a function"
    return [type(function).__name__, *dataclasses.astuple(function)]


def _is_builtin(function: Any) -> bool:
    return dataclasses.is_dataclass(function) and type(function).__module__.startswith("sprat.")


def data_digest(feed: Feed) -> str:
    digest = hashlib.sha256(str(feed.n_samples).encode())
    for array in chain(_arrays(feed), [] if feed.weights is None else [feed.weights]):
        digest.update(str(array.shape).encode() + np.ascontiguousarray(array, np.float32).tobytes())
    return digest.hexdigest()


def _spaced(feed: Feed, most: int) -> Array:
    return np.linspace(0, feed.n_samples - 1, min(feed.n_samples, max(2, most))).round().astype(np.int64)


def _arrays(feed: Feed) -> Iterator[Array]:
    if feed.storage is None:
        indices = _spaced(feed, _HASHED_SAMPLES).tolist()
        first, again = ([tuple(map(np.array, labelled(feed.dataset[i]))) for i in indices] for _ in range(2))
        # Of a data set that augments at random, only the labels can be compared.
        steady = all(np.array_equal(a[0], b[0]) for a, b in zip(first, again, strict=True))
        yield from (part for sample in first for part in sample[0 if steady else 1 :])
        return
    for field in feed.storage.fields:
        size = 4 * max(1, field.array[0].size)
        samples = _spaced(feed, _HASHED_BYTES // size)
        for piece in np.array_split(samples, min(len(samples), 1 + len(samples) * size // (4 << 20))):
            yield field.take(feed.storage.locate(piece))
