"""The padded input of a few rows of windows."""

from collections.abc import Iterator
from dataclasses import dataclass

from sprat.compiler import ALL, Index, Span, Tensor, loop, round_up, scratch, when
from sprat.compiler.thumb.language import WORD
from sprat.kernels.int8.moves import clear, move
from sprat.kernels.int8.turns import Turns, place_in, rows_of, unchecked
from sprat.kernels.pool import Pair, Window


@dataclass(frozen=True)
class Frame:
    """How windows lie on an input. A strip is `[line, column, channel]`, with one window after the other.

    An image's strip has the rows of one row of windows. A signal's has its rows as columns and, with a
    dilation, a line for each tap, so as not to hold what lies between them.
    """

    window: Window
    margins: Pair  # above and to the left
    shape: Pair  # the input's rows and columns
    zero: int = 0

    @property
    def is_signal(self) -> bool:
        return self.shape[1] == self.window.size[1] == 1 and not self.margins[1]

    @property
    def is_pointwise(self) -> bool:
        return self.window.size == self.window.stride == (1, 1)

    @property
    def lines(self) -> int:
        return 1 if self.is_signal and self.window.dilation[0] == 1 else self.window.size[0]

    @property
    def along(self) -> Window:
        """The window on a strip's lines and columns."""
        size, stride, dilation = self.window.size, self.window.stride, self.window.dilation
        if self.is_signal:
            return Window((self.lines, size[0] // self.lines), (1, stride[0]))
        return Window(size, (1, stride[1]), (1, dilation[1]))


def strips(
    x: Tensor, frame: Frame, turns: Turns, count: int, *, by_column: bool
) -> Iterator[tuple[Span, Tensor]]:
    """Each turn's rows of `count` windows, and their strip. `by_column` makes a column's lines neighbours."""
    columns = frame.along.span(1, turns.rows if frame.is_signal else count)
    is_in_order = not by_column or frame.lines == 1
    is_in_place = is_in_order and _lies_in_place(x, frame, turns, count)
    room = None if is_in_place else _room(frame, columns, x, by_column)
    if room and not frame.is_signal:
        left = frame.margins[1]
        for line in loop(frame.lines):
            for margin in slice(left), slice(left + frame.shape[1], None):
                clear(room.at(line, margin), frame.zero)
    for span in turns.spans():
        top = Index.of(span.start) * frame.window.stride[0] - frame.margins[0]
        own = frame.along.span(1, span.length) if frame.is_signal else columns
        if room is None:
            strip = _view(x, frame, top, span.length, own)
        else:
            strip, read = room.at(ALL, slice(own)), _read_signal if frame.is_signal else _read_image
            read(strip, x, frame, top)
        yield span, strip


def _lies_in_place(x: Tensor, frame: Frame, turns: Turns, count: int) -> bool:
    window, (height, width) = frame.window, frame.shape
    is_inside = not any(frame.margins) and window.span(0, turns.height) <= height
    step = turns.rows * window.stride[0]
    never_wraps = x.shape[0] >= height or (window.span(0, turns.rows) <= step and x.shape[0] % step == 0)
    return is_inside and window.span(1, count) <= width and never_wraps


def _room(frame: Frame, columns: int, x: Tensor, by_column: bool) -> Tensor:
    channels = x.shape[2]
    if by_column:
        return scratch(columns, frame.lines, channels, dtype=x.dtype).transpose(1, 0, 2)
    room = scratch(frame.lines, round_up(columns * channels, WORD), dtype=x.dtype)
    return room.at(ALL, slice(columns * channels)).reshape(frame.lines, columns, channels)


def _view(x: Tensor, frame: Frame, top: Index, count: int, columns: int) -> Tensor:
    rows = rows_of(x, Span(top, frame.window.span(0, count)), frame.shape[0])
    gap = frame.window.dilation[0]
    if frame.is_signal:
        return rows.at(ALL, 0).windows(0, columns, gap).at(slice(frame.lines))
    return rows.at(slice(None, None, gap), slice(columns))


def _read_image(strip: Tensor, x: Tensor, frame: Frame, top: Index) -> None:
    left = frame.margins[1]
    inside = strip.at(ALL, slice(left, left + frame.shape[1]))
    for line in loop(strip.shape[0] if inside.size else 0):
        row = top + line * frame.window.dilation[0]
        _read_row(inside.at(line), x.at(ALL, slice(inside.shape[1])), frame, row)


def _read_signal(strip: Tensor, x: Tensor, frame: Frame, top: Index) -> None:
    """Most strips lie in one piece. The others are read row by row."""
    count, height = strip.shape[1], frame.shape[0]

    def read_singly(line: Index, row: Index) -> None:
        for column in loop(count):
            _read_row(strip.at(line, column), x.at(ALL, 0), frame, row + column)

    for line in loop(strip.shape[0]):
        row = top + line * frame.window.dilation[0]
        if count > x.shape[0]:
            read_singly(line, row)
            continue
        first = unchecked(row)
        place = place_in(x, first, height).astype()
        is_whole = (first >= 0) & (first <= height - count) & (place <= x.shape[0] - count)
        with when(is_whole):
            move(strip.at(line), x.at(Span(place, count), 0))
        with when(is_whole.equals(False)):
            read_singly(line, row)


def _read_row(room: Tensor, x: Tensor, frame: Frame, row: Index) -> None:
    height, (least, most) = frame.shape[0], row.bounds() or (-1, 0)
    if least >= 0 and most < height:
        move(room, x.at(place_in(x, row, height)))
        return
    number = unchecked(row)
    with when((number >= 0) & (number < height)):
        move(room, x.at(place_in(x, number, height)))
    with when((number < 0) | (number >= height)):
        clear(room, frame.zero)
