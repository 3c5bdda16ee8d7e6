"""One piece of a source as the arrays that a reading asks for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import Clock
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.pieces import Piece

_INFINITY = re.compile(r"\s*[-+]?inf(inity)?\s*", re.I)


class Plan(NamedTuple):
    """The columns to read, by name."""

    numbers: list[str]
    texts: list[str]
    target: str | None = None
    """A further column of numbers, which is kept apart."""
    clock: Clock | None = None
    exact: Sequence[str] = ()
    """Columns to read as float64, with NaN for whatever is no number."""
    optional: Sequence[str] = ()
    """Further columns of text, each of which is given up if it has very many different values."""
    verbatim: str | None = None
    """The column of text in which NA and the like are values."""
    is_log: bool = False
    """A log may have a few damaged lines."""


class Block(NamedTuple):
    numbers: Array
    """float32 (rows, columns), NaN where a value is missing."""
    target: Array | None
    times: Array | None
    exact: Array
    texts: dict[str, tuple[Array, list[str]]]
    """For each column, an index a row into its distinct values."""
    origins: Origins
    restarts: Array
    notes: list[str]


class Parser:
    def __init__(self, plan: Plan, options: ReadOptions) -> None:
        self.plan, self.options = plan, options
        markers = [str(marker) for marker in options.missing or ()]
        self.missing_words = {cells.key(marker) for marker in markers}
        self.missing_numbers = [value for marker in markers if (value := cells.number(marker)) is not None]

    def __call__(self, piece: Piece) -> Block:
        plan = self.plan
        target = [] if plan.target is None else [plan.target]
        clock = plan.clock.columns if plan.clock else ()
        texts = [*plan.texts, *plan.optional]
        at = _positions(piece, [*plan.numbers, *target, *texts, *clock, *plan.exact])
        grid = piece.open(sorted({*at.values()}))

        def numbers(names: list[str]) -> Array:
            return self._numbers(grid, names, [at[name] for name in names], piece.layout.decimal)

        exact = grid.numbers([at[name] for name in plan.exact], np.float64)
        return Block(
            numbers(plan.numbers),
            numbers(target)[:, 0] if target else None,
            plan.clock.read(grid, [at[name] for name in clock]) if plan.clock else None,
            np.where(np.isinf(exact), np.nan, exact),
            {name: grid.texts(at[name]) for name in texts},
            grid.origins,
            grid.restarts,
            grid.notes,
        )

    def _numbers(self, grid: Grid, names: list[str], columns: list[int], decimal: str) -> Array:
        """Cells that are no plain numbers are judged one distinct text at a time."""
        with np.errstate(over="ignore"):
            values = grid.numbers(columns, np.float32)
            is_odd = np.isinf(values)
            for k in np.flatnonzero(is_odd.any(0)) if is_odd.any() else ():
                rows = np.flatnonzero(is_odd[:, k])
                codes, texts = grid.texts(columns[k], rows)
                read = np.array([self._odd_number(text, decimal) for text in texts], np.float32)
                if "inf" in self.missing_words:
                    read[np.isinf(read) & [_is_numeral(text) for text in texts]] = np.nan
                for first in np.flatnonzero(np.isinf(read)[codes])[:1]:
                    raise _refusal(grid.origins.place(rows[first]), names[k], texts[codes[first]])
                values[rows, k] = read[codes]
            if self.missing_numbers:
                values[np.isin(values, np.array(self.missing_numbers, np.float32))] = np.nan
        return values

    def _odd_number(self, cell: str, decimal: str) -> float:
        """Infinite if it has no value that float32 can hold."""
        if cells.is_missing(cell) or (self.missing_words and cells.key(cell) in self.missing_words):
            return np.nan
        if cells.has_two_readings(cell) and decimal not in cell and self.options.decimal is None:
            return np.inf
        return np.inf if (value := cells.number(cell, decimal)) is None else value


def _positions(piece: Piece, wanted: list[str]) -> dict[str, int]:
    names = piece.layout.names
    positions = {name: position for position, name in enumerate(names)}
    for name in wanted:
        if name not in positions:
            if (position := cells.find_name(name, names)) is None:
                raise ValueError(
                    f"{piece.where} has no column {name!r}, only {cells.listing(names)}. All files need the "
                    "same columns; choose those that they share with columns=."
                )
            positions[name] = position
    return {name: positions[name] for name in wanted}


def _is_numeral(cell: str) -> bool:
    return not cells.has_two_readings(cell) and bool(_INFINITY.fullmatch(cell) or cells.number(cell))


def _refusal(place: str, name: str, cell: str) -> ValueError:
    if _is_numeral(cell):
        return ValueError(
            f"{place}: {name!r} is infinite, or too large for float32. Mend it, or give missing=['inf']."
        )
    start = f"{place}: {cell.strip()[:80]!r} in the column {name!r}"
    if cells.has_two_readings(cell):
        return ValueError(f"{start} may be a fraction or thousands. Give decimal=',' or decimal='.'.")
    return ValueError(
        f"{start} is not a number. Mend it, list it in missing= if it stands for no value, leave the "
        "column out with columns=, or in a table list the column in categories=."
    )
