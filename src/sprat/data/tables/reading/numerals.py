"""Cells of delimited text as numbers."""

import math

from sprat.compiler import (
    F64,
    I32,
    I64,
    U8,
    U64,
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
from sprat.data.tables.reading.delimited import QUOTE, counter, first_bytes, is_in, word_at

MOST_POWER = 308

_RUN, _LANES = 256, 8  # short numbers are read side by side, as each is a long chain of steps
_EACH_BYTE = 0x0101010101010101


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
    row, k = counter(0), counter(0)
    for run in loop((total + _RUN - 1) // _RUN):
        size = minimum(total - run.astype() * _RUN, _RUN)
        for i in loop(size):
            cell = rows[row.value].astype(I64) + columns[k.value].astype(I64)
            starts[i] = start = marks[cell].astype(I64) + 1
            ends[i] = end = marks[cell + 1].astype(I64)
            at = Var(start + text[start].equals(ord(" ")).astype(I64))
            signs[i] = _pass_sign(text, at).astype(U64)
            words[i], lengths[i] = word_at(text, at.value), end - at.value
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
    word = first_bytes(word ^ (ord("0") * _EACH_BYTE), minimum(maximum(length, 0), 8))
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
    mantissa, power = Var(constant(0, F64)), counter(0)
    digits = Var(_pass_digits(text, at, mantissa))
    with when(text[at.value].equals(mark) & (at.value < end)):
        at.value += 1
        power.value = -_pass_digits(text, at, mantissa)
        digits.value -= power.value
    with when(is_in(text[at.value], "eE")):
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

    def is_padding() -> Value:
        char = text[at.value]
        return is_in(char, " \t") | (char.equals(QUOTE) & has_quote.value.equals(False))

    with repeat(lambda: (at.value < end) & is_padding()):
        has_quote.value |= text[at.value].equals(QUOTE)
        at.value += 1
    return has_quote.value


def _pass_sign(text: Tensor, at: Var) -> Value:
    char = text[at.value]
    at.value += is_in(char, "+-").astype(I64)
    return char.equals(ord("-"))


def _pass_digits(text: Tensor, at: Var, total: Var) -> Value:
    """Appends them to `total`, and returns their number."""
    first = at.value
    with repeat(lambda: text[at.value] - ord("0") < 10):
        total.value = fma(total.value, 10, (text[at.value] - ord("0")).astype(F64))
        at.value += 1
    return at.value - first
