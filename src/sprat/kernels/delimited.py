"""Delimited text as cells, and cells as numbers or as codes for their texts.

The text is UTF-8 that starts and ends with a line feed, and has PADDING more bytes behind it. Cell k lies
between the separators or line feeds at `marks[k]` and `marks[k + 1]`. A row is known by its first cell.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from sprat.compiler import (
    F64,
    I32,
    I64,
    U8,
    U64,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    repeat,
    scratch,
    when,
    where,
)
from sprat.compiler.ir import native

PADDING = _BLOCK = 64
MOST_POWER = 308
FIRST_CELL, USED_CELLS, LINE, INITIAL = range(4)  # what `split` finds out about a row
OPEN_QUOTE, STRAY_QUOTE = 1, 2

_Test: TypeAlias = Callable[[Value], Value]
_RUN, _LANES = 256, 8  # short numbers are read side by side, as each is a long chain of steps
_EACH_BYTE = 0x0101010101010101
_LINE_FEED, _QUOTE = ord("\n"), ord('"')


def split(
    marks: Tensor, rows: Tensor, outcome: Tensor, text: Tensor, size: Value, separator: Value, aligned: bool
) -> None:
    """`marks` needs room for each byte, and `rows` for each line and one more. That one closes the last.

    `outcome` receives the number of rows, the fault if a quote is amiss, and its line. A quote is special
    only at the start of a cell, so 5" is text. If `aligned`, any run of blanks is one separator.
    """
    cell, row, line, resume = _counter(0), _counter(0), _counter(0), _counter(1)
    mark = separator.astype(U8)
    separates = _is_blank if aligned else mark.equals
    marks[0], rows[0, FIRST_CELL], rows[0, LINE] = 0, 0, 0
    for block in loop((size + _BLOCK - 1) // _BLOCK):
        chars = text[(block * _BLOCK).spread(_BLOCK)]
        special = _is_in(chars, '\n"') | separates(chars)
        pending = Var(native(f"{{out}} = bitcast <{_BLOCK} x i1> {{0}} to i64", special))
        with repeat(lambda: pending.value.differs(0)):  # noqa: B023 (traced at once)
            at = block.astype() * _BLOCK + _low_zeros(pending.value)
            pending.value &= pending.value - 1
            with when(at >= resume.value):
                char = text[at]
                is_mark = char.differs(_QUOTE)
                if aligned:
                    is_mark &= char.equals(_LINE_FEED) | _is_in(text[at - 1], " \t\n").equals(False)
                with when(is_mark):
                    cell.value += 1
                    marks[cell.value] = at.astype(I32)
                    with when(char.equals(_LINE_FEED)):
                        _describe_row(rows.at(row.value), marks, text, cell.value, separates)
                        row.value += 1
                        line.value += 1
                        rows[row.value, FIRST_CELL] = cell.value.astype(I32)
                        rows[row.value, LINE] = line.value.astype(I32)
                with when(char.equals(_QUOTE)):
                    start = marks[cell.value].astype(I64)
                    with when(_back(text, at - 1, start, _is_blank).equals(start)):
                        resume.value = _pass_quoted(outcome, text, at, size, line, separates)
    outcome[0] = row.value


def _describe_row(row: Tensor, marks: Tensor, text: Tensor, cells: Value, separates: _Test) -> None:
    """The cells up to the last that is not void, and the first byte that is no blank or quote."""
    first = row[FIRST_CELL].astype(I64)
    start, end = marks[first].astype(I64), marks[cells].astype(I64)
    filled = _back(text, end - 1, start, lambda char: _is_in(char, ' \t,;"') | separates(char))
    last = Var(cells - 1)
    with repeat(lambda: (last.value > first) & (marks[last.value].astype(I64) >= filled)):
        last.value -= 1
    row[USED_CELLS] = where(filled > start, last.value + 1 - first, 0).astype(I32)
    at = Var(start + 1)
    _skip(text, at, marks[first + 1].astype(I64), lambda char: _is_in(char, ' \t"'))
    row[INITIAL] = text[at.value].astype(I32)


def _pass_quoted(
    outcome: Tensor, text: Tensor, quote: Value, size: Value, line: Var, separates: _Test
) -> Value:
    """Where to go on behind a quoted cell. After a fault, that is the end of the text."""
    at, first_line = Var(quote + 1), line.value

    def is_inside() -> Value:
        return (at.value < size) & (text[at.value].differs(_QUOTE) | text[at.value + 1].equals(_QUOTE))

    with repeat(is_inside):
        line.value += text[at.value].equals(_LINE_FEED).astype(I64)
        at.value += 1 + text[at.value].equals(_QUOTE).astype(I64)
    is_open = at.value >= size
    at.value += 1
    _skip(text, at, size, lambda char: _is_blank(char) & separates(char).equals(False))
    with when(separates(text[at.value]).equals(False) & text[at.value].differs(_LINE_FEED)):
        outcome[1], outcome[2] = where(is_open, constant(OPEN_QUOTE, I64), STRAY_QUOTE), first_line
        at.value = size
    return at.value


def numbers(
    values: Tensor,
    text: Tensor,
    marks: Tensor,
    rows: Tensor,
    count: Value,
    columns: Tensor,
    width: Value,
    powers: Tensor,
    decimal: Value,
) -> None:
    """`values` is flat (count, width). An empty cell is NaN, and one that is no plain number is infinite.

    `powers` holds those of ten. Up to 15 digits with a power up to 22 round exactly, as both are exact.
    """
    mark, total = decimal.astype(U8), count * width
    starts, ends, lengths = (scratch(_RUN, dtype=I64) for _ in range(3))
    words, signs = (scratch(_RUN, dtype=U64) for _ in range(2))
    sizes = scratch(_RUN, dtype=F64)
    row, k = _counter(0), _counter(0)
    for run in loop((total + _RUN - 1) // _RUN):
        size = minimum(total - run.astype() * _RUN, _RUN)
        for i in loop(size):
            cell = rows[row.value].astype(I64) + columns[k.value].astype(I64)
            starts[i] = start = marks[cell].astype(I64) + 1
            ends[i] = end = marks[cell + 1].astype(I64)
            at = Var(start + text[start].equals(ord(" ")).astype(I64))
            signs[i] = _pass_sign(text, at).astype(U64)
            words[i], lengths[i] = _word(text, at.value), end - at.value
            is_last = (k.value + 1).equals(width)
            row.value, k.value = row.value + is_last.astype(I64), where(is_last, 0, k.value + 1)
        for turn in loop(_RUN // _LANES):
            some = (turn * _LANES).spread(_LANES)
            sizes[some] = _signed(_short_number(words[some], lengths[some], mark), signs[some])
        for i in loop(size):
            value = Var(sizes[i])
            with when(abs(value.value).equals(math.inf)):
                value.value = _any_number(text, starts[i], ends[i], mark, powers)
            values[run * _RUN + i] = value.value


def _short_number(word: Value, length: Value, mark: Value) -> Value:
    """Up to eight digits, or seven and a mark. Anything else is infinite."""
    word = _first_bytes(word ^ (ord("0") * _EACH_BYTE), minimum(maximum(length, 0), 8))
    other = ((word | (word + (0x80 - 10) * _EACH_BYTE)) >> 7) & _EACH_BYTE  # 1 in each byte that is no digit
    has_mark, others = other.differs(0), (other << 8) - other
    is_mark = ((word ^ ((mark ^ ord("0")).astype(U64) * _EACH_BYTE)) & others).equals(0)
    is_number = is_mark & (other & (other - 1)).equals(0) & (length > has_mark.astype(I64)) & (length <= 8)
    digits = where(has_mark, (word & -(other << 8)) | ((word & (other - 1)) << 8), word)
    return where(is_number, _joined(digits) / where(has_mark, _joined(other), 1), math.inf)


def _joined(digits: Value) -> Value:
    """Eight digits, the first in the lowest byte, as one number."""
    for bits, mask in (8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF):
        digits = (digits * 10 ** (bits // 8) + (digits >> bits)) & mask
    return digits.astype(I32).astype(F64)


def _any_number(text: Tensor, start: Value, end: Value, mark: Value, powers: Tensor) -> Value:
    at = Var(start)
    is_quoted = _pass_padding(text, at, end)
    is_empty = at.value.equals(end)
    is_negative = _pass_sign(text, at)
    mantissa, power = Var(constant(0, F64)), _counter(0)
    digits = Var(_pass_digits(text, at, mantissa))
    with when(text[at.value].equals(mark) & (at.value < end)):
        at.value += 1
        power.value = -_pass_digits(text, at, mantissa)
        digits.value -= power.value
    with when(_is_in(text[at.value], "eE")):
        at.value += 1
        is_small, exponent = _pass_sign(text, at), Var(constant(0, F64))
        digits.value = minimum(digits.value, _pass_digits(text, at, exponent))
        power.value += _signed(minimum(exponent.value, 9999), is_small).astype(I64)
    is_closed = _pass_padding(text, at, end).equals(is_quoted)
    scale = powers[minimum(abs(power.value), MOST_POWER)]
    size = where(power.value > 0, mantissa.value * scale, mantissa.value / scale)
    is_plain = at.value.equals(end) & is_closed & (digits.value > 0) & (abs(power.value) <= MOST_POWER)
    return where(is_plain, _signed(size, is_negative), where(is_empty, constant(math.nan, F64), math.inf))


def _signed(size: Value, is_negative: Value) -> Value:
    """By its bit, since a branch on the sign would be guessed wrong half of the time."""
    return (size.view(U64) | (is_negative.astype(U64) << 63)).view(F64)


def _pass_padding(text: Tensor, at: Var, end: Value) -> Value:
    """Blanks, and a quote among them. Returns whether there was one."""
    has_quote = Var(at.value.differs(at.value))
    with repeat(lambda: (at.value < end) & _is_in(text[at.value], ' \t"')):
        has_quote.value |= text[at.value].equals(_QUOTE)
        at.value += 1
    return has_quote.value


def _pass_sign(text: Tensor, at: Var) -> Value:
    char = text[at.value]
    at.value += _is_in(char, "+-").astype(I64)
    return char.equals(ord("-"))


def _pass_digits(text: Tensor, at: Var, total: Var) -> Value:
    """Appends them to `total`, and returns their number."""
    first = at.value
    with repeat(lambda: text[at.value] - ord("0") < 10):
        total.value = fma(total.value, 10, (text[at.value] - ord("0")).astype(F64))
        at.value += 1
    return at.value - first


def distinct(
    codes: Tensor,
    found: Tensor,
    outcome: Tensor,
    slots: Tensor,
    hashes: Tensor,
    text: Tensor,
    marks: Tensor,
    rows: Tensor,
    count: Value,
    column: Value,
    bits: Value,
) -> None:
    """Numbers a column's texts from 0, and copies each new one to `found` with a zero byte after it.

    `outcome` receives the bytes written. `slots` has 2 ** bits zeros, which are more than `count`.
    """
    known, written = _counter(0), _counter(0)
    for row in loop(count):
        cell = rows[row].astype(I64) + column
        start = marks[cell].astype(I64) + 1
        length = marks[cell + 1].astype(I64) - start
        digest = _hash(text, start, length)
        slot = Var((digest >> (64 - bits).astype(U64)).astype(I64))
        with repeat(lambda: slots[slot.value].differs(0) & hashes[slots[slot.value]].differs(digest)):  # noqa: B023
            slot.value = (slot.value + 1) & ((constant(1, I64) << bits) - 1)
        with when(slots[slot.value].equals(0)):
            known.value += 1
            slots[slot.value], hashes[known.value] = known.value.astype(I32), digest
            for k in loop(length):
                found[k + written.value] = text[k + start]
            found[written.value + length] = 0
            written.value += length + 1
        codes[row] = slots[slot.value] - 1
    outcome[0] = written.value


def _hash(text: Tensor, start: Value, length: Value) -> Value:
    """64 bits, which two texts of one file are too few to share."""
    digest = Var(_mixed(length.astype(U64)))
    for k in loop((length + 7) // 8):
        word = _first_bytes(_word(text, k.astype() * 8 + start), minimum(length - k.astype() * 8, 8))
        digest.value = _mixed(digest.value ^ word)
    return digest.value


def _mixed(word: Value) -> Value:
    product = word * 0x9E3779B97F4A7C15
    return (product ^ (product >> 32)) * 0xD6E8FEB86659FD93


def _word(text: Tensor, start: Value) -> Value:
    return native("{out} = bitcast <8 x i8> {0} to i64", text[Index.of(start).spread(8)], dtype=U64)


def _first_bytes(word: Value, count: Value) -> Value:
    """Moved to the word's end, with zeros before them. A single shift by 64 would be undefined."""
    half = (32 - 4 * count).astype(U64)
    return word << half << half


def _low_zeros(bits: Value) -> Value:
    return native("{out} = call i64 @llvm.cttz(i64 {0}, i1 0)", bits)


def _counter(first: int) -> Var:
    return Var(constant(first, I64))


def _is_in(char: Value, choices: str) -> Value:
    first = char.equals(ord(choices[0]))
    return first | _is_in(char, choices[1:]) if choices[1:] else first


def _is_blank(char: Value) -> Value:
    return _is_in(char, " \t")


def _skip(text: Tensor, at: Var, end: Value, skipped: _Test) -> None:
    with repeat(lambda: (at.value < end) & skipped(text[at.value])):
        at.value += 1


def _back(text: Tensor, start: Value, stop: Value, skipped: _Test) -> Value:
    """The last position from `start` down that is not skipped, or else `stop`."""
    at = Var(start)
    with repeat(lambda: (at.value > stop) & skipped(text[at.value])):
        at.value -= 1
    return at.value
