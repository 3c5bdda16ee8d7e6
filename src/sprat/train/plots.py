"""Figures, drawn with matplotlib, which is an extra."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.extras import require
from sprat.files import replacing

_MOST_LABELLED = 30  # classes whose names and counts still fit


def plot_curves(curves: Mapping[str, Sequence[float]], path: Any) -> Any:
    panels = {"Loss": ("loss", "val_loss"), "Accuracy": ("val_accuracy",)}
    panels = {title: names for title, names in panels.items() if any(curves[name] for name in names)}
    figure, axes = _subplots(max(1, len(panels)), (4.5 * max(1, len(panels)), 3.5))
    for axis, (title, names) in zip(axes, panels.items(), strict=False):
        for name in filter(curves.get, names):
            part, colour = ("validation", "C1") if name.startswith("val") else ("training", "C0")
            axis.plot(range(1, len(curves[name]) + 1), curves[name], ".-", color=colour, label=part)
        axis.set(xlabel="Epoch", ylabel=title)
        axis.xaxis.get_major_locator().set_params(integer=True)
        axis.legend()
    return _finished(figure, path)


def plot_confusion(confusion: Array, classes: Sequence[Any], path: Any) -> Any:
    side = 3.5 + 0.3 * min(len(classes), _MOST_LABELLED)
    figure, (axis,) = _subplots(1, (side, side))
    shares = confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axis.set(xlabel="Predicted", ylabel="True")
    if len(classes) <= _MOST_LABELLED:
        names = list(map(str, classes))
        axis.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axis.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in np.argwhere(confusion):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axis.text(column, row, confusion[row, column], ha="center", va="center", color=colour, size=8)
    return _finished(figure, path)


def _subplots(count: int, size: tuple[float, float]) -> tuple[Any, Any]:
    figure, axes = require("matplotlib.pyplot", "plot").subplots(
        1, count, figsize=size, layout="constrained", squeeze=False
    )
    return figure, axes[0]


def _finished(figure: Any, path: Any) -> Any:
    if isinstance(path, str | os.PathLike) and (suffix := Path(path).suffix):
        with replacing(path) as file:
            figure.savefig(file, format=suffix[1:])
    elif path is not None:
        figure.savefig(path)
    return figure
