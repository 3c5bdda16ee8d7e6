"""Paths, or ids, cut into columns: the words, numbers and dates that stand in the same place in each."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

from sprat.data.tables.meaning import hints
from sprat.data.tables.reading import cells

Span = tuple[int, int]

_DATE = r"(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d(?!\d)|[0-3]\d-[0-3]\d-(?:19|20)\d\d"
_HASH = r"(?<![^\W_])(?=[a-f]*\d)[\da-f]{6,}(?:-[\da-f]{4,})*(?![^\W_])"
_TOKEN = re.compile(rf"(?:{_DATE})|{_HASH}|\d+|(?P<word>[^\W\d_]+(?:[-_ ]+(?!{_HASH})[^\W\d_]+)*)")
_FIELDS = re.compile(r"(?:(?:\d+|[^\W\d_]+)_)+(?:\d+|[^\W\d_]+)")
FIRST_WORD = re.compile(r"([^\W_]+)[-_ ]+(.+)")
LAST_WORD = re.compile(r"(.*[^\W_])[-_ ]+([^\W_]+)")


def _as_letters(text: str) -> str:
    """With a letter in place of each accent or vowel sign, at which regular expressions would end a word."""
    return text if text.isascii() else "".join("x" if unicodedata.category(c)[0] == "M" else c for c in text)


class Column:
    """One stretch of each path. `level` tells the folder or name that it lies in."""

    def __init__(self, paths: Sequence[str], spans: list[Span], level: int) -> None:
        self.paths, self.spans, self.level = paths, spans, level
        self.values = [path[start:stop] for path, (start, stop) in zip(paths, spans, strict=True)]
        self.distinct = set(self.values)

    def __len__(self) -> int:
        return len(self.distinct)

    @functools.cached_property
    def is_word(self) -> bool:
        return all((found := _TOKEN.match(_as_letters(value))) and found["word"] for value in self.distinct)

    @functools.cached_property
    def is_date(self) -> bool:
        return all(re.fullmatch(_DATE, value) for value in self.distinct)

    @functools.cached_property
    def prefix(self) -> str:
        """The word before a number, as in subject01 and sub_2, if it is the same in all paths."""
        befores = {path[:start] for path, (start, _) in zip(self.paths, self.spans, strict=True)}
        found = {
            match and match[1].lower() for match in map(re.compile(r"([^\W\d_]+)[-_ ]?$").search, befores)
        }
        if len(found) != 1 or self.is_word:
            return ""
        return found.pop() or ""

    def pairs(self, other: Sequence[str]) -> int:
        return len(set(zip(self.values, other, strict=True)))

    def crosses(self, other: "Column") -> bool:
        """Whether the values of each recur with several of the other's."""
        return min(len(self), len(other)) > 1 and self.pairs(other.values) >= 1.5 * max(len(self), len(other))

    def overlaps(self, other: "Column | None") -> bool:
        pairs = zip(self.spans, other.spans, strict=True) if other and other.level == self.level else ()
        return any(max(a[0], b[0]) < min(a[1], b[1]) for a, b in pairs)

    @property
    def is_letter(self) -> bool:
        return self.is_word and max(map(len, self.distinct)) == 1

    def halves(self, form: re.Pattern[str]) -> "tuple[Column, Column] | None":
        found = {value: match for value in self.distinct if (match := form.fullmatch(_as_letters(value)))}
        if len(found) < len(self):
            return None
        places = [(start, found[value]) for value, (start, _) in zip(self.values, self.spans, strict=True)]
        first, second = (
            Column(self.paths, [(at + m.start(k), at + m.end(k)) for at, m in places], self.level)
            for k in (1, 2)
        )
        return first, second


def levels(paths: Sequence[str]) -> list[Column]:
    """Each folder, and the name before and after its first full stop. What lies deeper in some is one."""
    depths = {path.count("/") for path in paths}
    found, starts = [], [0] * len(paths)
    marks = "/" * min(depths) + ("." if len(depths) == 1 else "") + "\0"  # no name has the last
    for level, mark in enumerate(marks):
        stops = [(path + mark).find(mark, start) for path, start in zip(paths, starts, strict=True)]
        found.append(Column(paths, list(zip(starts, stops, strict=True)), level))
        starts = [min(stop + 1, len(path)) for path, stop in zip(paths, stops, strict=True)]
    return [column for column in found if column.distinct != {""}]


