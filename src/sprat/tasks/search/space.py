"""The recipes that a search may try, around the default one for the data."""

from dataclasses import replace
from typing import Any

import numpy as np

from sprat.tasks.recipes.recipe import Recipe

LEAST_WIDTH = 4  # and the unit of all widths, which lets many trials share their compiled kernels


def default_point(base: Recipe) -> dict[str, Any]:
    """The values for which `propose` returns `base`."""
    names = "lr", "kernel", "dropout", "rotation", "warp", "shift", "flip"
    named = {name: getattr(base, name) for name in names}
    return named | {"scale": 1.0, "depth": len(base.widths), "length": 1.0}


def propose(trial: Any, base: Recipe, vary_epochs: bool) -> Recipe:
    """The recipe of an Optuna trial."""
    changes: dict[str, Any] = {
        "lr": float(f"{trial.suggest_float('lr', base.lr / 4, base.lr * 4, log=True):.2g}")
    }
    if layers := len(base.widths):
        depth = trial.suggest_int("depth", max(1, layers - 2), layers + 1)
        profile = np.interp(np.linspace(0, layers - 1, depth), range(layers), base.widths)
        changes["widths"] = _rounded(profile * trial.suggest_float("scale", 0.2, 2, log=True))
        changes["dropout"] = trial.suggest_categorical("dropout", sorted({0.0, 0.2, base.dropout}))
    if base.model == "cnn1d":
        changes["kernel"] = trial.suggest_int("kernel", 3, 9, step=2)
    if base.rotation:
        changes["rotation"] = trial.suggest_float("rotation", 0, 1.5 * base.rotation, step=base.rotation / 2)
    if base.warp:
        changes["warp"] = trial.suggest_float("warp", 0, 2 * base.warp, step=base.warp)
    if base.shift:
        changes["shift"] = trial.suggest_int("shift", 0, base.shift)
    if base.flip:
        changes["flip"] = trial.suggest_categorical("flip", [False, True])
    if vary_epochs and base.model == "mlp":  # how long a table can be trained on depends on its noise
        changes["epochs"] = max(1, round(base.epochs * trial.suggest_float("length", 0.25, 4, log=True)))
    return replace(base, **changes)


def shrunk(recipe: Recipe, factor: float) -> Recipe | None:
    """Narrower by about a factor, or failing that shallower. None if nothing is smaller."""
    widths = _rounded(np.array(recipe.widths) * factor)
    if widths == recipe.widths:
        widths = _rounded(np.array(widths) - LEAST_WIDTH)
    if widths == recipe.widths:
        widths = widths[:-1]
    return replace(recipe, widths=widths) if widths else None


def _rounded(widths: Any) -> tuple[int, ...]:
    return tuple(max(1, round(float(width) / LEAST_WIDTH)) * LEAST_WIDTH for width in widths)
