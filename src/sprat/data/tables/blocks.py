"""One piece of a source as arrays. DuckDB splits it into cells and reads the plain numbers."""

import re
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables import cells
from sprat.data.tables.clock import Clock
from sprat.data.tables.engine import Connection, Engine
from sprat.data.tables.options import ReadOptions
from sprat.data.tables.paths import Source
from sprat.data.tables.pieces import Piece, TextPiece, TypedPiece
from sprat.data.tables.row_states import COMMENT, DATA, EMPTY, HEADER, SHORT, TOTAL, state_sql

MANY_COLUMNS = 100


class Plan(NamedTuple):
    """The columns to read, by name."""

    numbers: list[str]
    texts: list[str]
    target: str | None = None
    """A further column of numbers, which is kept apart."""
    clock: Clock | None = None


class Block(NamedTuple):
    numbers: Array
    """float32 (rows, columns), NaN where a value is missing."""
    target: Array | None
    times: Array | None
    texts: list[tuple[Array, list[str]]]
    """For each column, an index a row into its distinct values."""
    sources: Array
    lines: Array
    restarts: Array
    """The rows that follow a repeated header."""
    notes: list[str]


class Parser:
    def __init__(self, plan: Plan, sources: list[Source], options: ReadOptions, engine: Engine) -> None:
        self.plan, self.sources, self.options, self.engine = plan, sources, options, engine
        markers = [str(marker) for marker in options.missing or ()]
        self.missing_words = {cells.key(marker) for marker in markers}
        self.missing_numbers = [value for marker in markers if (value := cells.number(marker)) is not None]
        self.known: dict[int, str] = {}
        """Texts by their hash. Fetching hashes is several times as fast as making Python strings."""

    def __call__(self, piece: Piece) -> Block:
        import duckdb

        with self.engine.connect() as connection, piece.relation(connection, self.engine.folder) as relation:
            reading = _Reading(self, piece, connection, relation)
            try:
                return reading.block()
            except duckdb.Error as error:
                raise reading.explain(str(error)) from None


