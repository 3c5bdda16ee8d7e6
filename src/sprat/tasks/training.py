"""`sprat.fit`, which is also the job behind `sprat train`: data in, a scored model out."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.export.stream.settings import taken_from
from sprat.files import PathLike
from sprat.nn import Sequential, Standardize
from sprat.randomness import check_seed
from sprat.tasks.anomalies.learning import learn_normal
from sprat.tasks.evaluating import judge
from sprat.tasks.events.choosing import settle_stream, wishes
from sprat.tasks.outcome import Outcome
from sprat.tasks.recipes import fitting, vibration
from sprat.tasks.recipes.calibration import calibrate, twin_epochs
from sprat.tasks.recipes.fitting import score
from sprat.tasks.recipes.kinds import candidates
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.recipes.signals import suited
from sprat.tasks.report.outputs import check_outputs, write_outputs, write_report
from sprat.tasks.report.scores import figures
from sprat.tasks.sources.given import parts_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts
from sprat.train.history import History

Halves = tuple[Dataset, Dataset]

_CLIPPING_MARGIN = 0.95
_LEAST_TO_COMPARE_ON = 20
_TRIAL_SHARE = 6  # augmentations are compared in a sixth of the epochs
_AUGMENTATION_MARGIN = 0.8  # short trials understate what an augmentation gains, so it has to do clear harm


class Result(Outcome):
    """A trained `model` and its `evaluation`, with its `recipe`, `history` and the data's `parts`."""

    def report(self, path: PathLike) -> None:
        """Write one HTML page."""
        write_report(self, Path(path))

    def __repr__(self) -> str:
        facts = self.facts()
        scores = ", ".join(f"{title} {figure}" for title, figure in figures(facts).items())
        lines = [
            f"{scores}, on {facts['n_test']:,} test samples",
            f"Split {facts['split']}",
            str(self.recipe),
        ]
        return "\n".join(lines + [f"Note: {note}" for note in dict.fromkeys(facts["notes"])])


def fit(
    data: Any,
    *,
    test: Any = None,
    model: str | None = None,
    epochs: int | None = None,
    false_alarms: float | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    report: PathLike | None = None,
    say: Callable[[str], None] | None = None,
    on_read: Callable[[Parts], None] | None = None,
    **options: Any,
) -> Result:
    """`sprat train` on a path, a frame, a data set or `(X, y)`: a model, scored on data that it has not seen.

    The options are the command's, such as `label=` and `background=`. Only `out` and `report` write files.
    `say`, such as `print`, is told of the progress, and `on_read` gets the parts before any training.
    """
    out, report = (None if path is None else Path(path) for path in (out, report))
    source, held_out = (Path(own) if isinstance(own, str | os.PathLike) else None for own in (data, test))
    check_outputs(out, report, [source, held_out])
    stream = taken_from(options)
    parts = parts_of(data, test, DataOptions(**options), check_seed(seed))
    if on_read:
        on_read(parts)
    result = train(
        parts,
        model=model,
        epochs=epochs,
        false_alarms=false_alarms,
        stream=stream,
        seed=seed,
        say=say,
    )
    result.title = source.resolve().name if source else result.title
    if out:
        write_outputs(result, out, report)
    elif report:
        result.report(report)
    return result


def train(
    parts: Parts,
    *,
    model: str | None = None,
    epochs: int | None = None,
    false_alarms: float | None = None,
    stream: Mapping[str, Any] | None = None,
    seed: int = 0,
    say: Callable[[str], None] | None = None,
) -> Result:
    """The test part is used once, on the finished model. With `say`, progress is shown."""
    stream = wishes(parts.schema, stream or {})
    if parts.schema["task"] == "anomaly":
        result = _of_normal(parts, false_alarms, seed, model=model, epochs=epochs)
        settle_stream(result.model, stream, None, None, seed)
        return result
    if false_alarms is not None:
        raise ValueError("false_alarms= is for learning from normal data alone. Add task='anomaly'.")
    recipes = candidates(parts.schema, len(parts.train), model, epochs)
    scalings = fit_scalings(parts.train, parts.schema)
    may_vibrate = model is None and vibration.may_suit(parts.train, parts.schema)
    has_choices = may_vibrate or len(recipes) > 1 or len(scalings) > 1 or parts.schema["classes"]
    apart = parts.for_choosing(seed) if has_choices else None
    halves = apart if apart and len(apart[1]) >= _LEAST_TO_COMPARE_ON else None
    scaling = _choose_scaling(scalings, recipes[0], halves, parts.schema, seed)
    recipes = list(dict.fromkeys(suited(recipe, scaling) for recipe in recipes))
    recipe, trial, twin = recipes[0], None, None
    if halves and len(recipes) > 1:
        if say:
            say(f"Comparing recipes on {len(halves[1]):,} validation samples")
        recipe, trial, twin = _choose(recipes, scaling, halves, parts.schema, seed)
    if halves and may_vibrate:
        if say:
            say(f"Comparing spectra with the raw signal on {len(halves[1]):,} validation samples")
        rivals = [recipe, vibration.recipe(len(parts.train), epochs)]
        recipe, trial, twin = _choose(rivals, scaling, halves, parts.schema, seed)
    if say:
        say(f"Training {recipe}")
    trained, history = fitting.fit(
        recipe, parts.train, parts.schema, val=parts.val, scaling=scaling, seed=seed, progress=bool(say)
    )
    if apart and parts.schema["classes"]:
        if parts.val is not None:
            twin = trained
        elif twin is None:
            epochs = twin_epochs(trained, len(apart[0]), recipe.epochs)
            short = replace(recipe, epochs=epochs)
            twin = fitting.fit(short, apart[0], parts.schema, scaling=scaling, seed=seed)[0]
        calibrate(trained, apart[1], twin)
    settle_stream(trained, stream, twin, apart[1] if apart else None, seed)
    trained.metadata["seen"] = parts.record()
    return Result(trained, recipe, parts, history, judge(trained, parts.test, parts.blocks()), trial)


def _of_normal(parts: Parts, false_alarms: float | None, seed: int, **for_nets: Any) -> Result:
    for name in filter(for_nets.get, for_nets):
        raise ValueError(f"task='anomaly' trains no net, so {name}= does not apply.")
    model, recipe, notes = learn_normal(parts.train, parts.schema, false_alarms, seed)
    model.metadata["seen"] = parts.record()
    verdict = judge(model, parts.test, parts.blocks())
    return Result(model, recipe, parts, History(), verdict._replace(notes=notes + verdict.notes), None)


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
        score(fitting.fit(short, halves[0], schema, scaling=s, seed=seed)[0], halves[1]).loss
        for s in scalings
    )
    return scalings[tight < _CLIPPING_MARGIN * wide]


def _choose(
    recipes: list[Recipe], scaling: Standardize, halves: Halves, schema: Schema, seed: int
) -> tuple[Recipe, History, Sequential]:
    train, val = halves
    is_augmented = recipes[0].flip or recipes[0].rotation > 0 or recipes[0].voices
    trials: list[tuple[float, Recipe, History, Sequential]] = []
    for recipe in recipes:
        short = _short(recipe) if is_augmented else recipe
        model, history = fitting.fit(short, train, schema, val=val, scaling=scaling, seed=seed)
        margin = _AUGMENTATION_MARGIN if is_augmented and not trials else 1
        trials.append((margin * score(model, val).loss, recipe, history, model))
        if trials[-1][0] < trials[0][0]:
            break
    return min(trials, key=lambda trial: trial[0])[1:]
