"""The options about data, which several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sprat.tasks.options import DataOptions, FileOptions

DATA_HELP = "A table, sensor logs, folders of images, IDX, CIFAR, npz or patch records."
Data = Annotated[Path, Argument(help=DATA_HELP)]
ModelFile = Annotated[Path, Argument(help="A file that sprat train wrote.")]
Test = Annotated[Path | None, Option(help="Data to score on. By default a part of DATA is held out.")]
Seed = Annotated[int, Option(help="Decides the split, the first weights and the order of samples.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]

_FLAGS: dict[str, tuple[Any, str]] = {
    "label": (str, "The column to predict, by name or by number from 0. -1 is the last."),
    "group": (str, "The column, such as a subject, whose values stay on one side of the split."),
    "columns": (str, "The input columns, as A,B,C."),
    "categories": (str, "Columns of numbers that are codes and not quantities, as A,B."),
    "task": (str, "classes or values, where the label could be either."),
    "window": (int, "The rows of a sensor log in one sample."),
    "step": (int, "The rows from one window to the next. Half a window by default."),
    "max_gap": (float, "The longest step in time that a window may cross."),
    "size": (int, "The side that images are stretched to. Their own by default, up to 64."),
    "separator": (str, "One character, tab or space."),
    "decimal": (str, "The decimal mark, . or ,"),
    "header": (bool, "Whether a row of names comes first."),
    "names": (str, "The names of all columns of a file without a header, as A,B,C."),
    "skip": (int, "The lines above the table and its header."),
    "encoding": (str, "Such as cp1252. UTF-8 by default."),
    "missing": (str, "Further words or numbers that stand for no value, as A,B."),
    "sheet": (str, "The sheet of a workbook."),
    "rate_tolerance": (float, "The fraction by which sample rates may differ. 0.05 by default."),
}
_LISTS = "columns", "categories", "names", "missing"
_PHRASES = {"header=True": "--header", "header=False": "--no-header", "header=[...]": "--names A,B,C"}
_KEYWORD = re.compile(
    rf"(?<![\w'\"-])({'|'.join([*_FLAGS, 'model', 'test'])})=(?:\[([^\]]*)\]|('[^' ]*'|\w+))?"
)


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's parameter `options`, a FileOptions or DataOptions, into one flag a field."""
    signature = inspect.signature(command)
    kind: type[FileOptions] = signature.parameters["options"].annotation
    of_files = {field.name for field in fields(FileOptions)} | {"names"}
    names = [name for name in _FLAGS if kind is DataOptions or name in of_files]

    @functools.wraps(command)
    def spread(**arguments: Any) -> None:
        given = {name: value for name in names if (value := arguments.pop(name)) is not None}
        given |= {name: [item.strip() for item in given[name].split(",")] for name in _LISTS if name in given}
        if "names" in given:
            given["header"] = given.pop("names")
        command(**arguments, options=kind(**given))

    parameters = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    for name in names:
        form, text = _FLAGS[name]
        flag = Option(help=text, rich_help_panel="How files are written" if name in of_files else "The data")
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[form | None, flag]
            )
        )
    vars(spread)["__signature__"] = signature.replace(parameters=parameters)
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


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
