"""One piece of a source as the arrays that a reading asks for."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.damage import Damage
from sprat.data.tables.reading.dialect import Dialect
from sprat.data.tables.reading.grid import Grid
from sprat.data.tables.reading.numbers import Measure, has_thousands, measure
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.pieces import Piece, Wanted
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.times import read_times

_INFINITY = re.compile(r"\s*[-+]?inf(inity)?\s*", re.I)


class Block(NamedTuple):
    numbers: Array
    """float32 (rows, columns), NaN where a value is missing."""
    target: Array
    """Likewise, with one column or none."""
    times: Array
    """A column for each way of reading the clock."""
    exact: Array
    texts: dict[str, tuple[Array, list[str]]]
    """For each column, an index a row into its distinct values."""
    origins: Origins
    restarts: Array
    notes: list[str]
    damage: Damage
    units: dict[str, tuple[str, str]]
    """Of the columns that have one in their cells, each with a place where it stands."""
    layout: Dialect
    keys: Sequence[str]

    def without(self, is_bad: Array, first: Damage) -> "Block":
        """With those rows as damaged lines."""
        kept, bad = np.flatnonzero(~is_bad), np.flatnonzero(is_bad)
        first = self.damage if len(self.damage.rows) and self.damage.rows[0] <= bad[0] else first
        texts = {}
        for name, (codes, distinct) in self.texts.items():
            left, codes = np.unique(codes[kept], return_inverse=True)
            texts[name] = codes, [distinct[code] for code in left.tolist()]
        return Block(
            self.numbers[kept],
            self.target[kept],
            self.times[kept],
            self.exact[kept],
            texts,
            self.origins.of_rows(kept),
            np.searchsorted(kept, self.restarts),
            self.notes,
            first._replace(rows=np.searchsorted(kept, np.sort([*self.damage.rows, *bad]))),
            self.units,
            self.layout,
            self.keys,
        )


class Parser:
    def __init__(self, plan: Plan, options: ReadOptions) -> None:
        self.plan, self.options = plan, options
        self.may_skip = options.bad_lines == "skip" or (plan.is_log and options.bad_lines is None)
        markers = [str(marker) for marker in options.missing or ()]
        self.missing_words = {cells.key(marker) for marker in markers}
        self.missing_numbers = [value for marker in markers if (value := cells.number(marker)) is not None]
        self._numeric = [*plan.numbers, *([] if plan.target is None else [plan.target])]
        numbers, texts = [*self._numeric, *plan.exact], [*plan.texts, *plan.optional]
        clock = list(plan.clock.columns) if plan.clock else []
        is_written = plan.clock is not None and plan.clock.formats is not None
        needed = {*self._numeric, *plan.texts, *(clock if plan.is_log else ())}
        self.wanted = Wanted(
            numbers if is_written else numbers + clock,
            texts,
            times=clock if is_written else [],
            may_lack={*plan.exact, *plan.optional, *clock} - needed,
            is_log=plan.is_log,
            is_iso=plan.clock is not None and plan.clock.is_iso,
        )

    def __call__(self, piece: Piece) -> Block:
        plan, grid = self.plan, piece.open()
        faults: list[Damage] = []
        units: dict[str, tuple[str, str]] = {}
        values = self._numbers(grid, self._numeric, piece, np.float32, faults, units)
        block = Block(
            values[:, : len(plan.numbers)],
            values[:, len(plan.numbers) :],
            self._times(grid, piece),
            self._exact(grid, list(plan.exact), piece),
            {name: grid.texts(piece.positions[name]) for name in [*plan.texts, *plan.optional]},
            grid.origins,
            grid.restarts,
            grid.notes,
            grid.damage,
            units,
            piece.layout,
            grid.keys,
        )
        if faults:
            first = min(faults, key=lambda fault: fault.rows[0])
            block = block.without(np.asarray(np.isinf(values).any(1)), first)
        if len(block.damage.rows) and not self.may_skip:
            raise block.damage.refusal()
        return block

    def _exact(self, grid: Grid, names: list[str], piece: Piece) -> Array:
        values = self._numbers(grid, names, piece, np.float64, None, {})
        return np.where(np.isinf(values), np.nan, values)

    def _times(self, grid: Grid, piece: Piece) -> Array:
        """In seconds if the unit is known, and NaN where a time cannot be read."""
        clock = self.plan.clock
        if clock is None or not len(grid):
            return np.empty((len(grid), clock.readings if clock else 0))
        if clock.formats is None:
            return self._exact(grid, list(clock.columns), piece) * (clock.seconds or 1)
        return read_times(clock, grid, [piece.positions[name] for name in clock.columns])

    def _numbers(
        self,
        grid: Grid,
        names: list[str],
        piece: Piece,
        dtype: type,
        faults: list[Damage] | None,
        units: dict[str, tuple[str, str]],
    ) -> Array:
        """Infinite where a cell has no value. Each column's first such cell is added to `faults`.

        Cells that are no plain numbers are judged one distinct text at a time.
        """
        with np.errstate(over="ignore"):
            values = grid.numbers([piece.positions[name] for name in names], dtype)
            is_odd = np.isinf(values)
            for k in np.flatnonzero(is_odd.any(0)) if is_odd.any() else ():
                rows = np.flatnonzero(is_odd[:, k])
                codes, texts = grid.texts(piece.positions[names[k]], rows)
                plain = int(np.isfinite(values[:, k]).sum())
                found, unit = self._odd_numbers(texts, np.bincount(codes).tolist(), plain, piece.layout)
                read: Array = np.array(found, dtype)
                if "inf" in self.missing_words:
                    read[np.isinf(read) & [_is_numeral(text) for text in texts]] = np.nan
                values[rows, k] = read[codes]
                if unit:
                    units[names[k]] = unit, grid.origins.place(rows[np.isfinite(read[codes]).argmax()])
                if faults is not None and len(bad := np.flatnonzero(np.isinf(read)[codes])):
                    _check_order(texts, rows, codes, piece.positions[names[k]], piece.layout, grid.origins)
                    place, cell = grid.origins.place(rows[bad[0]]), texts[codes[bad[0]]]
                    faults.append(self._fault(rows[bad], place, names[k], cell, unit))
            if self.missing_numbers:
                values[np.isin(values, np.array(self.missing_numbers, dtype))] = np.nan
        return values

    def _odd_numbers(
        self, texts: list[str], counts: list[int], plain: int, layout: Dialect
    ) -> tuple[list[float], str]:
        """Their values, and the column's unit. `plain` other cells of it are plain numbers."""
        decimal = layout.decimal
        is_missing = [
            cells.is_missing(cell) or bool(self.missing_words and cells.key(cell) in self.missing_words)
            for cell in texts
        ]
        measures = [None if absent else measure(cell) for cell, absent in zip(texts, is_missing, strict=True)]
        uses = Counter({"": plain})
        for found, count in zip(measures, counts, strict=True):
            if found:
                uses[found.unit] += count
        for currency in [each for each in uses if Measure("", each).is_money]:
            uses[currency] += uses[""] + 1  # its sign is often written on a few rows alone
        unit = max(uses, key=uses.__getitem__)
        read = [found for found in measures if found]
        is_settled = self.options.decimal or layout.has_thousands or has_thousands(read, plain, decimal)

        def value(found: Measure | None) -> float:
            if not found or found.unit not in ("", unit):
                return np.inf
            if not is_settled and cells.has_two_readings(found.numeral) and decimal not in found.numeral:
                return np.inf
            return np.inf if (number := cells.number(found.numeral, decimal)) is None else number

        pairs = zip(measures, is_missing, strict=True)
        return [np.nan if absent else value(found) for found, absent in pairs], unit

    def _fault(self, rows: Array, place: str, name: str, cell: str, unit: str) -> Damage:
        """What an option mends is no damage, and stops the reading."""
        start, found = f": {cell.strip()[:80]!r} in the column {name!r}", measure(cell)
        if found and found.unit in ("", unit) and cells.has_two_readings(found.numeral):
            raise ValueError(
                f"{place}{start} may be a fraction or thousands. Give decimal=',' or decimal='.'."
            )
        if _is_numeral(cell):
            fault = f": {name!r} is infinite, or too large for float32. Mend it, or give missing=['inf']."
        elif found and unit:
            fault = f"{start} is not in {unit}, as the others are. Convert it."
        else:
            fault = (
                f"{start} is not a number. Mend it, list it in missing= if it stands for no value, leave the "
                "column out with columns=, or in a table list the column in categories=."
            )
        return Damage(rows, place, fault)


def _check_order(
    texts: list[str], rows: Array, codes: Array, position: int, layout: Dialect, origins: Origins
) -> None:
    """Another column's name among the numbers is no damage to skip: the rows below it would be swapped."""
    for code, text in enumerate(texts):
        if layout.separator and layout.is_displaced(text, position) and cells.number(text) is None:
            raise ValueError(
                f"{origins.place(rows[(codes == code).argmax()])} is a header with the columns in another "
                "order. Cut the file in two there, and give the folder."
            )


def _is_numeral(cell: str) -> bool:
    return not cells.has_two_readings(cell) and bool(_INFINITY.fullmatch(cell) or cells.number(cell))
