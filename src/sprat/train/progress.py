"""Showing how a fit goes, on stderr: a bar in a terminal, a line now and then in a log."""

import sys
import threading
import time
from abc import ABC, abstractmethod
from typing import Any

from sprat.train.history import History

_QUIET_SECONDS = 0.2  # a shorter fit takes less time than drawing a bar
_LOG_SECONDS = 2.0


class _Display(ABC):
    def __init__(self, total: int, done: int = 0) -> None:
        self.total, self.done = total, done
        self.began = self.logged = time.monotonic()
        self.bar: Any = None

    @abstractmethod
    def _status(self) -> str: ...

    def advance(self, steps: int) -> None:
        self.done += steps
        if self.bar is None and time.monotonic() - self.began > _QUIET_SECONDS:
            self.bar = self._open_bar()
        if self.bar:
            self.bar.update(0, completed=self.done, description=self._status())

    def log(self) -> None:
        if self.bar is False and time.monotonic() - self.logged > _LOG_SECONDS and self.done < self.total:
            self.logged = time.monotonic()
            print(self._status(), file=sys.stderr)

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
        print(f"{self._status()}  {time.monotonic() - self.began:.1f} s", file=sys.stderr)

    def _open_bar(self) -> Any:
        if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            return False
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}"),
        )
        bar = progress.Progress(
            *columns,
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            refresh_per_second=5,
        )
        bar.add_task("", total=self.total)
        bar.start()
        return bar


class Progress(_Display):
    """Of one fit."""

    def __init__(self, history: History, epochs: int, batches: int) -> None:
        super().__init__(epochs * batches, len(history.loss) * batches)
        self.history, self.epochs = history, epochs

    def _status(self) -> str:
        figures = [f"{name} {values[-1]:.4f}" for name, values in self.history.curves.items() if values]
        return "  ".join([f"epoch {len(self.history.loss)}/{self.epochs}", *figures])


class Tally(_Display):
    """Of many fits, which end on any thread."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.diverged, self.lock = 0, threading.Lock()

    def add(self, history: History) -> None:
        with self.lock:
            self.diverged += history.error is not None
            self.advance(1)
            self.log()

    def _status(self) -> str:
        status = f"model {self.done:,}/{self.total:,}"
        return f"{status}  {self.diverged:,} diverged" if self.diverged else status
