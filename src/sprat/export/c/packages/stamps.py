"""Keeping track of a package's own files, which users are meant to edit."""

import re
import zlib
from pathlib import Path

_STAMP = re.compile(rb"\n(?:#|//) Written by Sprat for (\w+), ([0-9a-f]{8})\. .*\n")


def stamped(path: str, text: str, name: str) -> str:
    """With a last line by which a later export sees whether the file has been edited."""
    mark = "//" if path.endswith((".c", ".ino")) else "#"
    stamp = (
        f"Written by Sprat for {name}, {zlib.crc32(text.encode()):08x}. If you edit this file, it is kept."
    )
    return f"{text}\n{mark} {stamp}\n"


def place_for(path: Path, text: str) -> tuple[Path, bool]:
    """Where the text belongs, which is beside a file that the user has edited, and whether to write it."""
    new = text.encode()
    while path.exists() and not _is_unedited(old := path.read_bytes().replace(b"\r\n", b"\n"), new):
        if _stamp(old) == _stamp(new):  # their edits started from this very text
            return path, False
        path = path.with_name(path.name + ".new")
    return path, True


def _stamp(content: bytes) -> tuple[bytes, bytes]:
    """The model's name and the checksum."""
    return [(b"", b""), *_STAMP.findall(content)][-1]


def _is_unedited(old: bytes, new: bytes) -> bool:
    return _stamp(old) == (_stamp(new)[0], b"%08x" % zlib.crc32(_STAMP.sub(b"", old)))
