"""`sprat export`."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from sprat.cli.options import ModelFile, ModelTask, Pixels, StreamFlags, Target, numbers
from sprat.cli.printing import say_notes
from sprat.cli.signatures import Option
from sprat.tasks.exporting import write_c, write_onnx
from sprat.tasks.sources.options import DataOptions, FileOptions


class Format(StrEnum):
    C = "c"
    ONNX = "onnx"


def _data(text: str | Path) -> Path:
    """Click would take the next option for the path, and then miss that option."""
    if str(text).startswith("--"):
        raise ValueError("it needs data to calibrate on, as in --int8 train.csv.")
    return Path(text)


def export(
    model: ModelFile,
    *,
    out: Annotated[Path, Option(help="A folder or NAME.c for C, or a file for ONNX.")],
    form: Annotated[Format | None, Option("--format", help="c, unless OUT ends in .onnx.")] = None,
    name: Annotated[
        str | None, Option(help="Starts each C symbol. By default the model file's name.")
    ] = None,
    int8: Annotated[
        Path | None,
        Option(
            parser=_data, metavar="DATA", help="Quantise, calibrated on this data, such as the training data."
        ),
    ] = None,
    in_float: Annotated[bool, Option("--float", help="Float, even for a model from an int8 file.")] = False,
    max_drop: Annotated[float, Option(help="The accuracy that int8 may lose, as a fraction.")] = 0.02,
    trainable: Annotated[bool, Option(help="Add a training step that runs on the chip.")] = False,
    last: Annotated[int | None, Option(help="Train only the last N layers that have weights.", min=1)] = None,
    target: Target = None,
    counts: Annotated[
        tuple[float, ...] | None,
        Option(
            parser=numbers,
            metavar="A,B,C",
            help="The units in one count, for all channels or each. Makes inputs int16.",
        ),
    ] = None,
    winograd: Annotated[bool, Option(help="Faster 3x3 convolutions in int8, for more flash.")] = False,
    package: Annotated[
        str | None, Option(help="Make OUT a library with an example: arduino, esp-idf, zephyr or cmake.")
    ] = None,
    units: Annotated[
        str | None, Option(help="The channels' units, as g,g,g, if the model lacks them.")
    ] = None,
    rate: Annotated[float | None, Option(help="Readings a second, if the model lacks that.")] = None,
    task: ModelTask = None,
    pixels: Pixels = None,
    options: FileOptions,
    stream: StreamFlags,
) -> None:
    """Write a model as C99 for a microcontroller, or as ONNX."""
    chip: dict[str, Any] = {"target": target, "counts": counts, "winograd": winograd, "package": package}
    stated = DataOptions(units=None if units is None else units.split(","), rate=rate)
    for_c = {"int8": int8, "trainable": trainable, "last": last, **chip, **stated.given(), **stream}
    if in_float and int8:
        raise ValueError("Give --int8 or --float, not both.")
    if form is Format.C or (form is None and out.suffix.lower() != ".onnx"):
        with warnings.catch_warnings(record=True) as caught:
            stem, result = write_c(
                model,
                out,
                name=name,
                int8=False if in_float else int8,
                options=options,
                max_drop=max_drop,
                trainable=trainable,
                last=last,
                stated=stated,
                stream=stream,
                task=task,
                pixels=pixels,
                **chip,
            )
        where = f", in a package for {package}" if package else ""
        print(f"Wrote {stem}.h and {stem}.c{where}\n{result}")
        say_notes([str(warning.message) for warning in caught])
    elif given := [f"--{flag}" for flag, value in for_c.items() if value]:
        raise ValueError(f"{' and '.join(given)}: that is for --format c. ONNX is written in float.")
    else:
        print(f"Wrote {write_onnx(model, out, name, task)}")