def columns_of(whole: Column) -> list[Column]:
    """Tokens are aligned from both ends. Where the names differ in form, what lies between is one column."""
    tokens = {value: list(_TOKEN.finditer(_as_letters(value))) for value in whole.distinct}
    forms = {tuple(bool(token["word"]) for token in own) for own in tokens.values()}
    if len(forms) > 1 and all(re.fullmatch(r"[\da-f]{4,}", value) for value in whole.distinct):
        return [whole]
    if len(forms) > 1 and (fields := _fields(whole)):
        return fields
    right = 0 if len(forms) == 1 else _shared([form[::-1] for form in forms])
    left = min(_shared(list(forms)), min(map(len, forms)) - right)
    spans: dict[str, list[Span]] = {}
    for value, own in tokens.items():
        ends = [token.span() for token in own]
        middle, edge = ends[left : len(own) - right], ends[left - 1][1] if left else 0
        between = (middle[0][0], middle[-1][1]) if middle else (edge, edge)
        spans[value] = ends if len(forms) == 1 else [*ends[:left], between, *ends[len(own) - right :]]
    rows = [
        [(at + a, at + b) for a, b in spans[v]] for v, (at, _) in zip(whole.values, whole.spans, strict=True)
    ]
    found = [Column(whole.paths, list(own), whole.level) for own in zip(*rows, strict=True)]
    return [each for column in found for each in _words_apart(column, column is found[-1])]


def _fields(whole: Column) -> list[Column] | None:
    """Of names whose forms differ in the first field alone, as 7_anna_1 and noise_anna_1 do."""
    forms = {tuple(map(str.isdecimal, value.split("_")[1:])) for value in whole.distinct}
    if len(forms) > 1 or not all(_FIELDS.fullmatch(_as_letters(value)) for value in whole.distinct):
        return None
    rows = [
        [(at + field.start(), at + field.end()) for field in re.finditer("[^_]+", value)]
        for value, (at, _) in zip(whole.values, whole.spans, strict=True)
    ]
    return [Column(whole.paths, list(own), whole.level) for own in zip(*rows, strict=True)]


def _shared(forms: list[tuple[bool, ...]]) -> int:
    return len(list(itertools.takewhile(lambda own: len(set(own)) == 1, zip(*forms, strict=False))))


def _words_apart(column: Column, is_last: bool) -> Iterator[Column]:
    """anna_walk is two columns if its words recur in other pairs. A number's prefix is one of its own."""
    for form in (LAST_WORD, FIRST_WORD) if column.is_word else ():
        if halves := column.halves(form):
            first, second = halves
            has_prefix = form is LAST_WORD and len(second) == 1 and not is_last
            is_nested = 1 < len(first) <= len(second) / 4
            are_people = 1 < len(second) <= len(first) / 3 and all(map(hints.is_activity, second.distinct))
            if has_prefix or is_nested or are_people or first.crosses(second):
                yield from _words_apart(first, True)
                yield from _words_apart(second, is_last)
                return
    yield column


def are_takes(numbers: Column, names: Sequence[str]) -> bool:
    """Whether several names come with numbers that count or date them, unlike ball_007 and ball_014."""
    own: dict[str, set[str]] = {}
    for name, number in zip(names, numbers.values, strict=True):
        own.setdefault(cells.key(name), set()).add(number)
    sizes = [len(each) for each in own.values() if len(each) > 1]
    if len(sizes) < 2:
        return False
    if all(len(value) >= 6 for value in numbers.distinct):
        return True
    if not all(value.isdecimal() for value in numbers.distinct - {""}):
        return False
    counts = sorted({int(value or 1) for value in numbers.distinct})
    steps = [b - a for a, b in itertools.pairwise(counts)]
    return (counts[0] <= 1 and counts[-1] <= 2 * sum(sizes)) or (
        min(sizes) >= 5 and min(steps, default=1) < 5
    )
