"""The table of commands, and how their failures are shown."""

import sys

import typer

from sprat.cli.export import export
from sprat.cli.options import as_flags
from sprat.cli.pack import pack
from sprat.cli.printing import plain
from sprat.cli.profile import profile
from sprat.cli.search import search
from sprat.cli.train import inspect, train
from sprat.cli.use import evaluate, predict

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(train)
app.command("eval")(evaluate)
app.command()(predict)
app.command()(inspect)
app.command()(export)
app.command()(search)
app.command()(pack)
app.command()(profile)


@app.callback()
def sprat() -> None:
    """Train small neural nets fast on a CPU."""


def main() -> None:
    try:
        app(prog_name="sprat")
    except (ValueError, TypeError, IndexError, OSError, MemoryError, ModuleNotFoundError) as error:
        sys.exit(f"sprat: {plain(as_flags(str(error)))}")