class _Reading:
    def __init__(self, parser: Parser, piece: Piece, connection: Connection, relation: str) -> None:
        self.parser, self.piece, self.connection, self.relation = parser, piece, connection, relation
        self.sources = np.repeat([s.source for s in piece.spans], [s.length for s in piece.spans])
        self.lines = np.concatenate([np.arange(s.first, s.first + s.length) for s in piece.spans])
        self.positions = {name: position for position, name in enumerate(piece.layout.names)}

    def block(self) -> Block:
        plan = self.parser.plan
        numeric = plan.numbers + ([] if plan.target is None else [plan.target])
        texts = [self._text(name) for name in plan.texts]
        clock = [plan.clock.sql(self._text, self._cast)] if plan.clock else []
        # With many columns, planning a query costs more than running it, so it is kept plain.
        is_wide = len(numeric) > MANY_COLUMNS
        if is_wide and isinstance(self.piece, TextPiece):
            self.connection.execute("PRAGMA disable_optimizer")
        state = state_sql(self.piece.layout) if isinstance(self.piece, TextPiece) else f"{DATA}::TINYINT"
        states, *found = self._fetch(
            [
                state,
                *map(self._cast if is_wide else self._number, numeric),
                *(f"hash({text})" for text in texts),
                *clock,
            ]
        )
        if len(states) != len(self.lines):
            self._count_lines()
        notes = self._check(states)
        kept = states == DATA
        if is_wide and (gappy := [k for k in range(len(numeric)) if np.ma.is_masked(found[k][kept])]):
            for k, column in zip(gappy, self._fetch([self._number(numeric[k]) for k in gappy]), strict=True):
                found[k] = column
        rows = slice(None) if kept.all() else np.flatnonzero(kept)
        values = self._numbers(numeric, found[: len(numeric)], kept)[:, rows]
        hashes = [column[rows] for column in found[len(numeric) :][: len(texts)]]
        restarts = np.cumsum(kept)[states == HEADER] if HEADER in states else np.zeros(0, np.int64)
        return Block(
            np.ascontiguousarray(values[: len(plan.numbers)].T),
            None if plan.target is None else values[-1].copy(),
            np.ma.filled(found[-1], np.nan)[rows] if clock else None,
            self._look_up(texts, hashes, self.parser.known),
            self.sources[rows],
            self.lines[rows],
            restarts,
            notes,
        )

    def _fetch(self, expressions: list[str]) -> list[Array]:
        chosen = ", ".join(f"{expression} AS e{k}" for k, expression in enumerate(expressions))
        return list(self.connection.execute(f"SELECT {chosen} FROM {self.relation}").fetchnumpy().values())

    def _position(self, name: str) -> int:
        names = self.piece.layout.names
        position = self.positions[name] if name in self.positions else cells.find_name(name, names)
        if position is None:
            where = self.parser.sources[self.piece.spans[0].source].name
            raise ValueError(
                f"{where} has no column {name!r}, only {cells.listing(names)}. All files need the same "
                "columns; choose those that they share with columns=."
            )
        return position

    def _text(self, name: str) -> str:
        return f"coalesce(c{self._position(name)}::VARCHAR, '')"

    def _cast(self, name: str, kind: str = "FLOAT") -> str:
        position = self._position(name)
        cell = f"c{position}"
        if isinstance(self.piece, TypedPiece) and not self.piece.numeric[position]:
            cell += "::VARCHAR"
        if self.piece.layout.decimal == ",":
            cell = f"CASE WHEN NOT contains({cell}, '.') THEN replace({cell}, ',', '.') END"
        return f"try_cast({cell} AS {kind})"

    def _number(self, name: str) -> str:
        """NaN for the commonest missing values, which saves reading the piece again for them."""
        cell = f"c{self._position(name)}"
        missing = f"{cell} IS NULL" if isinstance(self.piece, TypedPiece) else f"{cell} IN ('', 'NA', '?')"
        return f"coalesce({self._cast(name)}, CASE WHEN {missing} THEN 'nan'::FLOAT END)"

    def _count_lines(self) -> None:
        """Quoted cells hold line breaks, or a quote is never closed."""
        whole = f"concat({', '.join(f'c{k}' for k in range(self.piece.layout.width + 2))})"
        heights = self._fetch([f"len(string_split({whole}, chr(10)))"])[0]
        starts = np.cumsum(heights) - heights
        if heights.sum() != len(self.lines):
            row = min(starts[-1], len(self.lines) - 1) if len(starts) else 0
            raise ValueError(f"{self._place(row)}: a quote is opened and never closed. Remove or close it.")
        self.sources, self.lines = self.sources[starts], self.lines[starts]

    def _place(self, row: int) -> str:
        return self.parser.sources[int(self.sources[row])].place(self.lines[row])

    def _check(self, states: Array) -> list[str]:
        """Refuse rows of another length, and keep 'Total' as data unless it ends its file."""
        for row in np.flatnonzero(states >= SHORT)[:1]:
            raise self._uneven(row, "fewer" if states[row] == SHORT else "more")
        notes = [
            f"Left out comments, as in {self._place(row)}." for row in np.flatnonzero(states == COMMENT)[:1]
        ]
        if TOTAL in states:
            filled = np.flatnonzero((states != EMPTY) & (states != COMMENT))
            last = filled[np.diff(self.sources[filled], append=-1) != 0]
            totals = np.flatnonzero(states == TOTAL)
            if np.isin(totals, last).all():
                notes.append(f"Left out the totals in {self._place(totals[0])}.")
            else:
                states[totals] = DATA
        return notes

    def _uneven(self, row: int, how: str) -> ValueError:
        return ValueError(
            f"{self._place(row)} has {how} cells than the table's {len(self.piece.layout.names)} columns. "
            "Mend or remove that line. If the table was misjudged, give separator=, header= or skip=."
        )

    def explain(self, message: str) -> ValueError:
        if line := re.search(r"Error on Line: (\d+)", message):
            row = min(int(line[1]), len(self.lines)) - 1
            if "Expected Number of Columns" in message:
                return self._uneven(row, "more")
            return ValueError(f"{self._place(row)} has a quote out of place. Write a quote in a cell as two.")
        return ValueError(f"The rows from {self._place(0)} on cannot be read: {message.splitlines()[0]}")

    def _look_up(
        self, expressions: list[str], hashes: list[Array], known: dict[int, str]
    ) -> list[tuple[Array, list[str]]]:
        columns = [_factorised(column) for column in hashes]
        new = [
            e for e, (_, keys) in zip(expressions, columns, strict=True) if not all(k in known for k in keys)
        ]
        if new:
            lists = ", ".join(f"list(DISTINCT {expression})" for expression in new)
            query = (
                f"SELECT hash(text), text FROM (SELECT unnest(flatten([{lists}])) text FROM {self.relation})"
            )
            known.update(self.connection.execute(query).fetchall())
        return [(codes, [known[key] for key in keys]) for codes, keys in columns]

    def _numbers(self, names: list[str], columns: list[Array], kept: Array) -> Array:
        """(columns, rows). Cells that DuckDB could not read are judged one distinct text at a time."""
        values = np.empty((len(names), len(kept)), np.float32)
        failed = {}
        for k, column in enumerate(columns):
            values[k] = np.ma.filled(column, np.nan)
            if np.ma.isMaskedArray(column) and (mask := column.mask & kept).any():
                failed[k] = np.flatnonzero(mask)
        if failed:
            texts = [f"if({self._number(names[k])} IS NULL, {self._text(names[k])}, '')" for k in failed]
            hashes = self._fetch([f"hash({text})" for text in texts])
            found = self._look_up(
                texts, [h[rows] for h, rows in zip(hashes, failed.values(), strict=True)], {}
            )
            for (k, rows), (codes, distinct) in zip(failed.items(), found, strict=True):
                read = [self._odd_number(cell) for cell in distinct]
                for index in np.flatnonzero(np.array([value is None for value in read])[codes])[:1]:
                    raise self._not_a_number(rows[index], names[k], distinct[codes[index]])
                values[k, rows] = np.array(read)[codes]
        if self.parser.missing_numbers:
            values[np.isin(values, np.array(self.parser.missing_numbers, np.float32))] = np.nan
        if (infinite := np.isinf(values)).any():
            if "inf" not in self.parser.missing_words:
                for k, row in np.argwhere(infinite & kept)[:1]:
                    raise ValueError(
                        f"{self._place(row)}: {names[k]!r} is infinite, or too large for float32. Mend it, "
                        "or give missing=['inf']."
                    )
            values[infinite] = np.nan
        return values

    def _odd_number(self, cell: str) -> float | None:
        if cells.is_missing(cell) or cells.key(cell) in self.parser.missing_words:
            return np.nan
        decimal = self.piece.layout.decimal
        if cells.has_two_readings(cell) and decimal not in cell and self.parser.options.decimal is None:
            return None
        return cells.number(cell, decimal)

    def _not_a_number(self, row: int, name: str, cell: str) -> ValueError:
        start = f"{self._place(row)}: {cell.strip()[:80]!r} in the column {name!r}"
        if cells.has_two_readings(cell):
            return ValueError(f"{start} may be a fraction or thousands. Give decimal=',' or decimal='.'.")
        return ValueError(
            f"{start} is not a number. Mend it, list it in missing= if it stands for no value, leave the "
            "column out with columns=, or in a table list the column in categories=."
        )


def _factorised(hashes: Array) -> tuple[Array, list[int]]:
    """Labels and ids come in long runs, so only the first of each run is sorted."""
    starts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]])[: len(hashes)])
    keys, codes = np.unique(hashes[starts], return_inverse=True)
    return np.repeat(codes.astype(np.int32), np.diff(starts, append=len(hashes))), keys.tolist()
