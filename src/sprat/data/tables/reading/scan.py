"""Reading all rows of all sources, with pieces parsed on other threads while the next is unpacked."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sprat.compiler.cpus import usable_cpus
from sprat.data.loading.prefetch import prefetched
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.collector import Collector
from sprat.data.tables.reading.collector import Rows as Rows
from sprat.data.tables.reading.names import Text as Text
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.plan import HEAD_ROWS, Head, Plan
from sprat.data.tables.reading.sources import list_sources
from sprat.data.tables.reading.surprises import Surprises

if TYPE_CHECKING:
    from sprat.data.tables.reading.blocks import Block

MOST_THREADS = 8
_Result = TypeVar("_Result")


class Scanner:
    def __init__(self, given: Any, options: ReadOptions, expected: Sequence[object] = ()) -> None:
        """`expected` has columns that the caller will ask for."""
        from sprat.data.tables.reading.pieces import Cutter  # which loads PyArrow

        self.sources, self.options = list_sources(given), options
        names = [name for name in expected if isinstance(name, str) and cells.number(name) is None]
        self.cutter = Cutter(self.sources, options, names)
        self.missing = {cells.key(marker) for marker in self.options.missing or ()}
        self._surprises: Surprises | None = None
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

    def settled(self, reading: Callable[[], _Result]) -> _Result:
        """The result of a reading that rests on the head. It runs again if later rows prove the head wrong.

        So only such files are read twice, and the order of rows and files does not matter.
        """
        try:
            result = reading()
        except ValueError:  # perhaps for want of a column that comes later
            if not self.revise():
                raise
            return reading()
        return reading() if self.revise() else result

    def revise(self) -> bool:
        """Add to the head what later rows and files show. False if that is nothing."""
        if self._surprises is None and (self.head.layout.is_json or len(self.sources) > 1):
            first = self.head.layout.names[:1]
            with suppress(ValueError):  # which the reading itself reports
                for _ in self._watched(Plan([], [], optional=first, is_log=True)):
                    pass
        if (found := self._surprises) is None or not found.are_any:
            return False
        self.cutter = self.cutter.with_keys(tuple(found.keys))
        where, layout, columns = self._head()
        firsts = dict(zip(layout.names, columns, strict=True))
        firsts |= {name: [] for name in found.names if name not in firsts} | found.numbers
        self.head = Head(where, layout._replace(names=tuple(firsts)), list(firsts.values()))
        return True

    def full_head(self) -> Head:
        """The head, with later values for any column that starts empty."""
        columns = dict(zip(self.head.layout.names, self.head.columns, strict=True))
        empty = [name for name, column in columns.items() if not column]
        for block in self._blocks(Plan([], [], optional=empty, is_log=True)) if empty else ():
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

    def _watched(self, plan: Plan) -> Generator["Block", None, None]:
        texts = [name for name in [*plan.texts, *plan.optional] if name != plan.verbatim]
        surprises = Surprises(self.head, texts, self._present)
        with closing(self._blocks(plan)) as blocks:
            for block in blocks:
                files = block.origins.files
                surprises.look_at(
                    block, not len(files) or self.sources[files[0]].part <= self.sources[0].part
                )
                yield block
        self._surprises = self._surprises or surprises

    def read(self, plan: Plan) -> Rows:
        collector = Collector(plan)
        with closing(self._watched(plan)) as blocks:  # after an error, too, no thread reads on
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
