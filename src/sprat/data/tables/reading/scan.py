"""Reading all rows of all sources, with pieces parsed on other threads while the next is unpacked."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sprat.compiler.cpus import usable_cpus
from sprat.data.loading.prefetch import prefetched
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.collector import Collector
from sprat.data.tables.reading.collector import Rows as Rows
from sprat.data.tables.reading.names import Text as Text
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.plan import HEAD_ROWS, Head, Plan
from sprat.data.tables.reading.sources import list_sources

if TYPE_CHECKING:
    from sprat.data.tables.reading.blocks import Block

MOST_THREADS = 8


class Scanner:
    def __init__(self, given: Any, options: ReadOptions, expected: Sequence[object] = ()) -> None:
        """`expected` has columns that the caller will ask for."""
        from sprat.data.tables.reading.pieces import Cutter  # which loads PyArrow

        self.sources, self.options = list_sources(given), options
        names = [name for name in expected if isinstance(name, str) and cells.number(name) is None]
        self.cutter = Cutter(self.sources, options, names)
        self.missing = {cells.key(marker) for marker in self.options.missing or ()}
        self.head = self._head()

    def _head(self) -> Head:
        layout, columns = self.cutter.head()
        return Head(self.sources[0].name, layout, [self._present(column) for column in columns])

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
        for block in self._blocks(Plan([], empty, is_log=True)) if empty else ():
            for name, (codes, distinct) in block.texts.items():
                if not columns[name]:
                    columns[name] = self._present([distinct[code] for code in codes.tolist()])[:HEAD_ROWS]
            if all(columns.values()):
                break
        return self.head._replace(columns=list(columns.values()))

    def _blocks(self, plan: Plan) -> Generator["Block", None, None]:
        from sprat.data.tables.reading.blocks import Parser

        parser = Parser(plan, self.options)
        threads = min(usable_cpus(), MOST_THREADS)
        return prefetched(parser, self.cutter.pieces(parser.wanted), threads, helping=True)

    def read(self, plan: Plan) -> Rows:
        collector = Collector(plan)
        with closing(self._blocks(plan)) as blocks:  # after an error, too, no thread reads on
            for block in blocks:
                collector.append(block)
        # Frames are not kept alive for the sake of their name.
        sources = [s if isinstance(s.content, Path) else s._replace(content=None) for s in self.sources]
        rows = collector.finish(sources, self.missing, self.options.bad_lines is None)
        layout = self.head.layout
        header_lines = 1 if layout.header and layout.separator else 0
        if self.options.skip is None and layout.skip > header_lines:
            rows.notes.append(f"The data of {self.head.where} starts on line {layout.skip + 1}.")
        return rows
