"""Downloading one file. It is imported only when a file is missing, as requests and Rich are slow to load."""

import hashlib
import re
import time
from pathlib import Path
from typing import BinaryIO

import requests
import urllib3
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from sprat.files import replacing

TIMEOUTS = 10, 60  # seconds to connect, and between two chunks
ROUNDS = 2
PAUSES = 0, 1, 2, 4, 8  # seconds before each try to carry on, while none brings anything new
MOST_BYTES = 1 << 30  # six times the largest file in the catalog

_NETWORK = requests.RequestException, urllib3.exceptions.HTTPError


def transfer(addresses: tuple[str, ...], sha256: str, path: Path) -> None:
    """Try each address in turn. A file takes its name only once its checksum is right.

    A ConnectionError says that no address served it. Any other OSError is the disk's.
    """
    failures = {}
    for address in addresses * ROUNDS:
        url = f"{address.rstrip('/')}/{path.name}"
        try:
            with replacing(path) as file:
                _Download(url, file).complete(sha256)
            return
        except (*_NETWORK, ValueError) as error:
            failures[url] = _root_cause(error)
    raise ConnectionError("\n".join(f"{url}: {reason}" for url, reason in failures.items()))


class _Download:
    """One file from one address, over as many connections as it takes."""

    def __init__(self, url: str, file: BinaryIO) -> None:
        self.url, self.file, self.name = url, file, url.rpartition("/")[2]
        self.digest, self.console = hashlib.sha256(), Console(stderr=True)
        self.total: int | None = None
        self.can_resume = True

    def complete(self, sha256: str) -> None:
        """A file that changes on the way fails its checksum, and the next round starts it afresh."""
        furthest = 0
        pauses: list[int] = []
        while True:
            failure: Exception | None = None
            try:
                self._carry_on()
            except _NETWORK as error:
                failure = error
            size = self.file.tell()
            if self.digest.hexdigest() == sha256:
                return
            if size > furthest:
                furthest, pauses = size, list(PAUSES)
            if not pauses or size == self.total or not self.can_resume:
                raise failure or ValueError(f"its {size:,} bytes do not have the file's SHA-256 hash")
            time.sleep(pauses.pop(0))

    def _carry_on(self) -> None:
        headers = {"Accept-Encoding": "identity"}
        if start := self.file.tell():
            headers["Range"] = f"bytes={start}-"
        with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUTS) as response:
            if response.status_code == requests.codes.range_not_satisfiable:  # it has sent all that it has
                self.total = start
                return
            response.raise_for_status()
            if not start:
                words = f"Downloading {self.name} into {Path(self.file.name).parent}"
                self.console.print(words, markup=False, soft_wrap=True)
            if response.status_code == requests.codes.partial_content:
                self.total = _total(response.headers.get("Content-Range", ""), start)
            else:  # a server that ignores Range starts again
                self.total, self.can_resume = response.raw.length_remaining, not start
                self.file.seek(0)
                self.file.truncate()
                self.digest = hashlib.sha256()
            self._append(response)

    def _append(self, response: requests.Response) -> None:
        columns, console = (*Progress.get_default_columns(), DownloadColumn()), self.console
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task(self.name, total=self.total, completed=self.file.tell())
            # Some servers call a .gz file "gzip-encoded", and it must not be unpacked for that.
            for chunk in response.raw.stream(1 << 16, decode_content=False):
                if self.file.tell() + len(chunk) > MOST_BYTES:
                    raise ValueError(f"it sends more than {MOST_BYTES:,} bytes")
                self.file.write(chunk)
                self.digest.update(chunk)
                progress.advance(task, len(chunk))


def _total(content_range: str, start: int) -> int | None:
    """The whole file's length, if the header of a part of it says."""
    if not (match := re.fullmatch(rf"bytes {start}-\d+/(?:(\d+)|\*)", content_range)):
        raise ValueError(f"it was asked for the bytes from {start}, and sends {content_range!r:.80}")
    return int(match[1]) if match[1] else None


def _root_cause(error: BaseException) -> BaseException:
    """requests wraps a refused connection in three layers of its own."""
    while isinstance(error, OSError | urllib3.exceptions.HTTPError):
        if (inner := error.__cause__ or error.__context__) is None:
            break
        error = inner
    return error
