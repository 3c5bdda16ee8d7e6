"""The flags about data and streams, which a command gets all at once."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from sprat.cli.options import StreamFlags
from sprat.cli.signatures import Command, Shared, flag_of, parameters_of
from sprat.tasks.sources.options import FileOptions

DATA_FLAGS: dict[str, tuple[Any, str]] = {
    "label": (str, "The column to predict, by name or by number from 0. -1 is the last."),
    "group": (str, "The column, such as a subject, whose values stay on one side of the split."),
    "split": (
        click.Choice(["group", "time", "random"]),
        "How to hold out the test part. By default the strictest that the data calls for.",
    ),
    "columns": (str, "The input columns, as A,B,C."),
    "categories": (str, "Columns of numbers that are codes and not quantities, as A,B."),
    "task": (
        str,
        "classes or values, where the label could be either. anomaly learns from normal data alone.",
    ),
    "normal": (str, "For anomalies, the classes that are normal, as A,B. By default all that training has."),
    "window": (int, "The rows of a sensor log in one sample."),
    "step": (int, "The rows from one window to the next. Half a window by default."),
    "max_gap": (float, "The longest step in time that a window may cross."),
    "size": (int, "The side that images are stretched to. Their own by default, up to 64."),
    "seconds": (float, "The length of a clip of sound. By default what nearly all files fit in."),
    "units": (
        str,
        "The unit of each channel, as g,g,g, where the files do not say. The C header repeats it.",
    ),
    "rate": (float, "Readings a second. Sound is resampled to it. For other data, the C header repeats it."),
    "separator": (str, "One character, tab or space."),
    "decimal": (str, "The decimal mark, . or ,"),
    "header": (bool, "Whether a row of names comes first."),
    "names": (str, "The names of all columns of a file without a header, as A,B,C."),
    "skip": (int, "The lines above the table and its header."),
    "encoding": (str, "Such as cp1252. UTF-8 by default."),
    "missing": (str, "Further words or numbers that stand for no value, as A,B."),
    "sheet": (str, "The sheet of a workbook."),
    "bad_lines": (str, "skip or stop at a damaged line. By default only a log may lack 1% of its lines."),
    "pattern": (str, "How paths under DATA name classes, groups and parts, as {label}_{group}_{take}.csv."),
    "channels": (int, "Each row is one whole window of so many interleaved channels."),
    "channels_first": (bool, "Whether arrays are (samples, channels, time) or (samples, time, channels)."),
    "rate_tolerance": (float, "The fraction by which sample rates may differ. 0.05 by default."),
}
STREAM_FLAGS: dict[str, tuple[Any, str]] = {
    "background": (str, "The classes that are no event, as A,B. Without any, changes of state are reported."),
    "hop": (int, "The readings from one window to the next."),
    "smoothing": (int, "The mean age, in readings, of the probabilities that are averaged."),
    "threshold": (float, "The probability that an event needs."),
    "dead_time": (int, "The least readings from one event to the next."),
    "exact": (bool, "Run recurrent layers over each whole window, and keep no state."),
}
_OF_FILES = {field.name for field in fields(FileOptions)} | {"names"}
_SWITCHES = {"header": "--header/--no-header", "channels_first": "--channels-first/--channels-last"}
_LISTS = "columns", "categories", "names", "missing", "units"


def as_command(name: str, function: Callable[..., None]) -> click.Command:
    """A parameter `options`, which is some kind of FileOptions, is spread into one flag a field.

    So is a parameter `stream`.
    """
    declared = inspect.signature(function).parameters
    kind = declared["options"].annotation if "options" in declared else None
    known = {field.name for field in fields(kind)} | _OF_FILES if kind else set()
    of_data = [flag for flag in DATA_FLAGS if flag in known]
    of_stream = list(STREAM_FLAGS) if "stream" in declared else []

    def run(**arguments: Any) -> None:
        def taken(names: list[str]) -> dict[str, Any]:
            return {name: value for name in names if (value := arguments.pop(name, None)) is not None}

        if of_stream:
            arguments["stream"] = StreamFlags(taken(of_stream))
        if kind:
            arguments["options"] = kind(**_as_keywords(taken(of_data)))
        function(**arguments)

    params = [*parameters_of(function), *map(_stream_flag, of_stream), *map(_data_flag, of_data)]
    text = function.__doc__ or ""
    summary = text.partition(". ")[0].removesuffix(".") + "."  # Click would cut a long one short
    return Command(name, callback=run, params=params, help=text, short_help=summary)


def _as_keywords(given: dict[str, Any]) -> dict[str, Any]:
    keywords = given | {
        name: [item.strip() for item in given[name].split(",")] for name in _LISTS if name in given
    }
    if "names" in keywords:
        keywords["header"] = keywords.pop("names")
    return keywords


def _stream_flag(name: str) -> Shared:
    kind, text = STREAM_FLAGS[name]
    return Shared(flag_of(name), "Streams", type=kind, is_flag=kind is bool or None, default=None, help=text)


def _data_flag(name: str) -> Shared:
    kind, text = DATA_FLAGS[name]
    heading = "How files are written" if name in _OF_FILES else "The data"
    return Shared(_SWITCHES.get(name, flag_of(name)), heading, type=kind, default=None, help=text)
