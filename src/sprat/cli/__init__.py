"""The `sprat` command: argument parsing and printing, no logic."""

import os
import sys

__all__ = ["main"]

INTERRUPTED = 130  # as shells expect


def main() -> None:
    """Ctrl-C ends the process at once while modules load, and interrupts only the command itself.

    There is nothing to clean up then, and an import may turn KeyboardInterrupt into an error of its own.
    """
    try:
        import signal

        usual = signal.getsignal(signal.SIGINT)
        if usual is signal.default_int_handler:  # a job in the background ignores Ctrl-C
            signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
        from sprat.cli import app

        app.main(started=lambda: signal.signal(signal.SIGINT, usual))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
