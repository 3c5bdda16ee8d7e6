"""Showing how a fit goes, on stderr: a bar in a terminal, a line now and then in a log."""

import sys
import time
from typing import Any

from sprat.train.history import History

_QUIET_SECONDS = 0.2  # a shorter fit takes less time than drawing a bar
_LOG_SECONDS = 2.0


class Progress:
    def __init__(self, history: History, epochs: int, batches: int) -> None:
        self.history, self.epochs, self.batches = history, epochs, batches
        self.done = len(history.loss) * batches
        self.began = self.logged = time.monotonic()
        self.bar: Any = None

    def advance(self, steps: int) -> None:
        self.done += steps
        if self.bar is None and time.monotonic() - self.began > _QUIET_SECONDS:
            self.bar = self._open_bar()
        if self.bar:
            self.bar.update(0, completed=self.done, description=self._status())

    def end_epoch(self) -> None:
        if (
            self.bar is False
            and time.monotonic() - self.logged > _LOG_SECONDS
            and len(self.history.loss) < self.epochs
        ):
            self.logged = time.monotonic()
            print(self._status(), file=sys.stderr)

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
        print(f"{self._status()}  {time.monotonic() - self.began:.1f} s", file=sys.stderr)

    def _status(self) -> str:
        figures = [f"{name} {values[-1]:.4f}" for name, values in vars(self.history).items() if values]
        return "  ".join([f"epoch {len(self.history.loss)}/{self.epochs}", *figures])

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
        bar.add_task("", total=self.epochs * self.batches)
        bar.start()
        return bar
