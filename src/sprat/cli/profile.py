"""`sprat profile`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sprat.tasks.loading import open_dataset, profile_dataset


def profile(
    data: Annotated[
        Path, Argument(help="Patch records, images, IDX, CIFAR, npy, npz, a table or sensor logs.")
    ],
    batch_size: Annotated[list[int] | None, Option(help="32 by default. Repeat it to compare sizes.")] = None,
    size: Annotated[int, Option(help="The side that images are stretched to.")] = 96,
    label: Annotated[str | None, Option(help="The label column of a table or a log.")] = None,
    window: Annotated[int | None, Option(help="The rows of a log in one sample.")] = None,
    model: Annotated[
        Path | None, Option(help="Also measure how long training this model waits for data.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure how fast a data set loads."""
    result = profile_dataset(open_dataset(data, size, label, window), batch_size or [32], model)
    print(json.dumps(dataclasses.asdict(result)) if as_json else result)
