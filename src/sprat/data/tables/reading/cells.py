"""What one cell means: a number, a name or nothing."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

_FAILED_FORMULAS = "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"
MISSING_LABELS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", "NaT", *_FAILED_FORMULAS}
)
MISSING_NUMBERS = frozenset(
    {word.lower() for word in MISSING_LABELS} | {"none", "-", "--", ".", "-nan", "+nan"}
)

OTHER_MARK = {".": ",", ",": "."}
COLOUR_CODE = r"\x1b\[[\d;]*m"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DATE = (
    rf"\d{{1,4}}(?:[-/]\d\d?[-/]|\. ?\d\d?\. ?|(?:th|st|nd|rd|\.)?[-/ ]?{_MONTH}[.,]?[-/ ]?)\d{{1,4}}"
    rf"|{_MONTH}\.?[- ](?:\d\d?(?:th|st|nd|rd)?,? )?\d{{2,4}}|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])"
)

_PLAIN = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_RESPELT_NUMBER = re.compile(r"-?\d+([.,]\d+([eE][-+]?\d\d?)?|[eE][-+]\d\d?)")  # not an id such as 12e345
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_DATE_OR_TIME = re.compile(
    rf"(?!\d+\.\d+\.\d(?!\d)){WEEKDAY}(?:{DATE}|\d\d?[- ][A-Za-z]{{3,9}}[- ]\d{{2,4}}|\d\d?:\d\d)"
    r"(?:[-+T _:.,/\dZ]|[AaPp]\.?[Mm]|UTC|GMT)*"
)
_WORD, _HUMP = re.compile(r"[^\W\d_]+|\d+"), re.compile(r"(?<=[a-z])(?=[A-Z])")
_SHORT_WORDS = {"go", "no", "ok", "on", "up"}


def tidy(cell: str) -> str:
    """Text without the differences that nobody sees."""
    if cell.isascii() and "\x1b" not in cell:
        return " ".join(cell.split())
    return " ".join(unicodedata.normalize("NFC", re.sub(COLOUR_CODE, "", cell)).split())


def key(cell: object) -> str:
    """What two spellings of one name share. Short names such as 'a' and 'A' differ by case alone."""
    text = tidy(unicodedata.normalize("NFKC", str(cell)))
    text = text.removesuffix(".") or text  # as ends the lines of old data sets
    if _RESPELT_NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
    return text.casefold() if len(text) > 2 or text.lower() in _SHORT_WORDS else text


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_NUMBERS


def is_date_or_time(cell: str) -> bool:
    return _DATE_OR_TIME.fullmatch(cell.strip()) is not None


def number(cell: str, decimal: str | None = None) -> float | None:
    """The cell's value, or None. Only for 1,234 and 1.234 does the decimal mark decide."""
    text = cell.strip()
    if text.isdecimal():
        return float(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if (grouped := _GROUPED.fullmatch(text)) and not (
        _TWO_READINGS.fullmatch(text) and decimal in (None, grouped[1])
    ):
        text = text.replace(grouped[1], "")
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else None


def has_two_readings(cell: str) -> bool:
    return _TWO_READINGS.fullmatch(cell.strip()) is not None


def decimal_in(numeral: str) -> str:
    """The decimal mark that a number with only one reading shows. 1.234.567 shows a comma."""
    last = "," if numeral.rfind(",") > numeral.rfind(".") else "."
    return last if numeral.count(last) == 1 else OTHER_MARK[last]


@functools.lru_cache(1 << 15)  # each rule asks for those of every column
def words(name: str) -> tuple[str, ...]:
    """'ChipTimeUS' is chip, time, us."""
    name = unicodedata.normalize("NFKC", name).replace("\N{GREEK SMALL LETTER MU}", "u")
    return tuple(_WORD.findall(_HUMP.sub(" ", name).lower()))


def find_name(name: str, names: Sequence[str]) -> int | None:
    return find_names([name], names)[name]


def find_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int | None]:
    """The position of each column: by its exact name, else in any letter case, else by its words."""
    exact = {name: position for position, name in reversed(list(enumerate(names)))}
    found = {name: exact.get(name) for name in wanted}
    for form in _any_case, _words_alone:
        if lacking := [name for name, position in found.items() if position is None]:
            places: dict[str, int | None] = {"": None}
            for position, spelling in enumerate(map(form, names)):
                places[spelling] = None if spelling in places else position
            found |= {name: places.get(form(name)) for name in lacking}
    return found


def find_column(wanted: object, names: Sequence[str]) -> str | None:
    """The column of that name, or of that number from 0, or from the end if it is negative."""
    text = str(wanted)
    if text in names:
        return text
    if not text.startswith("-") and (position := find_name(text, names)) is not None:
        return names[position]
    if re.fullmatch(r"-?\d+", text) and -len(names) <= int(text) < len(names):
        return names[int(text)]
    return None


def _any_case(name: str) -> str:
    return key(name).casefold()


def _words_alone(name: str) -> str:
    return "".join(words(name))


def listing(items: Iterable[object], most: int = 12) -> str:
    shown = [text if len(text) <= 100 else text[:97] + "..." for text in map(repr, items)]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
