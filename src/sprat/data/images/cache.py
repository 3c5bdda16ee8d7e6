"""Decoded images on disk. A cache that is missing, full, read-only or damaged only costs time.

One file serves a folder at one size: the count and a checksum as 64-bit words, a
fingerprint of each image's file, zeros up to a page's end, the pixels, and zeros up to a word's end.
"""

import contextlib
import hashlib
import math
import os
import shutil
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Shape, round_up
from sprat.compiler.cache import cache_folder
from sprat.compiler.cpus import usable_cpus
from sprat.data.images.files import HAS_SIMPLEJPEG
from sprat.data.loading.prefetch import prefetched
from sprat.files import replacing, system

VERSION = 2  # raise it when the layout or the decoded values change
_FINGERPRINT_BYTES = 16
_PAGE = 4096
_WORD = 8
_IMAGES_A_JOB = _WORD  # so that only the last job needs padding


def cached_images(
    identity: str, paths: list[str], shape: Shape, decode: Callable[[int], Array], most_bytes: int
) -> Array | None:
    """All images as a memory map, or None if they cannot be kept. Only new and changed files are decoded."""
    start = _header_bytes(len(paths))
    size = _file_bytes(len(paths), shape)
    if size > most_bytes:
        return None
    name = hashlib.sha256(repr((VERSION, HAS_SIMPLEJPEG, identity, shape)).encode()).hexdigest()[:32]
    file, wanted = cache_folder() / "images" / name, list(map(_fingerprint, paths))
    known, old = _open(file, shape)
    if known == wanted:
        with contextlib.suppress(OSError):
            os.utime(file)
        return old
    rows = {fingerprint: row for row, fingerprint in enumerate(known)}

    def load(first: int) -> tuple[bytes, int]:
        indices = range(first, min(first + _IMAGES_A_JOB, len(paths)))
        images = [old[rows[wanted[i]]] if wanted[i] in rows else decode(i) for i in indices]
        content = b"".join(map(np.ascontiguousarray, images))  # type: ignore[arg-type]
        content += bytes(-len(content) % _WORD)
        return content, _word_sum(np.frombuffer(content, np.uint8))

    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(file, most_bytes - size)
        if shutil.disk_usage(file.parent).free < size:  # filling the disk first would harm other programs
            return None
        with replacing(file, durable=False) as new:
            checksum = new.seek(start) + zlib.crc32(b"".join(wanted))
            for content, words in prefetched(
                load, range(0, len(paths), _IMAGES_A_JOB), usable_cpus(), helping=True
            ):
                new.write(content)
                checksum += words
            old = np.empty(0)  # Windows is slow to replace a file that is mapped
            new.seek(0)
            new.write(struct.pack("2Q", len(paths), checksum % 2**64) + b"".join(wanted))
            new.flush()
            return np.asarray(np.memmap(new, np.uint8, "r", start, (len(paths), *shape)))
    except OSError:
        return None


def _fingerprint(path: str) -> bytes:
    facts = path, *system.stamp(path)
    return hashlib.blake2b(repr(facts).encode(), digest_size=_FINGERPRINT_BYTES).digest()


def _header_bytes(count: int) -> int:
    return round_up(2 * _WORD + count * _FINGERPRINT_BYTES, _PAGE)


def _file_bytes(count: int, shape: Shape) -> int:
    return _header_bytes(count) + round_up(count * math.prod(shape), _WORD)


def _word_sum(content: Array) -> int:
    """It runs at the speed of memory, and notices the blocks that a power cut leaves unwritten."""
    return int(content.view(np.uint64).sum())


def _open(file: Path, shape: Shape) -> tuple[list[bytes], Array]:
    """The fingerprints and the images of an intact file."""
    with contextlib.suppress(OSError, ValueError, struct.error), system.open_shared(file) as stream:
        content = np.asarray(np.memmap(stream, mode="r"))
        count, checksum = struct.unpack_from("2Q", content.data)
        start = _header_bytes(count)
        fingerprints = content[2 * _WORD :][: count * _FINGERPRINT_BYTES].view(f"V{_FINGERPRINT_BYTES}")
        found = start + zlib.crc32(fingerprints.tobytes()) + _word_sum(content[start:])
        if (found % 2**64, len(content)) == (checksum, _file_bytes(count, shape)):
            return fingerprints.tolist(), content[start:][: count * math.prod(shape)].reshape(count, *shape)
    return [], np.empty(0)


def _make_room(file: Path, most_bytes: int) -> None:
    """Keep the other files that were used last, up to `most_bytes` in all."""
    others = [(path.stat(), path) for path in file.parent.iterdir() if path != file]
    for status, path in sorted(others, key=lambda other: -other[0].st_mtime_ns):
        most_bytes -= status.st_size
        if most_bytes < 0:
            with contextlib.suppress(OSError):  # another process was faster
                system.remove(path)
