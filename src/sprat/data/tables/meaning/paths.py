"""Which files a path stands for, and what their names and folders say."""

import os
from pathlib import Path
from typing import Any, NamedTuple

COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", *WORKBOOKS, *PARQUET)
PLAIN_TEXT = (".txt", ".dat", ".data", ".log")
PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
PART_NAMES = ("train", "val", "test")
_LITTER = ("__MACOSX", "__pycache__")


class Source(NamedTuple):
    name: str
    """For messages."""
    content: Any
    """A path or a data frame."""
    folders: tuple[str, ...] = ()
    """Between the folder that was given, or its train/ or test/, and the file."""
    part: int = 0
    """An index into PART_NAMES."""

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


def find_sources(given: Any) -> list[Source]:
    """The tables in a file, a folder, a list of files or a data frame."""
    if isinstance(given, Source):
        return [given]
    if hasattr(given, "columns"):
        return [Source("the data frame", given)]
    if isinstance(given, list | tuple) and given:
        return [source for item in given for source in find_sources(item)]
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
        return [Source(str(path), path)]
    files = _tables_under(path)
    if not files:
        raise FileNotFoundError(f"{path} holds no CSV, TSV, Parquet or xlsx files.")
    sources = [Source(str(file), file, file.parts[len(path.parts) : -1]) for file in files]
    _refuse_strays(sources)
    if all(source.folders and source.folders[0].lower() in PARTS for source in sources):
        sources = [s._replace(folders=s.folders[1:], part=PARTS[s.folders[0].lower()]) for s in sources]
    elif len(sources) > 1 and all(not s.folders and class_from_path(s).lower() in PARTS for s in sources):
        sources = [s._replace(part=PARTS[class_from_path(s).lower()]) for s in sources]  # train.csv, test.csv
    return sorted(sources, key=lambda source: source.part)  # the first file decides about the columns


def _refuse_strays(sources: list[Source]) -> None:
    """With anything beside them, train and test would be read as classes, or mixed."""
    parts = [PARTS.get(class_from_path(source).lower()) for source in sources]
    if None in parts and len(set(parts)) > 2:
        raise ValueError(
            f"{sources[parts.index(None)].name} lies beside the parts for training and testing. "
            "Move it into one, or away."
        )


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


def class_from_path(source: Source) -> str:
    return source.folders[0] if source.folders else first_name(source)


def first_name(source: Source) -> str:
    """The file's name up to its first full stop, as in LABEL.ID.csv."""
    return str(source.content.name.split(".")[0])
