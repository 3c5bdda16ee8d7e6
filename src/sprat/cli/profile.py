"""`sprat profile`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

from sprat.cli.options import AsJson, Data
from sprat.cli.signatures import Option
from sprat.tasks.profiling import open_dataset, profile_dataset
from sprat.tasks.sources.options import DataOptions


def profile(
    data: Data,
    *,
    batch_size: Annotated[list[int] | None, Option(help="32 by default. Repeat it to compare sizes.")] = None,
    model: Annotated[
        Path | None, Option(help="Also measure how long training this model waits for data.")
    ] = None,
    as_json: AsJson = False,
    options: DataOptions,
) -> None:
    """Measure how fast a data set loads."""
    result = profile_dataset(open_dataset(data, options), batch_size or [32], model)
    print(json.dumps(dataclasses.asdict(result)) if as_json else result)
