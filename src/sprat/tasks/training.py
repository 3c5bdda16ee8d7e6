"""The job behind `sprat train`: parts of data in, a scored model out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sprat.nn import Sequential
from sprat.nn.summary import count_parameters
from sprat.tasks.evaluating import Verdict, judge
from sprat.tasks.recipes.fitting import fit, score
from sprat.tasks.recipes.kinds import candidates
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scaling
from sprat.tasks.recipes.signals import suited
from sprat.tasks.sources.parts import Parts
from sprat.tasks.sources.seen import record_of
from sprat.train.evaluation import Evaluation
from sprat.train.history import History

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
    if recipes[0].rotation:
        scaling = fit_scaling(parts.train, parts.schema)
        recipes = list(dict.fromkeys(suited(recipe, scaling) for recipe in recipes))
    recipe, trial = _choose(recipes, parts, seed, say)
    if say:
        say(f"Training {recipe}")
    trained, history = fit(recipe, parts.train, parts.schema, val=parts.val, seed=seed, progress=bool(say))
    trained.metadata["seen"] = record_of(parts.train, parts.test, parts.schema)
    return Result(trained, recipe, parts, history, judge(trained, parts.test, parts.blocks()), trial)


def _choose(
    recipes: list[Recipe], parts: Parts, seed: int, say: Callable[[str], None] | None
) -> tuple[Recipe, History | None]:
    halves = parts.for_choosing(seed) if len(recipes) > 1 else None
    if halves is None or len(halves[1]) < _LEAST_TO_COMPARE_ON:
        return recipes[0], None
    train, val = halves
    if say:
        say(f"Comparing recipes on {len(val):,} validation samples")
    is_augmented = recipes[0].flip or recipes[0].rotation > 0
    trials: list[tuple[float, Recipe, History]] = []
    for recipe in recipes:
        short = replace(recipe, epochs=-(-recipe.epochs // _TRIAL_SHARE)) if is_augmented else recipe
        model, history = fit(short, train, parts.schema, val=val, seed=seed)
        margin = _AUGMENTATION_MARGIN if is_augmented and not trials else 1
        trials.append((margin * score(model, val).loss, recipe, history))
        if trials[-1][0] < trials[0][0]:
            break
    return min(trials, key=lambda trial: trial[0])[1:]
