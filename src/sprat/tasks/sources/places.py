"""Where samples came from."""

from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.audio.clips import Clips
from sprat.data.dataset import root_of
from sprat.data.tables import Part, Samples


def places(dataset: Dataset, samples: Array) -> dict[str, list[Any]]:
    """As columns: the file with any line or second, or else the sample's number."""
    root, rows = root_of(dataset)
    samples = samples if rows is None else rows[samples]
    if isinstance(root, Samples | Part):
        return dict(zip(("file", "line"), root.locate(samples), strict=True))
    if isinstance(root, Clips):
        files, starts, _ = root.origins
        if np.isnan(starts).all():
            return {"file": files[samples].tolist()}
        return {"file": files[samples].tolist(), "second": np.nan_to_num(starts[samples]).round(3).tolist()}
    if paths := getattr(root, "paths", None):
        return {"file": [paths[sample] for sample in samples.tolist()]}
    return {"sample": samples.tolist()}


def place_words(dataset: Dataset, samples: Array) -> list[list[str]]:
    """For each sample, as in `["logs/a.csv", "line 20"]`."""
    columns = [
        [short_path(value) if title == "file" else f"{title} {value}" for value in values]
        for title, values in places(dataset, samples).items()
    ]
    return [list(words) for words in zip(*columns, strict=True)]


def short_path(path: str) -> str:
    """The file and its folder, which often names its class."""
    return "/".join(Path(path).parts[-2:])
