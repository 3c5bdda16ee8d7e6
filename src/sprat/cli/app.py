"""The table of commands, and how their failures are shown."""

import atexit
import gc
import importlib
import io
import os
import re
import signal
import sys
from collections.abc import Callable

import click

from sprat.cli.flags import as_command
from sprat.cli.messages import as_flags, plain

COMMANDS = "train", "eval", "predict", "inspect", "export", "search", "pack", "profile"


class Commands(click.Group):
    """Only the command that runs is imported."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return load_command(name) if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


def load_command(name: str) -> click.Command:
    function = "evaluate" if name == "eval" else name  # in a module of the same name
    return as_command(name, getattr(importlib.import_module(f"sprat.cli.{function}"), function))


@click.group("sprat", cls=Commands, context_settings={"max_content_width": 110})
@click.version_option(package_name="sprat", message="%(prog)s %(version)s")
@click.pass_obj
def app(started: Callable[[], object] | None) -> None:
    """Train small neural nets fast on a CPU."""
    if started:  # Click comes here once the command has been imported
        started()


def main(started: Callable[[], object]) -> None:
    # A short command would spend a sixth of its time on threads that NumPy never uses here, and on
    # searching its modules for garbage as they load and as they go. So this module loads nothing heavy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # a file or a pipe gets every name whole, on any system
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    run(started)


def run(started: Callable[[], object] | None = None) -> None:
    try:
        app(prog_name="sprat", obj=started)
    except (ValueError, TypeError, IndexError, OSError, MemoryError, ModuleNotFoundError) as error:
        text = re.sub(r"^\[(Errno|WinError) \d+\] ", "", str(error))
        sys.exit(f"sprat: {plain(as_flags(text))}")
