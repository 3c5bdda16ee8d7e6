"""Fetching one file. It is imported only when a file is missing, as pooch and Rich are slow to load."""

from pathlib import Path

import pooch
from rich.console import Console
from rich.progress import DownloadColumn, Progress

TIMEOUTS = 10, 60  # seconds to connect, and between two chunks
ROUNDS = 2


def fetch(addresses: tuple[str, ...], sha256: str, path: Path) -> None:
    """Try each address in turn. A file takes its name only once its checksum is right."""
    failures = {}
    for address in addresses * ROUNDS:
        url = f"{address.rstrip('/')}/{path.name}"
        console = Console(stderr=True)
        columns = *Progress.get_default_columns(), DownloadColumn()
        try:
            with Progress(
                *columns, console=console, transient=True, disable=not console.is_terminal
            ) as progress:
                downloader = pooch.HTTPDownloader(_Bar(progress, path.name), 1 << 16, timeout=TIMEOUTS)
                pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader)
            return
        except (OSError, ValueError) as error:
            failures[url] = _root_cause(error)
    raise ConnectionError("\n".join(f"{url}: {reason}" for url, reason in failures.items()))


def _root_cause(error: BaseException) -> BaseException:
    """requests wraps a refused connection in three layers of its own."""
    while isinstance(error, OSError) or type(error).__module__.startswith("urllib3"):
        if (inner := error.__cause__ or error.__context__) is None:
            break
        error = inner
    return error


class _Bar:
    """A Rich task behind the part of tqdm's interface that pooch uses."""

    total = 0

    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._task = progress, progress.add_task(name, total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop_task(self._task)
