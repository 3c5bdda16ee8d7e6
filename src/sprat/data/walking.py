"""Finding the files of one kind in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from sprat.files import PathLike

_LITTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def paths_under(path: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Those anywhere in a folder, in order, or the one that the path names."""
    if path.is_dir():
        return walk(str(path), suffixes, set())
    return iter([str(path)] if path.name.lower().endswith(suffixes) else [])


def walk(folder: str, suffixes: tuple[str, ...], ancestors: set[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real not in ancestors:  # a link may lead back up
        for entry in entries(folder):
            if entry.is_dir():
                yield from walk(entry.path, suffixes, ancestors | {real})
            elif entry.name.lower().endswith(suffixes):
                yield entry.path


def entries(folder: PathLike) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        wanted = [entry for entry in found if not entry.name.startswith(".") and entry.name not in _LITTER]
    return sorted(wanted, key=lambda entry: entry.name)
