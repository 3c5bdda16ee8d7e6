"""The text of a file, whatever it is packed in."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sprat.data.tables.reading.options import ReadOptions

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LONGEST_LINE = 1 << 21
UNPACKING_ERRORS = EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError, OSError
OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open, ".zst": zstd.open}


@contextmanager
def open_text(path: Path, options: ReadOptions, errors: str = "surrogateescape") -> Iterator[IO[str]]:
    """Every kind of line end reads as a line feed. Bytes that are no text stay, to damage only their line."""
    packing = path.suffix.lower()
    try:
        with OPENERS.get(packing, open)(
            path, "rt", encoding=options.encoding or "utf-8", errors=errors
        ) as stream:
            yield stream
    except UnicodeError:
        raise ValueError(f"{path}{not_text(options.encoding)}") from None
    except UNPACKING_ERRORS as error:
        if getattr(error, "errno", None):  # from the system, not from unpacking
            raise
        raise ValueError(f"{path} is damaged, cut short or not a {packing} file: {error}") from None


def not_text(encoding: str | None) -> str:
    """The end of a message, after a file's name or a line."""
    return f" is not {encoding or 'UTF-8'} text. Give its encoding=, such as 'cp1252' or 'utf-16'."


def is_text(text: str) -> bool:
    return re.search("[\udc80-\udcff]", text) is None


def read_lines(stream: IO[str], size: int, where: str, separators: str, least_lines: int = 0) -> str:
    """About `size` characters, or more for `least_lines`, up to a line end that is outside quotes."""
    parts = [stream.read(size)]
    if len(parts[0]) < size:
        return parts[0]

    def next_line() -> str:
        parts.append(line := stream.readline(LONGEST_LINE))
        if len(line) == LONGEST_LINE:
            raise ValueError(f"{where} has a line of over {LONGEST_LINE:,} characters, so it is not a table.")
        return line

    lacking = least_lines - parts[0].count("\n") if least_lines else 0
    for _ in range(max(lacking, 1)):
        if not next_line():
            break
    parts[:] = ["".join(parts)]
    is_open, extra = _ends_in_quotes(parts[0], separators, False), 0
    while is_open and extra < LONGEST_LINE and (line := next_line()):
        is_open, extra = _ends_in_quotes(line, separators, True), extra + len(line)
    return "".join(parts)


def _ends_in_quotes(lines: str, separators: str, is_open: bool) -> bool:
    """From the end: a quote at the start of a cell opens or closes, and after any other none is open."""
    if '"' not in lines:
        return is_open
    lines, end, turns = "\n" + lines.replace('""', ""), None, False
    while (end := lines.rfind('"', 0, end)) > 0:
        before = end - 1
        while lines[before] in " \t" and lines[before] not in separators:
            before -= 1
        if lines[before] not in separators + "\n":
            return turns
        turns = not turns
    return is_open != turns
