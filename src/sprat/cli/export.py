"""`sprat export`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import sprat
from sprat.cli.options import ModelFile, with_data_options
from sprat.nn import Sequential
from sprat.nn.model_file import load
from sprat.tasks.exporting import describe_input
from sprat.tasks.options import FileOptions
from sprat.tasks.reread import read_for, schema_of


class Format(StrEnum):
    C = "c"
    ONNX = "onnx"


@with_data_options
def export(
    model: ModelFile,
    *,
    out: Annotated[Path, Option(help="A folder or NAME.c for C, or a file for ONNX.")],
    form: Annotated[
        Format | None, Option("--format", help="c, unless OUT ends in .onnx.", case_sensitive=False)
    ] = None,
    name: Annotated[
        str | None, Option(help="Starts each C symbol. By default the model file's name.")
    ] = None,
    int8: Annotated[
        Path | None, Option(help="Quantise, calibrated on this data, such as the training data.")
    ] = None,
    max_drop: Annotated[float, Option(help="The accuracy that int8 may lose, as a fraction.")] = 0.02,
    trainable: Annotated[
        bool, Option("--trainable", help="Add a training step that runs on the chip.")
    ] = False,
    last: Annotated[int | None, Option(help="Train only the last N layers that have weights.", min=1)] = None,
    options: FileOptions,
) -> None:
    """Write a model as C99 for a microcontroller, or as ONNX."""
    loaded = load(model)
    if "data" in loaded.metadata:
        loaded.metadata.setdefault("input", describe_input(schema_of(loaded)))
    if form is Format.ONNX or (form is None and out.suffix.lower() == ".onnx"):
        if int8 or trainable or last:
            raise ValueError("--int8 and --trainable are for --format c. ONNX is written in float.")
        out = out / f"{name or model.stem}.onnx" if out.is_dir() else out
        if out.exists() and out.samefile(model):
            raise ValueError(f"{out} is the model itself. Choose another --out.")
        sprat.export_onnx(loaded, out)
        print(f"Wrote {out}")
        return
    if last:
        _freeze_all_but(loaded, last)
    if out.suffix in (".c", ".h") and not out.is_dir():
        if name not in (None, out.stem):
            raise ValueError(f"--name {name} writes {name}.h and {name}.c. Give --out a folder for them.")
        out, name = out.parent, out.stem
    name = _c_name(model.stem) if name is None else name
    data = None if int8 is None else read_for(loaded, int8, part="train", **options.given())
    result = sprat.export_c(
        loaded, out, name=name, int8=data, trainable=trainable or bool(last), max_drop=max_drop
    )
    print(f"Wrote {out / name}.h and {out / name}.c\n{result}")


def _c_name(stem: str) -> str:
    return re.sub(r"^(?![a-z])", "model_", re.sub(r"[^a-z0-9]+", "_", stem.lower())).rstrip("_")


def _freeze_all_but(model: Sequential, count: int) -> None:
    for layer in [layer for layer in model if layer.collect_params()][:-count]:
        layer.trainable = False
