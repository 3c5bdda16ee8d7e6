"""`Stream`: events from readings, by the steps that C is printed from."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sprat import nn
from sprat.arrays import Array, as_numbers
from sprat.by_name import known_columns
from sprat.compiler import STEP, Call, Tensor, Value, aligned_zeros, wrap
from sprat.compiler.target import host_target
from sprat.export.checks import Subject
from sprat.export.options import COUNT_RANGE
from sprat.export.ports import is_same_sample
from sprat.export.steps import Origin, Step, executable, moved
from sprat.export.stream.lowering import StreamBuilder, Streaming, lower_stream, with_chances
from sprat.export.stream.settings import Settings, settings_for
from sprat.kernels.copy import copy
from sprat.kernels.stream import NONE
from sprat.samples import column_names

_BLOCK_VALUES = 1 << 16
_MOST_HOPS_AT_ONCE = 256  # between which Python answers Ctrl-C


class Event(NamedTuple):
    position: int
    """The reading that completed it, from 0."""
    label: Any
    """The name of the class. For regression, the value or values."""
    probability: float | None
    """As smoothed. None for regression."""


def _take(readings: Tensor, block: Tensor, tick: Value) -> None:
    copy(readings, block.at(tick))


def _note(events: Tensor, results: Tensor, hop: Value, event: Tensor, smoothed: Tensor) -> None:
    events[hop] = event[0]
    copy(results.at(hop), smoothed)


class Stream:
    """Finds events in readings that never end, as an export's `NAME_stream_push` does.

    Every `hop` readings the model sees the newest window, and its probabilities join a running average whose
    mean age is `smoothing` readings. The likeliest class is an event if it has reached `threshold`, is not
    in `background`, is not still the last event, and comes at least `dead_time` readings after that.
    Regression gives an event at every hop. With `exact`, recurrent layers run over each whole window.
    What is not given comes from the model's `metadata["stream"]`. Later changes to the model have no effect.

    >>> model = nn.Sequential(nn.GlobalAvgPool(), input_shape=(4, 2))
    >>> model.classes = ["left", "right"]
    >>> [event[:2] for event in Stream(model, smoothing=0).push([[9, 0]] * 6 + [[0, 9]] * 6)]
    [(3, 'left'), (8, 'right')]
    """

    settings: Settings

    def __init__(
        self,
        model: nn.Module,
        *,
        hop: int | None = None,
        smoothing: int | None = None,
        threshold: float | None = None,
        dead_time: int | None = None,
        background: Iterable[Any] | None = None,
        exact: bool | None = None,
    ) -> None:
        subject = Subject.of(model)
        given = {"hop": hop, "smoothing": smoothing, "threshold": threshold, "dead_time": dead_time}
        settings = settings_for(subject, given | {"background": background, "exact": exact})
        builder, graph = StreamBuilder(target=host_target()), with_chances(subject.graph, subject.task)
        self._start(subject, lower_stream(subject, settings, builder, graph))

    @classmethod
    def of_steps(cls, subject: Subject, streaming: Streaming) -> "Stream":
        """One that runs the very steps of an export."""
        stream = cls.__new__(cls)
        stream._start(subject, streaming.twin or streaming)
        return stream

    def _start(self, subject: Subject, streaming: Streaming) -> None:
        self.settings, self.window = streaming.settings, streaming.window
        self._streaming, self.classes = streaming, subject.class_names
        self._columns, self._shape = known_columns(subject.model), subject.inputs.shape[1:]
        fields, hop, channels = streaming.fields, self.settings.hop, streaming.channels
        self._arrays = {name: aligned_zeros(first.shape, first.dtype) for name, first in fields.first.items()}
        self._result = "smoothed" if self.classes else "latest"
        readings, event, smoothed = (fields.tensors[name] for name in ("readings", "event", self._result))
        hops = int(np.clip(_BLOCK_VALUES // max(hop * channels, smoothed.size), 1, _MOST_HOPS_AT_ONCE))
        self._block = np.zeros((hops * hop, channels), readings.dtype)
        self._events, self._results = np.zeros(hops, np.int32), np.zeros((hops, smoothed.size), np.float32)
        block = wrap(self._block).reshape(hops * streaming.ticks, -1)
        taking = Call(_take, readings.reshape(-1), block, STEP)
        noting = Call(_note, wrap(self._events), wrap(self._results), STEP, event, smoothed)
        take, note = (Step(call, Origin("stream"), streaming.each_hop[0].target) for call in (taking, noting))
        places = {fields.tensors[name].base: wrap(array).base for name, array in self._arrays.items()}
        each_tick = moved([take, *streaming.each_tick], places)
        each_hop = moved([*streaming.each_hop, note], places)
        # Where each hop is one tick, one native call runs a whole block.
        self._ticking = executable(each_tick) if streaming.ticks > 1 else None
        self._hopping = executable(each_hop if self._ticking else each_tick + each_hop)
        self.reset()

    def reset(self) -> None:
        """Forget all readings, as after a gap. Positions count from 0 again."""
        for name, array in self._arrays.items():
            array[...] = self._streaming.fields.first[name]
        self._filled = lead = self._streaming.lead
        self._block[:lead], self._arrays["blind"][0] = 0, self.window + lead
        self._position = -lead  # of the block's first reading

    @property
    def latest(self) -> Array | None:
        """The probabilities, score or values of the last hop's window. None if it was not whole."""
        return self._arrays["latest"].copy() if self._arrays["valid"][0] else None

    @property
    def smoothed(self) -> Array | None:
        """The running average of each class's probability. Values are not averaged."""
        return self._arrays[self._result].copy() if self._arrays["valid"][0] else None

    def push(self, readings: Any) -> list[Event]:
        """Takes any number of rows, and returns the events that they complete.

        A window with a value that is not finite is passed over.
        """
        rows, events = self._rows(readings), []
        while len(rows):
            room = self._block[self._filled :][: len(rows)]
            with np.errstate(over="ignore"):
                room[...] = rows[: len(room)]
            rows, self._filled = rows[len(room) :], self._filled + len(room)
            if self._filled >= self.settings.hop:
                events += self._advance()
        return events

    def _rows(self, readings: Any) -> Array:
        channels = self._block.shape[1]
        if len(self._columns) == channels and (names := column_names(readings)):
            if absent := [name for name in self._columns if name not in names]:
                raise ValueError(f"The readings lack the columns {absent} of the training data.")
            readings = np.column_stack(
                [as_numbers(readings[name], f"The column {name!r}") for name in self._columns]
            )
        rows = as_numbers(readings, "The readings")
        is_single = is_same_sample(rows.shape, self._shape)
        if rows.shape[:1] != (0,) and not (is_single or is_same_sample(rows.shape[1:], self._shape)):
            raise ValueError(
                f"push takes rows of {channels} values, one a reading, not the shape {rows.shape}."
            )
        if self._block.dtype.kind == "i" and (rows != np.rint(rows).clip(*COUNT_RANGE)).any():
            raise ValueError("This export takes counts, which are whole numbers from -32768 to 32767.")
        return rows.reshape(-1, channels)

    def _run(self, hops: int) -> int:
        """Returns those that were completed before any index was out of range."""
        if not self._ticking:
            return self._hopping.reached if self._hopping.run(0, hops) else hops
        ticks = self._streaming.ticks
        for k in range(hops):
            if self._ticking.run(k * ticks, (k + 1) * ticks) or self._hopping.run(k, k + 1):
                return k
        return hops

    def _advance(self) -> list[Event]:
        hop = self.settings.hop
        hops, rest = divmod(self._filled, hop)
        if (done := self._run(hops)) < hops:
            end = self._position + (done + 1) * hop
            self.reset()
            raise IndexError(
                f"An index before reading {end} is out of the model's range. The stream is reset."
            )
        events = [
            Event(self._position + (k + 1) * hop - 1, *self._meaning(self._events[k], self._results[k]))
            for k in np.flatnonzero(self._events[:hops] != NONE).tolist()
        ]
        self._block[:rest] = self._block[hops * hop : self._filled]
        self._filled, self._position = rest, self._position + hops * hop
        return events

    def _meaning(self, number: int, results: Array) -> tuple[Any, float | None]:
        if self.classes:
            return self.classes[number], float(results[number])
        return float(results[0]) if len(results) == 1 else results.copy(), None
