"""DuckDB, set up to read local files only. Queries name columns by position, never by a user's text."""

import glob
import threading
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"


class Engine:
    """One database in memory. It starts on first use, so that unpacking a file can go on meanwhile."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """For files that last as long as one reading."""
        self._database: Connection | None = None
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        """A connection for one thread."""
        with self._lock:
            if self._database is None:
                import duckdb

                self._database = duckdb.connect(
                    config={
                        "autoinstall_known_extensions": False,
                        "autoload_known_extensions": False,
                        "python_enable_replacements": False,
                        "enable_external_file_cache": False,
                        "temp_directory": str(self.folder),
                        "threads": 1,  # pieces of a file are read side by side instead
                    }
                )
            return self._database.cursor()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def local_file(connection: Connection, path: Path) -> str:
    """SQL for this one file. An absolute path is no URL, and its wildcards are escaped."""
    path = path.resolve(strict=True)
    pattern = literal(glob.escape(str(path)))
    if [Path(file) for (file,) in connection.sql(f"FROM glob({pattern})").fetchall()] != [path]:
        raise ValueError(f"The path {path} cannot be told from a pattern for other files. Rename it.")
    return pattern
