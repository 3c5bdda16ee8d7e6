"""The job behind `sprat train`: parts of data in, a scored model out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.nn import Sequential, Standardize
from sprat.nn.summary import count_parameters
from sprat.tasks.evaluating import Verdict, judge
from sprat.tasks.recipes.calibration import calibrate, twin_epochs
from sprat.tasks.recipes.fitting import fit, score
from sprat.tasks.recipes.kinds import candidates
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.recipes.signals import suited
from sprat.tasks.sources.parts import Parts
from sprat.train.evaluation import Evaluation
from sprat.train.history import History

Halves = tuple[Dataset, Dataset]

_CLIPPING_MARGIN = 0.95
_LEAST_TO_COMPARE_ON = 20
_TRIAL_SHARE = 6  # augmentations are compared in a sixth of the epochs
_AUGMENTATION_MARGIN = 0.8  # short trials understate what an augmentation gains, so it has to do clear harm


@dataclass
class Result:
    model: Sequential
    recipe: Recipe
    parts: Parts
    history: History
    verdict: Verdict
    trial: History | None
    """The curves of the chosen recipe on validation data, if there was a choice."""

    @property
    def evaluation(self) -> Evaluation:
        return self.verdict.evaluation

    def facts(self) -> dict[str, Any]:
        parameters, size = count_parameters(self.model)
        return self.verdict.facts | {
            "n_train": len(self.parts.train),
            **self.parts.split.facts(),
            "columns": self.parts.schema.get("columns", []),
            "left_out": self.parts.schema.get("left_out", {}),
            "recipe": self.model.metadata["recipe"],
            "parameters": parameters,
            "bytes": size,
            "notes": self.parts.notes + self.verdict.notes,
        }


def train(
    parts: Parts,
    *,
    model: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    say: Callable[[str], None] | None = None,
) -> Result:
    """The test part is used once, on the finished model. With `say`, progress is shown."""
    recipes = candidates(parts.schema, len(parts.train), model, epochs)
    scalings = fit_scalings(parts.train, parts.schema)
    has_choices = len(recipes) > 1 or len(scalings) > 1 or parts.schema["classes"]
    apart = parts.for_choosing(seed) if has_choices else None
    halves = apart if apart and len(apart[1]) >= _LEAST_TO_COMPARE_ON else None
    scaling = _choose_scaling(scalings, recipes[0], halves, parts.schema, seed)
    recipes = list(dict.fromkeys(suited(recipe, scaling) for recipe in recipes))
    recipe, trial, twin = recipes[0], None, None
    if halves and len(recipes) > 1:
        if say:
            say(f"Comparing recipes on {len(halves[1]):,} validation samples")
        recipe, trial, twin = _choose(recipes, scaling, halves, parts.schema, seed)
    if say:
        say(f"Training {recipe}")
    trained, history = fit(
        recipe, parts.train, parts.schema, val=parts.val, scaling=scaling, seed=seed, progress=bool(say)
    )
    if apart and parts.schema["classes"]:
        if parts.val is not None:
            twin = trained
        elif twin is None:
            epochs = twin_epochs(trained, len(apart[0]), recipe.epochs)
            twin = fit(replace(recipe, epochs=epochs), apart[0], parts.schema, scaling=scaling, seed=seed)[0]
        calibrate(trained, apart[1], twin)
    trained.metadata["seen"] = parts.record()
    return Result(trained, recipe, parts, history, judge(trained, parts.test, parts.blocks()), trial)


def _short(recipe: Recipe) -> Recipe:
    return replace(recipe, epochs=-(-recipe.epochs // _TRIAL_SHARE))


def _choose_scaling(
    scalings: list[Standardize], recipe: Recipe, halves: Halves | None, schema: Schema, seed: int
) -> Standardize:
    """A long tail may be noise that drowns the other values, or it may be the signal."""
    if halves is None or len(scalings) == 1:
        return scalings[0]
    short = _short(recipe)
    wide, tight = (
        score(fit(short, halves[0], schema, scaling=s, seed=seed)[0], halves[1]).loss for s in scalings
    )
    return scalings[tight < _CLIPPING_MARGIN * wide]


def _choose(
    recipes: list[Recipe], scaling: Standardize, halves: Halves, schema: Schema, seed: int
) -> tuple[Recipe, History, Sequential]:
    train, val = halves
    is_augmented = recipes[0].flip or recipes[0].rotation > 0
    trials: list[tuple[float, Recipe, History, Sequential]] = []
    for recipe in recipes:
        short = _short(recipe) if is_augmented else recipe
        model, history = fit(short, train, schema, val=val, scaling=scaling, seed=seed)
        margin = _AUGMENTATION_MARGIN if is_augmented and not trials else 1
        trials.append((margin * score(model, val).loss, recipe, history, model))
        if trials[-1][0] < trials[0][0]:
            break
    return min(trials, key=lambda trial: trial[0])[1:]
