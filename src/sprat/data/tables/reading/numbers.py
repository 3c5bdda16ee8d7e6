"""Columns of numbers as people write them: with separators of thousands, currencies and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading import cells

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD |EUR |GBP |CHF "
_MEASURE = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{_CURRENCY})? ?(?P<numeral>[-+]?(?:\d[\d.,' ]*|[.,])?\d+(?:[eE][-+]\d+)?)"
    rf"(?P<space> ?)(?P<after>{_CURRENCY}|%|(?:[^\W\d]|[°/])(?:[^\W\d]|[°/^.%]){{0,9}}[23]?)?"
)
_DEBIT = re.compile(r"\D{0,4}\([^-+()]+\)\D{0,4}|[^-+]*\d-")
_FEW = 12
_LONGEST_MEASURE = 200  # characters. The pattern would take long to refuse more.
_CELLS_FOR_A_MARK = 4000


class Measure(NamedTuple):
    numeral: str
    unit: str
    is_spaced: bool = False

    @property
    def is_money(self) -> bool:
        return re.fullmatch(_CURRENCY, self.unit) is not None or self.unit in ("USD", "EUR", "GBP", "CHF")


def measure(cell: str) -> Measure | None:
    """A number with its unit, which may be ''. Accounts write -$5 as ($5), or $5-.

    >>> measure("($1,265.24)")[:2], measure("12 kg")[:2]
    (('-1,265.24', '$'), ('12', 'kg'))
    """
    if cells.number(cell) is not None:
        return Measure(cell.strip(), "")
    if len(cell) > _LONGEST_MEASURE:
        return None
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    if is_debit := _DEBIT.fullmatch(text):
        text = re.sub("[()-]", "", text)
    found = _MEASURE.fullmatch(text)
    if not found or cells.number(numeral := ("-" if is_debit else found["sign"]) + found["numeral"]) is None:
        return None
    unit = (found["before"] or "").strip() + (found["after"] or "")
    is_plural = len(unit) > 3 and unit.isalpha()
    return Measure(numeral, unit.removesuffix("s") if is_plural else unit, bool(found["space"]))


def check_units(found: Mapping[str, str], trained: Mapping[str, str]) -> None:
    """Of columns by name. Plain numbers may have been in any unit, but 13% may have been 0.13 or 13."""
    for name, unit in found.items():
        differs = unit != trained[name] if name in trained else unit == "%"
        if differs:
            raise ValueError(
                f"{name!r} is in {unit}, but the training data had it in "
                f"{trained.get(name, 'plain numbers')}. Convert it."
            )


def decimal_mark(columns: Sequence[Collection[str]], separator: str) -> str:
    marked = [cell for column in columns for cell in column if "," in cell or "." in cell]
    found = list(filter(None, map(measure, marked[:: len(marked) // _CELLS_FOR_A_MARK + 1])))
    numerals = [each.numeral for each in found]
    clear = [cells.decimal_in(numeral) for numeral in numerals if not cells.has_two_readings(numeral)]
    if clear:
        return "," if 2 * clear.count(",") > len(clear) else "."
    if found and all(each.is_money for each in found):  # which has no three decimals
        return "," if "." in numerals[0] else "."
    for column in columns if found else ():  # 987 beside 1.234 has lost no .000
        marks = [cell[-4] for cell in column if cells.has_two_readings(cell)]
        if len(marks) > 2 and sum(re.fullmatch(r"-?\d{2,3}", cell) is not None for cell in column) > 1:
            return cells.OTHER_MARK[marks[0]]
    # Semicolons are used because the comma is taken.
    return "," if separator == ";" and numerals and all("," in numeral for numeral in numerals) else "."


def has_thousands(measures: list[Measure], plain: int, decimal: str) -> bool:
    """Whether a column shows that the mark in 1,234 is no decimal mark. `plain` cells have none."""
    other = cells.OTHER_MARK[decimal]
    marked = [found for found in measures if other in found.numeral]
    clear = {cells.decimal_in(each.numeral) for each in marked if not cells.has_two_readings(each.numeral)}
    if clear or not marked:
        return bool(marked) and other not in clear
    has_smaller = plain + len(measures) - len(marked) > 2
    return all(found.is_money for found in marked) or (len(marked) > 2 and has_smaller)


def any_has_thousands(columns: Sequence[Collection[str]], decimal: str) -> bool:
    marked = (column for column in columns if cells.OTHER_MARK[decimal] in "".join(column))
    return any(has_thousands(list(filter(None, map(measure, column))), 0, decimal) for column in marked)


def as_numbers(column: list[str]) -> Array | None:
    """The values of a column's first cells, or None if they are text.

    A few strays leave a column numeric, so that they are reported and not made into categories.
    """
    try:
        if "_" not in "".join(column):
            return np.fromiter(map(float, column), np.float64, len(column))
    except ValueError:
        pass
    distinct = dict.fromkeys(column)
    read = {cell: cells.number(cell) for cell in distinct}
    if measures := _measures([cell for cell in distinct if read[cell] is None], len(distinct), len(column)):
        decimal = decimal_mark([measures], "")
        read |= {cell: cells.number(found.numeral, decimal) for cell, found in measures.items()}
    values = np.array([value for cell in column if (value := read[cell]) is not None])
    strays = sum(value is None for value in read.values())
    if len(values) >= 0.9 * len(column) or len(read) - strays >= 4 * strays + (len(column) > 20):
        return values
    return values if len(read) - strays > _FEW and 3 * np.count_nonzero(values % 1) > len(column) else None


def _measures(texts: list[str], distinct: int, count: int) -> dict[str, Measure]:
    """Those of the texts that are quantities. Codes such as 12A and 14B, or 4G and 5G, are none."""
    if not any(map(measure, texts[:_FEW])):
        return {}
    found = {cell: each for cell in texts if (each := measure(cell))}
    units = Counter(each.unit for each in found.values())
    if all(each.is_money or each.unit in ("", "%") for each in found.values()):
        return found
    is_one_unit = max(units.values()) >= 0.9 * len(found)
    are_mixed = len(units) <= 3 and all(each.is_spaced for each in found.values())  # to be reported
    return found if (is_one_unit or are_mixed) and distinct > min(_FEW, count // 2) else {}
