"""Object code on disk. A cache that is missing, read-only or damaged only costs time."""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

from sprat.files import replacing

MOST_FILES = 20_000


def cache_folder() -> Path:
    """Where Sprat keeps everything that it can make again."""
    return Path(os.environ.get("SPRAT_CACHE") or platformdirs.user_cache_dir("sprat"))


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def read(key: str) -> bytes | None:
    try:
        stored = (cache_folder() / "kernels" / key).read_bytes()
    except OSError:
        return None
    return stored[32:] if stored[:32] == _checksum(key, stored[32:]) else None


def write(key: str, content: bytes) -> None:
    folder = cache_folder() / "kernels"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(folder / key, durable=False) as file:
            file.write(_checksum(key, content) + content)
        if key.startswith("00"):  # one write in 256 pays for the listing
            _drop_oldest(folder)


def _drop_oldest(folder: Path) -> None:
    for path in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-MOST_FILES]:
        path.unlink()
