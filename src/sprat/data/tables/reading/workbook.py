"""Spreadsheets as text."""

import csv
import io
from pathlib import Path
from typing import Any

from sprat.data.tables.reading.cells import listing
from sprat.data.tables.reading.documents import on_one_line
from sprat.extras import require


def sheet_text(path: Path, name: str | None) -> str:
    """One sheet as CSV with a line for each of its rows, so that titles and totals are found alike."""
    calamine = require("python_calamine", "xlsx")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                raise ValueError(f"{path} has no sheet {name!r}, only {listing(book.sheet_names)}.")
            sheets = [
                book.get_sheet_by_name(each, load_merged_cells=False)
                for each in book.sheet_names
                if name in (None, each)
            ]
    except calamine.CalamineError as error:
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
        # One stray cell far down gives a sheet a million empty rows.
        rows = (on_one_line(row) if row.count("") < len(row) else [] for row in sheet.to_python())
        csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _has_numbers(rows: list[list[Any]]) -> bool:
    return sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > 1
