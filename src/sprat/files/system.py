"""POSIX's rules for files that are open, and the nearest that Windows comes to them.

On POSIX a file may be renamed, replaced or removed while it is open or mapped, and its readers keep
what they had. Windows renames a file only if all who opened it agreed, and never replaces an open one.
"""

import errno
import os
import shutil
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

    copy_permissions = shutil.copymode

    def open_shared(path: Path) -> BinaryIO:
        """For reading, in a way that keeps nobody from replacing or removing the file."""
        return path.open("rb")

    def create_held(path: Path) -> BinaryIO:
        """A new file, which `remove_unless_held` leaves alone while it is open."""
        file = path.open("x+b")
        try:
            _lock(file)
        except (BlockingIOError, FileNotFoundError):  # another writer took it for abandoned
            file.close()
            raise FileExistsError(path) from None
        except OSError:  # this file system has no locks, so no other writer will
            pass
        return file

    def remove_unless_held(path: Path) -> None:
        with path.open("r+b") as file:
            _lock(file)
            path.unlink()

    def remove(path: Path) -> None:
        """The name is free at once, even if the file is mapped."""
        path.unlink()

    def rename(new: Path, path: Path) -> None:
        new.replace(path)

    def stamp(path: str) -> tuple[int, int, int]:
        """Size, date and change time. The last also moves if a tool writes and then puts the date back."""
        status = os.stat(path)  # noqa: PTH116
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), os.lstat(file.name)):
            raise FileNotFoundError(file.name)

else:
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _create_file, _read_facts = _kernel.CreateFileW, _kernel.GetFileInformationByHandleEx
    _create_file.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _create_file.restype = ctypes.c_ssize_t
    _read_facts.argtypes = HANDLE, ctypes.c_int, LPVOID, DWORD

    _READ, _WRITE, _DELETE, _ATTRIBUTES = 0x8000_0000, 0x4000_0000, 0x1_0000, 0x80
    _SHARE_NOTHING, _SHARE_ALL = 0, 7
    _CREATE_NEW, _OPEN_EXISTING = 1, 3
    _DELETE_ON_CLOSE = 0x0400_0000
    _BASIC_FACTS, _CHANGE_TIME = 0, 3  # FILE_BASIC_INFO, and the place in it
    _PATIENCE_SECONDS = 1  # virus scanners and most readers are soon done

    def copy_permissions(source: Path, target: Path) -> None:
        """A file has those of its folder."""

    def open_shared(path: Path) -> BinaryIO:
        return open(path, "rb", opener=lambda *_: _descriptor(path, _READ, _SHARE_ALL, _OPEN_EXISTING))

    def create_held(path: Path) -> BinaryIO:
        return open(path, "x+b", opener=lambda *_: _descriptor(path, _READ | _WRITE, _SHARE_ALL, _CREATE_NEW))

    def remove_unless_held(path: Path) -> None:
        _delete_on_close(path, _SHARE_NOTHING)

    def remove(path: Path) -> None:
        _delete_on_close(path.rename(_aside(path)), _SHARE_ALL)

    def rename(new: Path, path: Path) -> None:
        """A file that stays open is moved aside, so for an instant its name is missing."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                new.replace(path)
                return
            time.sleep(0.01)
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "This file is read-only. Choose another name than", str(path))
        try:
            with ExitStack() as undo:
                old = path.rename(_aside(path))
                undo.callback(old.rename, path)
                new.replace(path)
                undo.pop_all()
        except PermissionError:
            remedy = "A program has this file open. Nothing was lost. Close it, or choose another name than"
            raise PermissionError(errno.EACCES, remedy, str(path)) from None
        with suppress(OSError):
            _delete_on_close(old, _SHARE_ALL)

    def stamp(path: str) -> tuple[int, int, int]:
        """Python gives the time of creation for the change time here."""
        descriptor, facts = _descriptor(path, _ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING), (ctypes.c_int64 * 5)()
        try:
            _read_facts(msvcrt.get_osfhandle(descriptor), _BASIC_FACTS, facts, ctypes.sizeof(facts))
            status = os.fstat(descriptor)
            return status.st_size, status.st_mtime_ns, facts[_CHANGE_TIME]
        finally:
            os.close(descriptor)

    def _aside(path: Path) -> Path:
        """A deleted file keeps its name until its last reader is done."""
        return path.with_name(f".{os.urandom(8).hex()}.old")

    def _delete_on_close(path: Path, sharing: int) -> None:
        os.close(_descriptor(path, _DELETE, sharing, _OPEN_EXISTING, _DELETE_ON_CLOSE))

    def _descriptor(path: Path | str, access: int, sharing: int, creation: int, flags: int = 0) -> int:
        handle = _create_file(str(path), access, sharing, None, creation, flags, None)
        if handle == -1:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code).rstrip("."), str(path), code)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
