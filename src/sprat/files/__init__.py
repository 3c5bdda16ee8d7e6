"""Writing files so that a failure never damages what was there, and naming the file when one fails."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from sprat.files import system

PathLike: TypeAlias = str | os.PathLike[str]

_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def as_path(path: PathLike) -> Path:
    """With ~ as the home folder. `Path.expanduser` would fail on a name such as ~old.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk.

    Without `durable` a power cut may leave it damaged, which suits a cache that checks its content.
    """
    path = Path(os.path.realpath(as_path(path)))
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path.name}: the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    with naming_a_full_disk(path), _partial(path) as file:
        partial = Path(file.name)
        try:
            with suppress(OSError):
                system.copy_permissions(path, partial)
            yield file
            file.flush()
            if durable:
                settle(file)
            system.rename(partial, path)
        except BaseException:
            for undo in partial.unlink, file.close:  # closing tries to write what is left in the buffer
                with suppress(OSError):
                    undo()
            raise


def settle(*files: BinaryIO) -> None:
    """Files that belong together are settled before any is renamed, so that a full disk shows in time."""
    for file in files:
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def naming_a_full_disk(path: PathLike) -> Iterator[None]:
    """The system's error on a write names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL or error.filename is not None:
            raise
        remedy = f"{error.strerror}. Nothing was lost. Make room, or choose another place for"
        raise OSError(error.errno, remedy, os.fspath(path)) from None


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """For readers that load a whole file. Within their limits, it can still be too much for this machine."""
    try:
        yield
    except MemoryError:
        raise OSError(errno.ENOMEM, "There is not enough memory to read", os.fspath(path)) from None


def _partial(path: Path) -> BinaryIO:
    """A new hidden file beside `path`.

    A file that no writer holds was left by a killed one. Names are numbered, so that the next
    writer finds such a file without listing the folder.
    """
    number = 0
    while True:
        partial, number = path.with_name(f".{path.name[:50]}.{number}.partial"), number + 1
        with suppress(OSError):
            system.remove_unless_held(partial)
        try:
            return system.create_held(partial)
        except FileExistsError:
            continue
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}, so Sprat cannot write", str(path)) from None
