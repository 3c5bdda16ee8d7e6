"""`sprat export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from sprat.cli.options import ModelFile
from sprat.cli.signatures import Option
from sprat.tasks.exporting import write_c, write_onnx
from sprat.tasks.sources.options import FileOptions


class Format(StrEnum):
    C = "c"
    ONNX = "onnx"


def export(
    model: ModelFile,
    *,
    out: Annotated[Path, Option(help="A folder or NAME.c for C, or a file for ONNX.")],
    form: Annotated[Format | None, Option("--format", help="c, unless OUT ends in .onnx.")] = None,
    name: Annotated[
        str | None, Option(help="Starts each C symbol. By default the model file's name.")
    ] = None,
    int8: Annotated[
        Path | None, Option(help="Quantise, calibrated on this data, such as the training data.")
    ] = None,
    max_drop: Annotated[float, Option(help="The accuracy that int8 may lose, as a fraction.")] = 0.02,
    trainable: Annotated[bool, Option(help="Add a training step that runs on the chip.")] = False,
    last: Annotated[int | None, Option(help="Train only the last N layers that have weights.", min=1)] = None,
    options: FileOptions,
) -> None:
    """Write a model as C99 for a microcontroller, or as ONNX."""
    if form is Format.C or (form is None and out.suffix.lower() != ".onnx"):
        stem, result = write_c(model, out, name, int8, options, max_drop, trainable, last)
        print(f"Wrote {stem}.h and {stem}.c\n{result}")
    elif int8 or trainable or last:
        raise ValueError("--int8 and --trainable are for --format c. ONNX is written in float.")
    else:
        print(f"Wrote {write_onnx(model, out, name)}")
