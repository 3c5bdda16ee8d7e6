"""The `sprat` command: argument parsing and printing, no logic."""

from sprat.cli.app import main

__all__ = ["main"]
