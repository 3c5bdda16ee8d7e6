"""Training many models at once, one a core."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sprat.arrays import whole_number
from sprat.compiler.interleaving import Work, interleaved
from sprat.data import DataLoader
from sprat.graph.running.faults import Diverged
from sprat.samples import is_pair, several
from sprat.train.history import History
from sprat.train.monitors import Monitor
from sprat.train.progress import Tally
from sprat.train.trainer import BATCH_SIZE, Trainer


def fit_many(
    trainers: Iterable[Trainer],
    data: Any,
    epochs: int | Sequence[int],
    batch_size: int | Sequence[int] = BATCH_SIZE,
    *,
    val: Any = None,
    patience: int | None = None,
    progress: bool = True,
    monitor: Monitor = "loss",
    jobs: int | None = None,
) -> list[History]:
    """Each model ends as its own `fit` on one thread would leave it. Returns the histories.

    `data`, `val`, `epochs` and `batch_size` may be lists, with one for each trainer. A model that diverges
    does not stop the rest: its history has `error`. `jobs` limits the models that train at the same time.
    """
    trainers = _checked(trainers)
    count, jobs = len(trainers), None if jobs is None else whole_number(jobs, "jobs")
    sources = _each("data", data, _is_list_of_data(data, count), count)
    held_out = _each("val", val, _is_list_of_data(val, count), count)
    lengths = _each("epochs", epochs, np.ndim(epochs) > 0, count)
    sizes = _each("batch_size", batch_size, np.ndim(batch_size) > 0, count)
    tally = Tally(count) if progress else None

    def fit(number: int) -> Work[History]:
        with trainers[number].on_one_thread() as trainer:
            try:
                history = yield from trainer.fitting(
                    _own(sources[number]),
                    lengths[number],
                    sizes[number],
                    val=_own(held_out[number]),
                    patience=patience,
                    monitor=monitor,
                )
            except Diverged as error:
                history = error.history
                history.error = str(error)
            except Exception as error:
                error.add_note(f"It is that of trainer {number}.")
                raise
        if tally:
            tally.add(history)
        return history

    try:
        return interleaved(fit, count, jobs)
    finally:
        if tally:
            tally.close()


def _checked(trainers: Iterable[Trainer]) -> list[Trainer]:
    given = list(trainers) if isinstance(trainers, Iterable) else [None]
    if not all(isinstance(trainer, Trainer) for trainer in given):
        raise TypeError("fit_many takes a list of trainers, as in [sprat.Trainer(model, sprat.Adam()), ...].")
    users: dict[int, int] = {}  # the first trainer of each model and weight
    for number, trainer in enumerate(given):
        for held in trainer.model, *trainer.model.named_parameters().values():
            if (other := users.setdefault(id(held), number)) == number:
                continue
            if held is trainer.model or any(held in set(given[k].model.learning()) for k in (other, number)):
                raise ValueError(
                    f"Trainers {other} and {number} share a model, or weights that learn. Give each a model "
                    "of its own, such as a copy.deepcopy."
                )
    return given


def _is_list_of_data(data: Any, count: int) -> bool:
    """As opposed to a list of samples, or `[X, y]`."""
    if not isinstance(data, list | tuple) or not data or hasattr(data[0], "shape"):
        return False
    if isinstance(data, tuple) and is_pair(data):
        return False
    if not is_pair(item := data[0]):
        return item is None or (hasattr(item, "__len__") and not isinstance(item, tuple | dict))
    x, y = (np.shape(several(side)[0]) for side in item)
    # A sample's input and target seldom start with one length, unless they are tokens.
    return x[:1] == y[:1] != () and (len(x) > 1 or len(data) == count)


def _each(name: str, given: Any, is_list: bool, count: int) -> Sequence[Any]:
    if is_list and len(given) != count:
        raise ValueError(f"{name} is a list of {len(given):,}, but there are {count:,} trainers.")
    return given if is_list else [given] * count


def _own(data: Any) -> Any:
    """A loader counts its epochs, so each model needs one that stands where the given one does."""
    if not isinstance(data, DataLoader):
        return data
    loader = data.variant()
    loader.load_state_dict(data.state_dict())
    return loader
