"""The text of a file, whatever it is packed in."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sprat.data.tables.cells import listing
from sprat.data.tables.options import ReadOptions
from sprat.data.tables.paths import WORKBOOKS, suffix

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open, ".zst": zstd.open}


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[IO[str]]:
    """Every kind of line end reads as a line feed."""
    packing = path.suffix.lower()
    if packing in WORKBOOKS:
        yield _workbook(path, options.sheet)
        return
    if suffix(path) in (".tar", ".tgz", ".zip"):
        raise ValueError(f"{path} is an archive. Unpack it and give the folder.")
    try:
        with OPENERS.get(packing, open)(path, "rt", encoding=options.encoding or "utf-8") as stream:
            yield stream
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding or 'UTF-8'} text. If it is a table, give its encoding=, such "
            "as 'cp1252' or 'utf-16'."
        ) from None
    except (EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError, OSError) as error:
        if getattr(error, "errno", None):  # from the system, not from unpacking
            raise
        raise ValueError(f"{path} is damaged, cut short or not a {packing} file: {error}") from None


def _workbook(path: Path, name: str | None) -> IO[str]:
    """One sheet as CSV with a line for each of its rows, so that titles and totals are found alike."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise ValueError(f"Reading {path.name} needs the xlsx extra: pip install 'sprat[xlsx]'") from None
    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                raise ValueError(f"{path} has no sheet {name!r}, only {listing(book.sheet_names)}.")
            sheets = [
                book.get_sheet_by_name(each, load_merged_cells=False)
                for each in book.sheet_names
                if name in (None, each)
            ]
    except CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    # A sheet without numbers beside one with them holds notes.
    sheets = [sheet for sheet in sheets if _has_numbers(sheet.to_python(nrows=50))] or sheets
    if len(sheets) > 1:
        raise ValueError(f"{path} has the sheets {listing(s.name for s in sheets)}. Choose one with sheet=.")
    text = io.StringIO()
    for sheet in sheets:
        above = sheet.start[0] if sheet.start else 0
        text.write("\n" * above)
        csv.writer(text, lineterminator="\n").writerows(
            [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row]
            for row in sheet.to_python()
        )
    text.seek(0)
    return text


def _has_numbers(rows: list[list[Any]]) -> bool:
    return sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > 1
