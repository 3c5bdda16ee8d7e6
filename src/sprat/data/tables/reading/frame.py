"""Whole columns of a file that says something about other files, such as their labels."""

from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.options import ReadOptions
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Scanner


class Frame:
    """As much of a data frame as the readers need."""

    def __init__(self, arrays: dict[str, Array], has_header: bool, origins: Origins) -> None:
        self.arrays, self.has_header, self.origins = arrays, has_header, origins

    @property
    def columns(self) -> list[str]:
        return list(self.arrays)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def find(self, wanted: str | int, where: object) -> str:
        """A column by its name, or by its number from 0."""
        if (name := cells.find_column(wanted, self.columns)) is None:
            raise ValueError(f"{where} has no column {wanted!r}. It has {cells.listing(self.columns)}.")
        return name

    def one_hot(self, names: list[str]) -> Array | None:
        """If these columns are 0 but for a 1 in each row, the name of that one."""
        values = [{cell: cells.key(cell) for cell in set(self[name].tolist())} for name in names]
        if len(names) < 2 or not all({"0", "1", "true", "false"}.issuperset(own.values()) for own in values):
            return None
        ones = np.array(
            [
                [own[cell] in ("1", "true") for cell in self[name]]
                for name, own in zip(names, values, strict=True)
            ]
        )
        return np.array(names, object)[ones.argmax(0)] if (ones.sum(0) == 1).all() else None


def read_columns(file: Path, options: dict[str, Any], *, as_numbers: bool = False) -> Frame:
    """As text, or `as_numbers` where a column starts with fractions."""
    scanner = Scanner(file, ReadOptions.of(options))
    return scanner.settled(lambda: _frame(scanner, as_numbers))


def _frame(scanner: Scanner, as_numbers: bool) -> Frame:
    names = list(scanner.head.layout.names)
    firsts = zip(names, scanner.head.columns, strict=True)
    numbers = [name for name, first in firsts if as_numbers and _are_fractions(first[:20])]
    texts = [name for name in names if name not in numbers]
    rows = scanner.read(Plan(numbers, texts, verbatim=texts[-1] if texts else None))
    arrays = dict(zip(numbers, rows.numbers.T, strict=True))
    arrays |= {name: np.array(text.values, object)[text.codes] for name, text in rows.texts.items()}
    return Frame({name: arrays[name] for name in names}, bool(scanner.head.layout.header), rows.origins)


def _are_fractions(first: list[str]) -> bool:
    """Whole numbers may be ids, which float32 would round."""
    values = [cells.number(cell) for cell in first]
    return None not in values and any(value % 1 for value in filter(None, values))
