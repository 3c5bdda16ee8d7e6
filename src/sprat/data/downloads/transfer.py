"""Fetching one file. It is imported only when a file is missing, as requests and Rich are slow to load."""

import hashlib
from pathlib import Path
from typing import BinaryIO

import requests
import urllib3
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from sprat.files import replacing

TIMEOUTS = 10, 60  # seconds to connect, and between two chunks
ROUNDS = 2
MOST_BYTES = 1 << 30  # six times the largest file in the catalog


def fetch(addresses: tuple[str, ...], sha256: str, path: Path) -> None:
    """Try each address in turn. A file takes its name only once its checksum is right.

    A ConnectionError says that no address served it. Any other OSError is the disk's.
    """
    failures = {}
    for address in addresses * ROUNDS:
        url = f"{address.rstrip('/')}/{path.name}"
        try:
            with replacing(path) as file:
                if _copy(url, file) != sha256:
                    raise ValueError(f"its {file.tell():,} bytes do not have the file's SHA-256 hash")
            return
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            failures[url] = _root_cause(error)
    raise ConnectionError("\n".join(f"{url}: {reason}" for url, reason in failures.items()))


def _copy(url: str, file: BinaryIO) -> str:
    """Returns the SHA-256 of what came."""
    console, digest, name = Console(stderr=True), hashlib.sha256(), url.rpartition("/")[2]
    columns = *Progress.get_default_columns(), DownloadColumn()
    with (
        requests.get(url, headers={"Accept-Encoding": "identity"}, stream=True, timeout=TIMEOUTS) as response,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        response.raise_for_status()
        console.print(f"Downloading {name} into {Path(file.name).parent}", markup=False, soft_wrap=True)
        task = progress.add_task(name, total=response.raw.length_remaining)
        # Some servers call a .gz file "gzip-encoded", and it must not be unpacked for that.
        for chunk in response.raw.stream(1 << 16, decode_content=False):
            if file.tell() + len(chunk) > MOST_BYTES:
                raise ValueError(f"it sends more than {MOST_BYTES:,} bytes")
            file.write(chunk)
            digest.update(chunk)
            progress.advance(task, len(chunk))
    return digest.hexdigest()


def _root_cause(error: BaseException) -> BaseException:
    """requests wraps a refused connection in three layers of its own."""
    while isinstance(error, OSError | urllib3.exceptions.HTTPError):
        if (inner := error.__cause__ or error.__context__) is None:
            break
        error = inner
    return error
