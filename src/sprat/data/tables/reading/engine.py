"""DuckDB, for Parquet files and written times. It is set up to read local files only."""

import functools
import glob
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    """A connection for one thread."""
    return _database().cursor()


@functools.cache
def _database() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            "threads": 1,  # pieces of a file are read side by side instead
        }
    )


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def local_file(path: Path) -> str:
    """SQL for this one file. An absolute path is no URL, and its wildcards are escaped."""
    path = path.resolve(strict=True)
    pattern = literal(glob.escape(str(path)))
    with connect() as connection:
        if [Path(file) for (file,) in connection.sql(f"FROM glob({pattern})").fetchall()] != [path]:
            raise ValueError(f"The path {path} cannot be told from a pattern for other files. Rename it.")
    return pattern
