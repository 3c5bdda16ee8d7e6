"""Decoded images on disk. A cache that is missing, full, read-only or cut off only costs time.

One file serves a folder at one size: the count as a little-endian int64, a fingerprint of each
image's file, zeros up to a page's end, and the pixels.
"""

import contextlib
import hashlib
import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Shape, round_up
from sprat.compiler.cache import cache_folder
from sprat.compiler.cpus import usable_cpus
from sprat.data.prefetch import prefetched
from sprat.files import replacing

VERSION = 1  # raise it when the layout or the decoded values change
_FINGERPRINT_BYTES = 16
_PAGE = 4096
_IMAGES_A_JOB = 8


def cached_images(
    identity: str, paths: list[str], shape: Shape, decode: Callable[[int], Array], most_bytes: int
) -> Array | None:
    """All images as a memory map, or None if they cannot be kept. Only new and changed files are decoded."""
    size = _header_bytes(len(paths)) + len(paths) * math.prod(shape)
    if size > most_bytes:
        return None
    name = hashlib.sha256(repr((VERSION, identity, shape)).encode()).hexdigest()[:32]
    file, wanted = cache_folder() / "images" / name, list(map(_fingerprint, paths))
    known, old = _open(file, shape)
    if known == wanted:
        with contextlib.suppress(OSError):
            os.utime(file)
        return old
    rows = {fingerprint: row for row, fingerprint in enumerate(known)}

    def load(first: int) -> bytes:
        indices = range(first, min(first + _IMAGES_A_JOB, len(paths)))
        return b"".join(
            [(old[rows[wanted[i]]] if wanted[i] in rows else decode(i)).tobytes() for i in indices]
        )

    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(file, most_bytes - size)
        with replacing(file) as new:
            header = len(paths).to_bytes(8, "little") + b"".join(wanted)
            new.write(header.ljust(_header_bytes(len(paths)), b"\0"))
            new.writelines(prefetched(load, range(0, len(paths), _IMAGES_A_JOB), usable_cpus(), ahead=4))
    except OSError:
        return None
    known, pixels = _open(file, shape)
    return pixels if known == wanted else None


def _fingerprint(path: str) -> bytes:
    """The change time also moves when a tool rewrites a file and puts its old date back."""
    status = os.stat(path)  # noqa: PTH116
    facts = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return hashlib.blake2b(repr(facts).encode(), digest_size=_FINGERPRINT_BYTES).digest()


def _header_bytes(count: int) -> int:
    return round_up(8 + count * _FINGERPRINT_BYTES, _PAGE)


def _open(file: Path, shape: Shape) -> tuple[list[bytes], Array]:
    try:
        content = np.asarray(np.memmap(file, mode="r"))
        count = int.from_bytes(content[:8].tobytes(), "little")
        pixels = content[_header_bytes(count) :].reshape(count, *shape)
    except (OSError, ValueError):
        return [], np.empty(0)
    return content[8 : 8 + count * _FINGERPRINT_BYTES].view(f"V{_FINGERPRINT_BYTES}").tolist(), pixels


def _make_room(file: Path, most_bytes: int) -> None:
    """Keep the other files that were used last, up to `most_bytes` in all."""
    others = [(path.stat(), path) for path in file.parent.iterdir() if path != file]
    for status, path in sorted(others, key=lambda other: -other[0].st_mtime_ns):
        most_bytes -= status.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
