"""Measuring a loader."""

import inspect
import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sprat.arrays import real_number
from sprat.data.loading.advice import advice
from sprat.data.loading.loader import DataLoader

_TRACED_BATCHES = 64


@dataclass(frozen=True)
class Profile:
    """Every figure is measured. Printing it gives a short table."""

    samples_per_second: float
    bytes_per_batch: int
    peak_memory_bytes: int
    """The most that Python and NumPy held at once while loading, on top of the data set itself."""
    shuffle_cost: float
    """How much longer a shuffled epoch takes than one in order: 0.25 is a quarter longer."""
    by_batch_size: dict[int, float]
    """Samples a second."""
    wait_share: float | None
    """The share of a training loop's time that went on waiting for data, if a step was given."""
    advice: str | None = None
    """Whether `threads=` or `processes=` would load a data set of your own faster."""

    def __str__(self) -> str:
        rows = {
            "Samples a second": f"{self.samples_per_second:,.0f}",
            **{f"  at batch size {size}": f"{rate:,.0f}" for size, rate in self.by_batch_size.items()},
            "Bytes a batch": f"{self.bytes_per_batch:,}",
            "Peak memory, bytes": f"{self.peak_memory_bytes:,}",
            "Cost of shuffling": f"{self.shuffle_cost:+.0%}",
            **({} if self.wait_share is None else {"Time waiting for data": f"{self.wait_share:.1%}"}),
        }
        lines = [f"{name:<24}{figure:>14}" for name, figure in rows.items()]
        return "\n".join([*lines, self.advice] if self.advice else lines)


def profile(
    loader: DataLoader,
    step: Callable[..., object] | None = None,
    *,
    batch_sizes: Sequence[int] | None = None,
    seconds: float = 0.25,
) -> Profile:
    """Run copies of a loader for `seconds` a figure. Its own epoch and position stay as they are.

    `step` is really called: with the batch if it takes one argument, else with the batch's fields.
    `batch_sizes` defaults to a quarter of the loader's, its own and four times that.
    """
    if not isinstance(loader, DataLoader):
        raise TypeError(f"profile takes a sprat.data.DataLoader, not a {type(loader).__name__}.")
    real_number(seconds, "seconds", 0)
    own, count = loader.batch_size, len(loader.dataset)
    sizes = (
        sorted({max(1, own // 4), own, min(own * 4, max(count, own))}) if batch_sizes is None else batch_sizes
    )
    if not len(loader):
        raise ValueError("This rank has no batches to measure. Profile rank 0.")
    bytes_per_batch = _bytes(next(iter(loader.variant())))

    def rate(**changes: Any) -> float:
        return _run(loader.variant(**changes), seconds)[0]

    as_given = rate()
    alone = {"rank": 0, "world_size": 1, "drop_last": False}  # settings that suit any batch size and order
    in_order, shuffled = (
        rate(shuffle=shuffle, cumulative_weights=None, **alone) for shuffle in (False, True)
    )
    return Profile(
        as_given,
        bytes_per_batch,
        _peak_memory(loader.variant(), seconds),
        in_order / shuffled - 1,
        {size: as_given if size == own else rate(batch_size=size, **alone) for size in sizes},
        None if step is None else _run(loader.variant(), seconds, _taking_a_batch(step))[1],
        advice(loader, seconds),
    )


def _sized_batches(loader: DataLoader) -> Iterator[tuple[int, Any]]:
    while True:
        epoch = loader.begin_epoch()
        yield from zip((epoch.bounds[1:] - epoch.bounds[:-1]).data, loader.batches(epoch), strict=True)


def _run(
    loader: DataLoader, seconds: float, step: Callable[[Any], object] | None = None
) -> tuple[float, float]:
    """Samples a second, and the share of the time that was not spent in the step."""
    batches = _sized_batches(loader)
    _, first = next(batches)  # pays for compiling and for filling caches
    if step:
        step(first)
    samples, stepping, start = 0, 0.0, time.perf_counter()
    while True:
        size, batch = next(batches)
        samples, now = samples + size, time.perf_counter()
        if step:
            step(batch)
            loaded, now = now, time.perf_counter()
            stepping += now - loaded
        if now - start > seconds:
            return samples / (now - start), 1 - stepping / (now - start)


def _peak_memory(loader: DataLoader, seconds: float) -> int:
    was_tracing, deadline = tracemalloc.is_tracing(), time.perf_counter() + seconds
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        for _ in itertools.islice(loader, _TRACED_BATCHES):
            if time.perf_counter() > deadline:
                break
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()


def _taking_a_batch(step: Callable[..., object]) -> Callable[[Any], object]:
    try:
        inspect.signature(step).bind(None)
    except TypeError:
        return lambda batch: step(**batch) if isinstance(batch, Mapping) else step(*batch)
    return step


def _bytes(batch: Any) -> int:
    if isinstance(batch, str | bytes):
        return len(batch.encode() if isinstance(batch, str) else batch)
    if isinstance(batch, Mapping | tuple | list):
        return sum(map(_bytes, batch.values() if isinstance(batch, Mapping) else batch))
    return int(getattr(batch, "nbytes", 0))
