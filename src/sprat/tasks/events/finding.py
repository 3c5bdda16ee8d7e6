"""The job behind `sprat predict --events`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from sprat.arrays import Array
from sprat.export.stream.running import Stream
from sprat.export.stream.settings import taken_from
from sprat.nn import Module
from sprat.tasks.evaluating import int8_form
from sprat.tasks.events.recordings import Stretch, Truth, recordings


class Found(NamedTuple):
    """An `Event` with its place. `position` and `second` count from the start of its file."""

    position: int
    label: Any
    probability: float | None
    second: float | None
    file: str | None
    line: int | None


class EventFinder:
    """`options` are those of `Stream`, and those of how files are written. `notes` grow as it goes."""

    def __init__(
        self, model: Module, source: Any, truth: Truth | None = None, int8: Any = None, **options: Any
    ) -> None:
        settings = taken_from(options)
        self._data = recordings(model, source, truth, options)
        self.notes = self._data.notes
        if int8 is None:
            self.stream = Stream(model, **settings)
        else:
            made = int8_form(model, int8, options, stream=settings)
            self.stream = made.stream()
            self.notes.append(f"This is the model {made.form.phrase}, calibrated on {int8}.")
        self.readings = 0  # of the present stretch

    def stretches(
        self, through: Callable[[Iterable[Array]], Iterable[Array]] = iter
    ) -> Iterator[tuple[Stretch, Iterator[Found]]]:
        """Each has a new stream, which gets its blocks `through` a function that may look at them."""
        lengths = []
        for stretch in self._data.stretches:
            yield stretch, self._events(stretch, through(stretch.blocks))
            lengths.append(self.readings)
        short = sum(length < self.stream.window for length in lengths)
        if short == len(lengths):
            raise ValueError(
                f"The model needs {self.stream.window:,} readings without a pause, and the longest "
                f"stretch has {max(lengths, default=0):,}."
            )
        if short:
            self.notes.append(f"{short:,} stretches are shorter than the window, so they give no events.")

    def _events(self, stretch: Stretch, blocks: Iterable[Array]) -> Iterator[Found]:
        self.stream.reset()
        self.readings = 0
        for block in blocks:
            self.readings += len(block)
            for position, label, probability in self.stream.push(block):
                position += stretch.first
                second = round((position + 1) / stretch.rate, 6) if stretch.rate else None
                yield Found(position, label, probability, second, stretch.file, stretch.line_of(position))

    def __iter__(self) -> Iterator[Found]:
        for _, events in self.stretches():
            yield from events
