"""Which tables a path stands for."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from sprat.data.tables.reading import formats
from sprat.data.tables.reading.text import OPENERS, UNPACKING_ERRORS
from sprat.data.walking import walk
from sprat.files import as_path

COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", *WORKBOOKS, *PARQUET)
DOCUMENTS = (".json", ".arff")
JSON_LINES = (".jsonl", ".ndjson")
PLAIN_TEXT = (".txt", ".dat", ".data", ".log")
_START_BYTES = 1 << 14
_NO_DATA = re.compile(r"~\$|readme|notes\.|licen[sc]es?(\.|$|.*\.txt$)", re.I)


class Source(NamedTuple):
    name: str
    """For messages."""
    content: Any
    """A path or a data frame."""
    folders: tuple[str, ...] = ()
    """Between the folder that was given and the file."""
    part: int = 0
    """Whether it is for training (0), validation (1) or testing (2)."""
    relative: str = ""
    """The path under the folder that was given, or else the file's name."""

    has_rows: bool = False
    """Parquet files, frames and documents have rows from 0 in place of lines from 1."""
    origins: Any = None
    """Of a frame that was read from one file, where its rows stood there."""

    def place(self, line: int) -> str:
        return f"{self.name}, {'row' if self.has_rows else 'line'} {line}"


def suffix(path: Path) -> str:
    """The kind of file, under any compression."""
    ending = path.suffix.lower()
    return Path(path.stem).suffix.lower() if ending in COMPRESSED else ending


def list_sources(given: Any) -> list[Source]:
    """The tables in a file, a folder, a data frame or a list of those."""
    if isinstance(given, Source):
        return [given]
    if hasattr(given, "columns"):
        return [Source("the data frame", given, has_rows=True)]
    if isinstance(given, list | tuple) and given:
        return [source for item in given for source in list_sources(item)]
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"Expected a file, a folder or a data frame, not {type(given).__name__}.")
    path = as_path(given)
    if not path.exists():
        raise FileNotFoundError(
            f"{given} does not exist. Give a file or a folder on this computer, not a URL or a pattern."
        )
    if not path.is_dir():
        if not path.is_file():
            raise ValueError(f"{given} is not a regular file. Save its contents to one first.")
        if suffix(path) in formats.ENDINGS:
            raise formats.refusal(path, formats.ENDINGS[suffix(path)])
        return [_source(path, (path.name,))]
    return [_source(file, file.parts[len(path.parts) :]) for file in _tables_among(_files_under(path), path)]


def _source(file: Path, parts: tuple[str, ...]) -> Source:
    has_rows = suffix(file) in PARQUET or (suffix(file) in DOCUMENTS + JSON_LINES and _is_document(file))
    return Source(str(file), file, parts[:-1], 0, "/".join(parts), has_rows)


def _start_of(file: Path) -> bytes:
    """Nothing for a damaged archive, which reading it will report."""
    try:
        with OPENERS.get(file.suffix.lower(), open)(file, "rb") as stream:
            return bytes(stream.read(_START_BYTES))
    except UNPACKING_ERRORS:
        return b""


def _is_document(file: Path) -> bool:
    """Whether it is not JSON lines, under whichever ending. In a document, commas part the objects."""
    start = _start_of(file)
    if suffix(file) in JSON_LINES:
        return re.match(rb"\s*\[\s*{", start) is not None
    return suffix(file) == ".arff" or not re.search(rb"}\s*\n\s*{", start)


def _tables_among(files: list[Path], folder: Path) -> list[Path]:
    """JSON beside other tables, or beside Edge Impulse's files, only describes them."""
    kinds = [(file, suffix(file)) for file in files]
    texts = {file for file, kind in kinds if kind in PLAIN_TEXT and not formats.is_manual(_start_of(file))}
    tables = [file for file, kind in kinds if kind in TABLES or file in texts]
    if not tables:
        documents = [file for file, kind in kinds if kind in DOCUMENTS + JSON_LINES]
        sure = [file for file in documents if suffix(file) != ".json" or b'"payload"' in _start_of(file)]
        tables = sure or documents
    others = [
        file for file, kind in kinds if kind in formats.ENDINGS and not (tables and kind in formats.ASIDES)
    ]
    if len(others) > 2 * len(tables):  # so that the tables are only lists of them
        raise formats.refusal(others[0], formats.ENDINGS[suffix(others[0])])
    if not tables:
        raise FileNotFoundError(
            f"{folder} holds no tables: CSV or other text, Parquet, xlsx, JSON or ARFF files."
        )
    return tables


def _files_under(root: Path) -> list[Path]:
    return [
        Path(file) for file in walk(str(root), ("",), set()) if not _NO_DATA.match(file.rpartition(os.sep)[2])
    ]
