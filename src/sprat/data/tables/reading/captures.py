"""Captures of a serial monitor, whose lines have values in a frame of stamps, names, units and brackets.

The frame that most lines share becomes a pattern. A sample that takes several lines has one for each.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sprat.data.tables.reading.cells import COLOUR_CODE
from sprat.data.tables.reading.dialect import LINES_SEARCHED, Dialect, distinct_names
from sprat.data.tables.reading.first_rows import SEPARATORS
from sprat.data.tables.reading.headers import UNIT
from sprat.data.tables.reading.options import ReadOptions

LINES_COMPARED = 48
LONGEST_LINE = 4000
MOST_LINES_A_SAMPLE = 12

_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d?:\d\d:\d\d(?:[.:]\d+)?"
_WORD = r"(?:0x|[^\W\d]|°)[\w/^²°.-]*"
_KEY = rf"""{_WORD}(?: ?[(\[][^\d()\[\]][^()\[\]]{{0,8}}[)\]])?["']? ?[:=]"""  # x:, "x": and x (g) =
_WORDS = rf"{_WORD}(?: (?!{_KEY}){_WORD})*"
_PREFIXES = (
    rf"{_TIME} *-?>",  # Arduino and PlatformIO
    rf"{_TIME}(?:,\d{{3}})?(?: -|:)?(?=\s+(?:[^,;\t|]*{_KEY}|-?\d+\.\d+, ?-?\d))",  # where it is no cell
    r"\[[^\]]*\](?::|(?= *[^\s,;|]))",  # terminals and Zephyr
    r"(?:<\w+>|[A-Z] \(\d+\))(?: [\w.-]+:)?",  # Zephyr, nRF and ESP-IDF
    r"\d\d>",  # Segger RTT
    r"\d+ ?(?::|->) (?=[^\d\s]|[\d.]+[,;\s])",  # a count of ticks
)
_PREFIX = re.compile(rf"(?:\s*(?:{'|'.join(_PREFIXES)}))+")
_WRAPPED = re.compile(r"""\s*(?:\(.*\)|\[.*\]|<.*>|\{.*\}|b['"].*['"]),?\s*""")
_QUOTED = re.compile(r'"[^"]*"(?:[,;\t]"[^"]*")*')
_CHECKSUM = r"\*[0-9A-F]{2}$"  # as in NMEA
_TAGGED = re.compile(rf"{_WORD} +-?\d+(?:\.\d+[,;\t].*|(?:[,;\t] ?-?\d+)+)|\$.*{_CHECKSUM}")  # DATA 1.5,2
_NAMED = re.compile(rf"(?<![\w:./?&-]){_KEY}\s*[(\[]?[-+]?\d(?![\w.]*:)")  # not within a time or an address
_DIGITS = {
    decimal: rf"[-+]?(?:\d+(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
    for decimal, mark in {".": "[.]", ",": "[.,]"}.items()
}
_TOKEN = rf"(?P<time>{_TIME})|(?P<escape>\\[rnt]|^b(?=['\"]))|(?P<checksum>{_CHECKSUM})"
_TOKEN += rf"|(?P<key>{_KEY})|(?P<words>{_WORDS})"
# These are for RE2, whose \w is ASCII.
_NAME = r"(?:0x|[\pL_°])[\pL\pN_/^°.-]*"
_VALUES = {"time": _TIME, "words": rf"{_NAME}(?: {_NAME})*"}
_NO_NUMBER = "|-?(?i:nan|inf|ovf|null|none)"


class _Frame(NamedTuple):
    pattern: str
    """With <> in place of the name of each value's group."""
    names: tuple[tuple[str, str], ...]
    """For each value, the heading and the name that stand before it."""
    stamp: str
    """The name for the time that is the first value, if there is one."""


def find_capture(lines: Sequence[str], options: ReadOptions) -> Dialect | None:
    offset = options.skip or 0
    lines = [re.sub(COLOUR_CODE, "", line[:LONGEST_LINE]) for line in lines[offset : offset + LINES_SEARCHED]]
    is_quoted = 2 * sum(bool(_QUOTED.fullmatch(line)) for line in lines) > sum(line != "" for line in lines)
    if is_quoted:
        lines = [line.replace('"', "") for line in lines]
    filled = [line for line in lines if _payload(line).strip("-=*_ ")]
    body = filled[max(len(filled) - LINES_COMPARED, len(filled) // 3) :]
    framed = [line for line in body if _is_framed(line)]
    if 2 * len(framed) <= len(body):
        return None
    decimal = options.decimal or ("," if all(_has_decimal_commas(_payload(k)) for k in framed) else ".")
    counts = Counter(_frame(line, decimal) for line in framed)
    usual = {frame for frame, count in counts.items() if 3 * count >= 2 * max(counts.values())}
    if len(usual) > MOST_LINES_A_SAMPLE or 2 * sum(counts[frame] for frame in usual) <= len(body):
        return None
    firsts: dict[_Frame, int] = {}
    for index, line in enumerate(lines):
        if len(firsts) < len(usual) and (frame := _frame(line, decimal)) in usual:
            firsts.setdefault(frame, index)
    frames, start = list(firsts), min(firsts.values())
    names = _names(frames)
    if start and _is_framed(before := lines[start - 1]) and not _header(_payload(before)):
        is_row_with_an_odd_value = len(_frame(before, decimal).names) == len(names)
        start = start - 1 if is_row_with_an_odd_value else start
    above = next((line for line in reversed(lines[:start]) if _payload(line)), "")
    if not names or _is_table(lines[:start], lines[start], is_quoted):
        return None
    written = _header(_payload(above))
    if len(written) == len(names) and options.header is not False and not any(names):
        names = written
    stamp = [frames[0].stamp] if frames[0].stamp else []
    names = [*stamp, *distinct_names(names)]
    if isinstance(options.header, list) and len(options.header) in (len(names), len(names) - len(stamp)):
        names[-len(options.header) :] = options.header
    columns, width = distinct_names(names), len(names)
    return Dialect(
        "", decimal, columns, columns, offset + start, width, patterns=_patterns(frames), is_quoted=is_quoted
    )


def continues_capture(lines: Sequence[str], dialect: Dialect) -> bool:
    """Whether these lines start with a sample that is framed as those of the dialect are."""
    frames = [_frame(line[:LONGEST_LINE], dialect.decimal) for line in lines[: len(dialect.patterns)]]
    return _patterns(frames) == dialect.patterns


def _payload(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() if prefix else 0 :].strip()


def _has_decimal_commas(payload: str) -> bool:
    """Whether several numbers have a comma, and no comma stands anywhere else."""
    rest, count = re.subn(r"(?<![\d.,])\d+,\d+(?![\d.,])", "", payload)
    return count > 1 and "," not in rest


def _is_framed(line: str) -> bool:
    return (
        _is_enclosed(line)
        or bool(_TAGGED.fullmatch(line))
        or (bool(_NAMED.search(line)) and _has_names(_cells(line)))
    )


def _is_enclosed(line: str) -> bool:
    return bool(_PREFIX.match(line) or _WRAPPED.fullmatch(line))


def _cells(line: str) -> list[str]:
    return line.rstrip(SEPARATORS + " ").split(next((mark for mark in SEPARATORS if mark in line), "\n"))


def _has_names(cells: list[str]) -> bool:
    """Whether a line starts with a named number, or mostly has such."""
    named = [_NAMED.search(cell) is not None for cell in cells]
    return (named[0] and not cells[0].startswith('"')) or 2 * sum(named) >= len(named)


def _is_table(above: Sequence[str], line: str, is_quoted: bool) -> bool:
    """Whether a header divides the line as it stands, so that some cells only happen to look framed."""
    cells = _cells(line)
    is_named = 2 * sum(_NAMED.search(cell) is not None for cell in cells) > len(cells)
    if not is_quoted and (is_named or _is_enclosed(line)):
        return False
    return any(len(_header(each)) == len(cells) for each in above)


def _header(line: str) -> list[str]:
    mark = next((mark for mark in SEPARATORS if mark in line), None)
    names = [name.strip(" \"'#") for name in line.strip(SEPARATORS).split(mark)]
    return names if all(name[:1].isalpha() and not _NAMED.search(name) for name in names) else []


def _tokens(payload: str, decimal: str) -> Iterator[tuple[str, str]]:
    """The kind and the text of each. Words are a value unless they are a unit or a heading."""
    found = list(re.finditer(rf"{_TOKEN}|(?P<number>{_DIGITS[decimal]})|\S", payload))
    kinds = ["", *(token.lastgroup or "mark" for token in found), ""]
    are_pairs = len(found) > 3 and kinds[1:-1] == ["words", "number"] * (len(found) // 2)  # x 1 y 2
    for token, before, kind, after in zip(found, kinds, kinds[1:], kinds[2:], strict=False):
        is_attached = not payload[token.start() - 1].isspace()
        if kind == "words" and (are_pairs or payload.startswith(("(", "["), token.end())):
            kind = "key"
        elif after == "key" and (kind == "key" or (kind == "words" and before != "key")):
            kind = "heading"
        elif kind == "words" and before == "number" and (is_attached or UNIT.fullmatch(token[0])):
            kind = "unit"
        yield kind, token[0]


def _frame(line: str, decimal: str) -> _Frame:
    payload = _payload(line)
    pattern, stamp = _prefix_pattern(line.rstrip().removesuffix(payload))
    values = _VALUES | {"number": _DIGITS[decimal] + _NO_NUMBER}
    names, heading, name, before = [], "", "", ""
    for kind, text in _tokens(payload, decimal):
        if kind in values:
            # A value may be missing where marks show its place.
            pattern += rf"\s+(?P<>{values[kind]})" if before in values else rf"\s*(?P<>{values[kind]}|)"
            is_named = kind == "number" or (heading, name) not in names  # as all three are in acc: 1, 2, 3
            names.append((heading, name) if is_named else ("", ""))
        else:
            pattern += r"\s*" + (r"\*\w\w" if kind == "checksum" else re.escape(text))
        if kind == "heading":
            heading = text.strip("\"' :=").rpartition(" ")[2]
        elif kind == "key":
            name = text.strip("\"' :=")
        before = kind
    return _Frame(pattern, tuple(names), stamp)


def _prefix_pattern(prefix: str) -> tuple[str, str]:
    """Its first time, or else its first number in brackets, is the clock. Its other numbers may vary."""
    clock = re.search(_TIME, prefix) or re.search(
        r"(?<=[(\[]) *\d+(\.\d+)?(?=[)\]])|^\d+(?= ?(:|->))", prefix
    )

    def loosely(text: str) -> str:
        return r"\s*".join(
            r"\d+" if word.isdigit() else re.escape(word) for word in re.findall(r"\d+|\S", text)
        )

    if clock is None:
        return r"\s*" + loosely(prefix), ""
    value = _TIME if ":" in clock[0] else r"[\d.]+"
    name = "time"
    if value != _TIME and clock.start():  # in brackets, where Zephyr writes fractions and ESP-IDF none
        name = "time (s)" if clock[1] else "time (ms)"
    return rf"\s*{loosely(prefix[: clock.start()])}\s*(?P<>{value})\s*{loosely(prefix[clock.end() :])}", name


def _names(frames: list[_Frame]) -> list[str]:
    """Headings, as in Gyro X: 1 Y: 2, count only where names would come twice without them."""
    found = [name for frame in frames for name in frame.names]
    is_clear = len(set(found)) == len({name for _, name in found})
    return [name if is_clear else f"{heading} {name}".strip() for heading, name in found]


def _patterns(frames: list[_Frame]) -> tuple[str, ...]:
    """The group c0 is column 0, and so on. A sample has the time of its first line."""
    numbers = itertools.count()
    patterns = [
        frame.pattern.replace("(?P<>", "(?:", 1) if place and frame.stamp else frame.pattern
        for place, frame in enumerate(frames)
    ]
    return tuple(
        "^" + re.sub(r"\(\?P<>", lambda _: f"(?P<c{next(numbers)}>", pattern) + r"[\s,;]*$"
        for pattern in patterns
    )
