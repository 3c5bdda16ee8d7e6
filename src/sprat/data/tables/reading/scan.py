"""Reading all rows of all sources, with pieces parsed on other threads while the next is unpacked."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler.cpus import usable_cpus
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.blocks import Block, Parser, Plan
from sprat.data.tables.reading.names import Spellings
from sprat.data.tables.reading.names import Text as Text
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.pieces import HEAD_ROWS, Cutter, Head
from sprat.data.tables.reading.sources import list_sources
from sprat.data.tables.reading.spool import Spool

MOST_THREADS = 8
MOST_TEXTS = 2_000_000
MOST_OPTIONAL_TEXTS = 200_000


class Rows(NamedTuple):
    numbers: Array
    target: Array | None
    times: Array | None
    texts: dict[str, Text]
    origins: Origins
    restarts: Array
    notes: list[str]
    exact: dict[str, Array]


class Scanner:
    def __init__(self, given: Any, options: ReadOptions, expected: Sequence[object] = ()) -> None:
        """`expected` has columns that the caller will ask for."""
        self.sources, self.options = list_sources(given), options
        names = [name for name in expected if isinstance(name, str) and cells.number(name) is None]
        self.cutter = Cutter(self.sources, options, names)
        self.missing = {cells.key(marker) for marker in self.options.missing or ()}
        self.head = self._head()

    def _head(self) -> Head:
        head = self.cutter.head()
        return head._replace(columns=[self._present(column) for column in head.columns])

    def _present(self, column: list[str]) -> list[str]:
        distinct = set(column)
        if not self.missing and cells.MISSING_NUMBERS.isdisjoint(map(str.lower, distinct)):
            return column
        absent = {
            cell
            for cell in distinct
            if cells.is_missing(cell) or (self.missing and cells.key(cell) in self.missing)
        }
        return [cell for cell in column if cell not in absent] if absent else column

    def rename(self, names: list[str]) -> None:
        """Call the columns by these names, in their order."""
        self.cutter = self.cutter.with_names(names)
        self.head = self._head()

    def full_head(self) -> Head:
        """The head, with later values for any column that starts empty."""
        columns = dict(zip(self.head.layout.names, self.head.columns, strict=True))
        empty = [name for name, column in columns.items() if not column]
        for block in self._blocks(Plan([], empty)) if empty else ():
            for name, (codes, distinct) in block.texts.items():
                if not columns[name]:
                    columns[name] = self._present([distinct[code] for code in codes.tolist()])[:HEAD_ROWS]
            if all(columns.values()):
                break
        return self.head._replace(columns=list(columns.values()))

    def _blocks(self, plan: Plan) -> Iterator[Block]:
        parser, pieces = Parser(plan, self.options), self.cutter.pieces()
        firsts = list(itertools.islice(pieces, 2))
        if len(firsts) == 1:  # starting threads would take longer
            yield parser(firsts[0])
            return
        pieces = itertools.chain(firsts, pieces)
        threads = min(usable_cpus(), MOST_THREADS)
        with ThreadPoolExecutor(threads) as parsers, ThreadPoolExecutor(1) as cutter:

            def start() -> Future[Block] | None:
                piece = next(pieces, None)
                return piece and parsers.submit(parser, piece)

            pending = deque(cutter.submit(start) for _ in range(threads + 2))
            while block := pending.popleft().result():
                pending.append(cutter.submit(start))
                yield block.result()

    def read(self, plan: Plan) -> Rows:
        numbers, target, times = Spool(np.float32, len(plan.numbers)), Spool(np.float32), Spool(np.float64)
        exact = {name: Spool(np.float64) for name in plan.exact}
        texts = {name: Spellings() for name in [*plan.texts, *plan.optional]}
        runs, restarts, notes = Spool(np.int64, 3), Spool(np.int64), []
        layout = self.head.layout
        if self.options.skip is None and layout.skip > bool(layout.header):
            notes.append(f"The data of {self.head.where} starts on line {layout.skip + 1}.")
        for block in self._blocks(plan):
            notes += block.notes
            restarts.append(block.restarts + numbers.count)
            _, starts, files, lines = block.origins
            runs.append(np.stack([starts + numbers.count, files, lines], 1))
            for spool, rows in (numbers, block.numbers), (target, block.target), (times, block.times):
                if rows is not None:
                    spool.append(rows)
            for spool, rows in zip(exact.values(), block.exact.T, strict=True):
                spool.append(rows)
            for name in list(texts):
                texts[name].append(*block.texts[name])
                if name not in plan.texts and len(texts[name]) > MOST_OPTIONAL_TEXTS:
                    del texts[name]
                elif len(texts[name]) > MOST_TEXTS:
                    raise ValueError(
                        f"The column {name!r} has over {MOST_TEXTS:,} different values, too many for "
                        "categories or groups. Leave it out with columns=, or give task='values' if it is "
                        "the label."
                    )
        if not numbers.count:
            raise ValueError(f"There are no rows of data in {self.sources[0].name}.")
        # Frames are not kept alive for the sake of their name.
        sources = [s if isinstance(s.content, Path) else s._replace(content=None) for s in self.sources]
        return Rows(
            numbers.finish(),
            None if plan.target is None else target.finish(),
            None if plan.clock is None else times.finish(),
            {name: column.names(name == plan.verbatim, self.missing) for name, column in texts.items()},
            Origins(sources, *runs.finish().T).merged(),
            restarts.finish(),
            list({note.split(" in ")[0]: note for note in reversed(notes)}.values()),
            {name: spool.finish() for name, spool in exact.items()},
        )
