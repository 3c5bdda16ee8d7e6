"""Delimited text as cells, and cells as codes for their texts.

The text is UTF-8 that starts and ends with a line feed, and has PADDING more bytes behind it. Cell k lies
between the separators or line feeds at `marks[k]` and `marks[k + 1]`. A row is known by its first cell.
"""

from collections.abc import Callable
from typing import TypeAlias

from sprat.compiler import (
    I32,
    I64,
    U8,
    U64,
    Index,
    Tensor,
    Value,
    Var,
    constant,
    loop,
    minimum,
    repeat,
    when,
    where,
)
from sprat.compiler.ir import native

PADDING = _BLOCK = 64
FIRST_CELL, USED_CELLS, LINE, INITIAL = range(4)  # what `split` finds out about a row
OPEN_QUOTE, STRAY_QUOTE = 1, 2

_Test: TypeAlias = Callable[[Value], Value]
LINE_FEED, QUOTE = ord("\n"), ord('"')


def split(
    marks: Tensor, rows: Tensor, outcome: Tensor, text: Tensor, size: Value, separator: Value, aligned: bool
) -> None:
    """`marks` needs room for each byte, and `rows` for each line and one more. That one closes the last.

    `outcome` receives the number of rows, the fault if a quote is amiss, and its line. A quote is special
    only at the start of a cell, so 5" is text, and never in a comment.
    If `aligned`, any run of blanks is one separator.
    """
    cell, row, line, resume = counter(0), counter(0), counter(0), counter(1)
    mark = separator.astype(U8)
    separates = _is_blank if aligned else mark.equals
    marks[0], rows[0, FIRST_CELL], rows[0, LINE] = 0, 0, 0
    for block in loop((size + _BLOCK - 1) // _BLOCK):
        chars = text[(block * _BLOCK).spread(_BLOCK)]
        special = is_in(chars, '\n"') | separates(chars)
        pending = Var(native(f"{{out}} = bitcast <{_BLOCK} x i1> {{0}} to i64", special))
        with repeat(lambda: pending.value.differs(0)):  # noqa: B023 (traced at once)
            at = block.astype() * _BLOCK + _low_zeros(pending.value)
            pending.value &= pending.value - 1
            with when(at >= resume.value):
                char = text[at]
                is_mark = char.differs(QUOTE)
                if aligned:
                    is_mark &= char.equals(LINE_FEED) | is_in(text[at - 1], " \t\n").equals(False)
                with when(is_mark):
                    cell.value += 1
                    marks[cell.value] = at.astype(I32)
                    with when(char.equals(LINE_FEED)):
                        _describe_row(rows.at(row.value), marks, text, cell.value, separates)
                        row.value += 1
                        line.value += 1
                        rows[row.value, FIRST_CELL] = cell.value.astype(I32)
                        rows[row.value, LINE] = line.value.astype(I32)
                with when(char.equals(QUOTE)):
                    start = marks[cell.value].astype(I64)
                    opens = _back(text, at - 1, start, _is_blank).equals(start)
                    first = marks[rows[row.value, FIRST_CELL]].astype(I64) + 1
                    with when(opens & _starts_remark(text, first).equals(False)):
                        resume.value = _pass_quoted(outcome, text, at, size, line, separates)
    outcome[0] = row.value


def _starts_remark(text: Tensor, at: Value) -> Value:
    word = word_at(text, at)
    hashed, slashed = (
        first_bytes(word, constant(len(mark), I64)).equals(int.from_bytes(mark.rjust(8, b"\0"), "little"))
        for mark in (b"# ", b"// ")
    )
    return hashed | slashed


def _describe_row(row: Tensor, marks: Tensor, text: Tensor, cells: Value, separates: _Test) -> None:
    """The cells up to the last that is not void, and the first byte that is no blank or quote."""
    first = row[FIRST_CELL].astype(I64)
    start, end = marks[first].astype(I64), marks[cells].astype(I64)
    filled = _back(text, end - 1, start, lambda char: is_in(char, ' \t,;"') | separates(char))
    last = Var(cells - 1)
    with repeat(lambda: (last.value > first) & (marks[last.value].astype(I64) >= filled)):
        last.value -= 1
    row[USED_CELLS] = where(filled > start, last.value + 1 - first, 0).astype(I32)
    at = Var(start + 1)
    _skip(text, at, marks[first + 1].astype(I64), lambda char: is_in(char, ' \t"'))
    row[INITIAL] = text[at.value].astype(I32)


def _pass_quoted(
    outcome: Tensor, text: Tensor, quote: Value, size: Value, line: Var, separates: _Test
) -> Value:
    """Where to go on behind a quoted cell. After a fault, that is the end of the text."""
    at, first_line = Var(quote + 1), line.value

    def is_inside() -> Value:
        return (at.value < size) & (text[at.value].differs(QUOTE) | text[at.value + 1].equals(QUOTE))

    with repeat(is_inside):
        line.value += text[at.value].equals(LINE_FEED).astype(I64)
        at.value += 1 + text[at.value].equals(QUOTE).astype(I64)
    is_open = at.value >= size
    at.value += 1
    _skip(text, at, size, lambda char: _is_blank(char) & separates(char).equals(False))
    with when(separates(text[at.value]).equals(False) & text[at.value].differs(LINE_FEED)):
        outcome[1], outcome[2] = where(is_open, constant(OPEN_QUOTE, I64), STRAY_QUOTE), first_line
        at.value = size
    return at.value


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
    known, written = counter(0), counter(0)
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
        word = first_bytes(word_at(text, k.astype() * 8 + start), minimum(length - k.astype() * 8, 8))
        digest.value = _mixed(digest.value ^ word)
    return digest.value


def _mixed(word: Value) -> Value:
    product = word * 0x9E3779B97F4A7C15
    return (product ^ (product >> 32)) * 0xD6E8FEB86659FD93


def word_at(text: Tensor, start: Value) -> Value:
    return native("{out} = bitcast <8 x i8> {0} to i64", text[Index.of(start).spread(8)], dtype=U64)


def first_bytes(word: Value, count: Value) -> Value:
    """Moved to the word's end, with zeros before them. A single shift by 64 would be undefined."""
    half = (32 - 4 * count).astype(U64)
    return word << half << half


def _low_zeros(bits: Value) -> Value:
    return native("{out} = call i64 @llvm.cttz(i64 {0}, i1 0)", bits)


def counter(first: int) -> Var:
    return Var(constant(first, I64))


def is_in(char: Value, choices: str) -> Value:
    first = char.equals(ord(choices[0]))
    return first | is_in(char, choices[1:]) if choices[1:] else first


def _is_blank(char: Value) -> Value:
    return is_in(char, " \t")


def _skip(text: Tensor, at: Var, end: Value, skipped: _Test) -> None:
    with repeat(lambda: (at.value < end) & skipped(text[at.value])):
        at.value += 1


def _back(text: Tensor, start: Value, stop: Value, skipped: _Test) -> Value:
    """The last position from `start` down that is not skipped, or else `stop`."""
    at = Var(start)
    with repeat(lambda: (at.value > stop) & skipped(text[at.value])):
        at.value -= 1
    return at.value
