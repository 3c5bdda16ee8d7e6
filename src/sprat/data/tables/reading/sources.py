"""Which tables a path stands for."""

import os
from pathlib import Path
from typing import Any, NamedTuple

COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", *WORKBOOKS, *PARQUET)
PLAIN_TEXT = (".txt", ".dat", ".data", ".log")
_LITTER = ("__MACOSX", "__pycache__")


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

    @property
    def is_typed(self) -> bool:
        """Parquet files and frames have typed columns, and rows from 0 in place of lines from 1."""
        return not isinstance(self.content, Path) or suffix(self.content) in PARQUET

    def place(self, line: int) -> str:
        return f"{self.name}, {'row' if self.is_typed else 'line'} {line}"


def suffix(path: Path) -> str:
    """The kind of file, under any compression."""
    ending = path.suffix.lower()
    return Path(path.stem).suffix.lower() if ending in COMPRESSED else ending


def list_sources(given: Any) -> list[Source]:
    """The tables in a file, a folder, a data frame or a list of those."""
    if isinstance(given, Source):
        return [given]
    if hasattr(given, "columns"):
        return [Source("the data frame", given)]
    if isinstance(given, list | tuple) and given:
        return [source for item in given for source in list_sources(item)]
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"Expected a file, a folder or a data frame, not {type(given).__name__}.")
    path = Path(given).expanduser()
    if not path.exists():
        raise FileNotFoundError(
            f"{given} does not exist. Give a file or a folder on this computer, not a URL or a pattern."
        )
    if not path.is_dir():
        if not path.is_file():
            raise ValueError(f"{given} is not a regular file. Save its contents to one first.")
        return [Source(str(path), path, relative=path.name)]
    files = _tables_under(path)
    if not files:
        raise FileNotFoundError(f"{path} holds no CSV, TSV, Parquet or xlsx files.")
    inner = [file.parts[len(path.parts) :] for file in files]
    return [
        Source(str(file), file, parts[:-1], relative="/".join(parts))
        for file, parts in zip(files, inner, strict=True)
    ]


def _tables_under(root: Path) -> list[Path]:
    files, visited = [], set()
    for folder, folders, names in os.walk(root, followlinks=True, onerror=_fail):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _LITTER)
        files += [
            Path(folder, name)
            for name in sorted(names)
            if not name.lower().startswith((".", "~$", "readme", "license", "licence", "notes."))
        ]
    return [file for file in files if suffix(file) in TABLES + PLAIN_TEXT]


def _fail(error: OSError) -> None:
    raise error
