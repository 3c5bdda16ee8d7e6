"""Walking over a convolution in strips, each of which pads its own part of the input."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sprat.compiler import ALL, Index, Span, Tensor, Value, each, grid, loop, merged, minimum, scratch, when
from sprat.kernels.batch_norm import Norm, batch_norm
from sprat.kernels.conv.forms import Direct
from sprat.kernels.conv.plan import ConvPlan
from sprat.kernels.copy import copy, fill


class Strip(NamedTuple):
    groups: Span
    rows: Span  # of y, after the pool
    top: Index  # its first row of x, which may lie in the padding
    repeated: Value | None  # how many rows before the pool it shares with the last strip

    def of(self, y: Tensor) -> Tensor:
        return y.at(self.groups, self.rows)


class Strips:
    """Where strips do not divide the rows, the last one moves up, so that one piece of code serves all."""

    def __init__(self, y: Tensor, x: Tensor, plan: ConvPlan, zero: int = 0, norm: Norm | None = None) -> None:
        self.y, self.x, self.plan, self.zero, self.norm = y, x, plan, zero, norm
        window, (top, left) = plan.form.window, plan.margins
        self.height, self.width = window.span(0, plan.strip_rows), window.span(1, y.shape[2] * plan.pool[1])
        bottom = window.span(0, y.shape[1] * plan.pool[0]) - top - x.shape[1]
        self.is_padded = max(top, bottom, left, self.width - x.shape[2]) > 0
        self.is_whole = plan.strip_rows == y.shape[1] * plan.pool[0]
        if self.is_padded or norm:
            self.padded = self._like_input()
        if self.is_padded:
            fill(self.padded, zero)

    def __iter__(self) -> Iterator[Strip]:
        plan, count = self.plan, self.y.shape[1]
        rows = plan.strip_rows // plan.pool[0]
        for block in loop(self.y.shape[0] // plan.strip_groups):
            for number in loop(-(-count // rows)):
                start, repeated = number * rows, None
                if count % rows:
                    moved = minimum(start.astype(), count - rows)
                    moved.bounds = 0, count - rows
                    start, repeated = Index.of(moved), (start.astype() - moved) * plan.pool[0]
                top = start * (plan.pool[0] * plan.form.window.stride[0]) - plan.margins[0]
                yield Strip(
                    Span(block * plan.strip_groups, plan.strip_groups), Span(start, rows), top, repeated
                )

    def empty(self) -> Tensor:
        """Room for a strip's output before the pool."""
        plan, y = self.plan, self.y
        return scratch(
            plan.strip_groups, plan.strip_rows, y.shape[2] * plan.pool[1], *y.shape[3:], dtype=y.dtype
        )

    def read(self, strip: Strip) -> Tensor:
        """A strip's input: a view, or a copy that is padded or has passed through the norm."""
        if not (self.is_padded or self.norm):
            return self._view(self.x, strip)
        if not self.is_padded:
            self._fetch(self.padded, self._view(self.x, strip))
            return self.padded
        if not self.is_whole:
            top = strip.top.astype()
            with when((top < 0) | (top + self.height > self.x.shape[1])):
                fill(self.padded, self.zero)
        for own, whole in self._overlap(self.padded, self.x, strip):
            self._fetch(own, whole)
        return self.padded

    def _fetch(self, own: Tensor, whole: Tensor) -> None:
        if self.norm:
            batch_norm(own, whole, self.norm)
        else:
            copy(own, whole)

    @contextmanager
    def adding_to(self, dx: Tensor, strip: Strip) -> Iterator[Tensor]:
        """The place for a strip's gradient: a view of dx or, with padding, fresh room that is added to it."""
        if not self.is_padded:
            yield self._view(dx, strip)
            return
        padded = self._like_input()
        yield padded
        for pair in self._overlap(padded, dx, strip):
            own, whole = merged(*pair)
            for at in each(own.shape):
                whole[at] += own[at]

    def _like_input(self) -> Tensor:
        form, (channels, lanes) = self.plan.form, self.x.shape[3:]
        # A depthwise tile reads one line of each position. An odd pitch keeps these in different cache sets.
        is_sparse = lanes > 1 and isinstance(form, Direct) and form.groups > 1
        pitch = channels | 1 if is_sparse else channels
        room = scratch(self.plan.strip_groups, self.height, self.width, pitch, lanes, dtype=self.x.dtype)
        return room.at(..., slice(channels), ALL)

    def _view(self, x: Tensor, strip: Strip) -> Tensor:
        return x.at(strip.groups, Span(strip.top, self.height), slice(self.width))

    def _overlap(self, padded: Tensor, x: Tensor, strip: Strip) -> Iterator[tuple[Tensor, Tensor]]:
        """The parts of a padded strip that lie in x, each with its place there."""
        top, left = self.plan.margins
        columns = max(0, min(x.shape[2], self.width - left))
        padded, x = padded.at(ALL, ALL, slice(left, left + columns)), x.at(strip.groups, ALL, slice(columns))
        if self.is_whole:
            padded = padded.at(ALL, slice(top, None))
            rows = slice(min(padded.shape[1], x.shape[1]))
            if x.size and padded.size:
                yield padded.at(ALL, rows), x.at(ALL, rows)
            return
        for g, r in grid(x.shape[0], self.height if columns else 0):
            row = r.astype() + strip.top.astype()
            with when((row >= 0) & (row < x.shape[1])):
                yield padded.at(g, r), x.at(g, row)
