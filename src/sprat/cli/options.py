"""The arguments and options that several commands declare alike."""

from pathlib import Path
from typing import Annotated, Any

import click

from sprat.cli.signatures import Option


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
Family = Annotated[str | None, Option(help="cnn, mlp, linear or vit. By default what suits the data.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


class StreamFlags(dict[str, Any]):
    """The settings of a stream that were given."""


def refuse_without_events(given: dict[str, Any]) -> None:
    if given:
        raise ValueError(f"{next(iter(given))}= is for streams. Add --events.")
