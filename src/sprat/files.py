"""Writing files so that a failure never damages what was there, and naming the file when one fails."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

if sys.platform != "win32":
    import fcntl

PathLike: TypeAlias = str | os.PathLike[str]

_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk.

    Without `durable` a power cut may leave it damaged, which suits a cache that checks its content.
    """
    path = Path(os.path.realpath(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path.name}: the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    with naming_a_full_disk(path), _partial(path) as file:
        partial = Path(file.name)
        try:
            with suppress(OSError):
                partial.chmod(path.stat().st_mode)
            yield file
            file.flush()
            if durable:
                settle(file)
            if sys.platform == "win32":  # elsewhere, its lock must last until it has its new name
                file.close()
            partial.replace(path)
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

    Its writer holds a lock on it, so one without a lock was left by a killed writer. Names are
    numbered, so that the next writer finds such a file without listing the folder.
    """
    number = 0
    while True:
        partial, number = path.with_name(f".{path.name[:50]}.{number}.partial"), number + 1
        with suppress(OSError):
            _remove_if_abandoned(partial)
        try:
            file = partial.open("x+b")
        except FileExistsError:
            continue
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}, so Sprat cannot write", str(path)) from None
        try:
            _lock(file)
        except (BlockingIOError, FileNotFoundError):  # another writer took it for abandoned
            file.close()
            continue
        except OSError:  # this file system has no locks, so no other writer will
            pass
        return file


def _remove_if_abandoned(partial: Path) -> None:
    with ExitStack() as stack:
        if sys.platform != "win32":  # where a file that is open cannot be deleted anyway
            _lock(stack.enter_context(partial.open("r+b")))
        partial.unlink()


def _lock(file: BinaryIO) -> None:
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), os.lstat(file.name)):
            raise FileNotFoundError(file.name)
