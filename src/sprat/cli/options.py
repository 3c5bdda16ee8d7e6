"""The options about data, which several commands share."""

import inspect
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import click

from sprat.cli.signatures import Command, Option, Shared, parameters_of
from sprat.tasks.sources.options import FileOptions


def numbers(text: str) -> tuple[float, ...]:
    """A data sheet gives counts a unit, so a fraction will do.

    >>> numbers("0.5, 1/4")
    (0.5, 0.25)
    """
    try:
        fractions = (part.partition("/") for part in text.split(","))
        return tuple(float(above) / float(below if slash else 1) for above, slash, below in fractions)
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter(
            f"{text!r} is no list of numbers. Write it as 0.001,0.07 or 1/16384."
        ) from None


DATA_HELP = "A table, sensor logs, folders of images or sound, IDX, CIFAR, npz or patch records."
Data = Annotated[Path, Option(help=DATA_HELP)]
ModelFile = Annotated[Path, Option(help="A file that sprat train wrote, or an .onnx or .tflite file.")]
ModelTask = Annotated[
    str | None, Option("--task", help="What an imported model's outputs mean: classes, binary or values.")
]
Pixels = Annotated[
    tuple[float, ...] | None,
    Option(parser=numbers, metavar="BLACK,WHITE", help="The pixels that an imported model takes, as 0,255."),
]
Test = Annotated[Path | None, Option(help="Data to score on. By default a part of DATA is held out.")]
Seed = Annotated[int, Option(help="Decides the split, the first weights and the order of samples.")]
Target = Annotated[
    str | None,
    Option(help="cortex-m0, cortex-m3, cortex-m4 (also M7, M33), cortex-m55, rv32 or avr. Else portable C."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]

_FLAGS: dict[str, tuple[Any, str]] = {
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
_STREAM_FLAGS: dict[str, tuple[Any, str]] = {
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
_PHRASES = {
    "channels_first=True": "--channels-first",
    "channels_first=False": "--channels-last",
    "header=True": "--header",
    "header=False": "--no-header",
    "header=[...]": "--names A,B,C",
}
_OTHERS = (
    "folds",
    "ensemble",
    "balance",
    "false_alarms",
    "epochs",
    "model",
    "test",
    "max_ms",
    "mhz",
    "target",
    "counts",
    "labels",
)
_NAMES = *_FLAGS, *_STREAM_FLAGS, *_OTHERS
_KEYWORD = re.compile(rf"(?<![\w'\"-])({'|'.join(_NAMES)})=(?:\[([^\]]*)\]|('[^' ]*'|'[^']*\{{[^']*'|\w+))?")


class StreamFlags(dict[str, Any]):
    """The settings of a stream that were given."""


def refuse_without_events(given: dict[str, Any]) -> None:
    for name in given:
        raise ValueError(f"{name}= is for streams. Add --events.")


def as_command(name: str, function: Callable[..., None]) -> click.Command:
    """A parameter `options`, which is some kind of FileOptions, is spread into one flag a field.

    So is a parameter `stream`.
    """
    own, spread = parameters_of(function), inspect.signature(function).parameters.get("options")
    if spread is None:
        return Command(name, callback=function, params=own, help=function.__doc__)
    names = {field.name for field in fields(spread.annotation)} | _OF_FILES
    flags = [flag for flag in _FLAGS if flag in names]
    has_stream = "stream" in inspect.signature(function).parameters
    own += map(_of_streams, _STREAM_FLAGS if has_stream else ())

    def run(**arguments: Any) -> None:
        if has_stream:
            values = {flag: arguments.pop(flag) for flag in _STREAM_FLAGS}
            arguments["stream"] = StreamFlags({k: v for k, v in values.items() if v is not None})
        given = {flag: value for flag in flags if (value := arguments.pop(flag, None)) is not None}
        given |= {flag: [item.strip() for item in given[flag].split(",")] for flag in _LISTS if flag in given}
        if "names" in given:
            given["header"] = given.pop("names")
        function(**arguments, options=spread.annotation(**given))

    return Command(name, callback=run, params=[*own, *map(_shared, flags)], help=function.__doc__)


def _of_streams(name: str) -> Shared:
    (kind, text), flag = _STREAM_FLAGS[name], f"--{name.replace('_', '-')}"
    return Shared(flag, "Streams", type=kind, is_flag=kind is bool or None, default=None, help=text)


def _shared(name: str) -> Shared:
    kind, text = _FLAGS[name]
    flag = _SWITCHES.get(name, f"--{name.replace('_', '-')}")
    return Shared(
        flag, "How files are written" if name in _OF_FILES else "The data", type=kind, default=None, help=text
    )


def as_flags(message: str) -> str:
    """A message of the library, with its keywords spelt as on the command line.

    >>> as_flags("Give max_gap=, task='values' or missing=[-200].")
    "Give --max-gap, --task 'values' or --missing -200."
    """
    for phrase, flag in _PHRASES.items():
        message = message.replace(phrase, flag)
    return _KEYWORD.sub(
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or found[3] or ''}".strip(), message
    )
