"""The search itself: Optuna proposes, workers cross-validate, and the winner meets the test part once."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from inspect import signature
from statistics import fmean
from typing import Any

from sprat.arrays import real_number, whole_number
from sprat.export.c.files import export_c
from sprat.export.c.result import CExport
from sprat.export.options import chip_of
from sprat.extras import require
from sprat.files import PathLike
from sprat.nn import Sequential
from sprat.randomness import check_seed
from sprat.tasks.counts import byte_count, counted
from sprat.tasks.evaluating import ANY_DROP, Verdict, judge
from sprat.tasks.recipes.choosing import Choice
from sprat.tasks.recipes.default import trials_on
from sprat.tasks.recipes.fitting import fit
from sprat.tasks.recipes.kinds import default_recipe
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.search.folds import make_folds
from sprat.tasks.search.jobs import Budget, Work, score_fold, shrink_to_budget
from sprat.tasks.search.journal import Journal
from sprat.tasks.search.space import default_point, propose
from sprat.tasks.search.workers import Job, on_cores, on_ray
from sprat.tasks.sources.folds import MOST_FOLDS
from sprat.tasks.sources.given import parts_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts
from sprat.train.evaluation import Evaluation

MOST_TRIALS = 10_000
_LEAST_ROUND = 8  # trials that are proposed together. Their number never depends on the machines.


@dataclass(frozen=True)
class Trial:
    number: int
    recipe: Recipe
    flash_bytes: int
    ram_bytes: int
    """All that a prediction takes: the arena, the input, the output and the stack."""
    cycles: int
    fits: bool
    score: float | None
    """The mean accuracy or R² over the folds. None if the recipe does not fit, or has diverged."""
    fold_scores: list[float | None]


@dataclass(frozen=True)
class Search:
    """What a search found: the best model within the budget, its C, and every trial."""

    model: Sequential = field(repr=False)
    """The best recipe, trained on the whole training part."""
    export: CExport = field(repr=False)
    best: Trial
    evaluation: Evaluation
    """Of the export, on the test part."""
    trials: list[Trial] = field(repr=False)
    validation: str
    parts: Parts = field(repr=False)
    _verdict: Verdict = field(repr=False)

    @property
    def frontier(self) -> list[Trial]:
        """From small to large, the trials that beat all smaller ones."""
        kept: list[Trial] = []
        for trial in _ranked(self.trials):
            if not kept or trial.flash_bytes < kept[-1].flash_bytes:
                kept.append(trial)
        return kept[::-1]

    def facts(self) -> dict[str, Any]:
        """As plain JSON."""
        return self._verdict.facts | {
            "n_train": len(self.parts.train),
            **self.parts.split.facts(),
            "validation": self.validation,
            "int8": self.export.comparison is not None,
            "flash_bytes": self.export.flash_bytes,
            "ram_bytes": self.export.ram_bytes,
            "arena_bytes": self.export.arena_bytes,
            "cycles": self.export.cycles,
            "target": self.export.target,
            "recipe": self.model.metadata["recipe"],
            "best": self.best.number,
            "frontier": [trial.number for trial in self.frontier],
            "trials": [asdict(trial) for trial in self.trials],
            "notes": self.parts.notes + self._verdict.notes,
        }


def search(
    data: Any,
    *,
    test: Any = None,
    trials: int = 24,
    folds: int = 3,
    max_flash: int | str | None = None,
    max_ram: int | str | None = None,
    max_ms: float | None = None,
    mhz: float | None = None,
    target: str | None = None,
    int8: bool = True,
    model: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str = "model",
    jobs: int | None = None,
    ray: str | None = None,
    journal: PathLike | None = None,
    say: Callable[[str], None] | None = None,
    **options: Any,
) -> Search:
    """The best model for a path, a data set or `(X, y)`, within a budget in bytes and in time.

    `max_ms` limits the estimated time of one prediction on the core `target` at a clock of `mhz`.
    Trials run in `jobs` processes, or on the Ray cluster at the address `ray`, with the same results.
    With `journal`, a file, the same call carries on after a crash. `say` is told of the progress.
    `name` starts each symbol of the export. `options`, such as `label=`, say how a path is read.
    """
    trials, folds = counted(trials, "trials", 1, MOST_TRIALS), counted(folds, "folds", 2, MOST_FOLDS)
    if ray is not None and jobs is not None:
        raise ValueError("A Ray cluster uses all its cores. Leave jobs out.")
    jobs = None if jobs is None else whole_number(jobs, "jobs")
    budget = Budget(
        math.inf if max_flash is None else byte_count(max_flash, "max_flash"),
        math.inf if max_ram is None else byte_count(max_ram, "max_ram"),
        _most_cycles(max_ms, mhz, target),
    )
    target = target and chip_of(target).name
    optuna, tell = require("optuna", "search"), say or (lambda text: None)
    parts = parts_of(data, test, DataOptions.of(options, signature(search).parameters), check_seed(seed))
    if parts.schema["task"] == "anomaly":
        raise ValueError("task='anomaly' trains no net, so there is nothing to search for. Train with it.")
    base = default_recipe(parts.schema, len(parts.train), model)
    base = base if epochs is None else replace(base, epochs=whole_number(epochs, "epochs"))
    if parts.schema["kind"] == "sound" and (first_trials := trials_on(parts, seed, tell)):
        base = first_trials.with_loudness_if_needed(Choice(base)).recipe
    pairs, validation = make_folds(parts, folds, seed)
    int8 = int8 and base.model != "vit"  # which has no form that is all in integers
    work = Work(pairs, parts.schema, seed, int8, name, target)
    tell(f"Searching in {'int8' if int8 else 'float'}, validated on {validation}")
    done: list[Trial] = []
    with on_cores(work, jobs) if ray is None else on_ray(work, ray) as workers:
        run, study = partial(Journal(journal, work).run, workers), _new_study(optuna, base, seed)
        while len(done) < trials:
            count = min(max(_LEAST_ROUND, len(done) // 2), trials - len(done))
            recipes = [propose(study.ask(), base, vary_epochs=epochs is None) for _ in range(count)]
            for trial in _round(run, recipes, len(done), len(pairs), budget):
                state = optuna.trial.TrialState.PRUNED if trial.score is None else None
                study.tell(trial.number, trial.score, state)
                done.append(trial)
            _check_any_fits(done)
            ranked = _ranked(done)
            tell(f"{len(done)} of {trials} trials" + (f", best {ranked[0].score:.4f}" if ranked else ""))
    for best in _ranked(done):
        tell(f"Training {best.recipe}")
        trained, _ = fit(best.recipe, parts.train, parts.schema, seed=seed)
        # What int8 loses shows in the score, so it is no error here.
        calibration = parts.train if int8 else None
        export = export_c(trained, None, name=name, int8=calibration, max_drop=ANY_DROP, target=target)
        if budget.holds(export):  # trained weights have the last word
            trained.metadata["seen"] = parts.record()
            verdict = judge(trained, parts.test, parts.blocks(), export.outputs if int8 else None)
            return Search(trained, export, best, verdict.evaluation, done, validation, parts, verdict)
    raise ValueError("No trial gave a model: each has diverged or outgrown the budget. Allow more of both.")


def _most_cycles(max_ms: float | None, mhz: float | None, target: str | None) -> float:
    if max_ms is None and mhz is None:
        return math.inf
    if max_ms is None or mhz is None or target is None:
        raise ValueError("A budget in time needs max_ms=, the core as target=, and its clock as mhz=.")
    return 1000 * real_number(max_ms, "max_ms", 1e-9) * real_number(mhz, "mhz", 1e-9)


def _new_study(optuna: Any, base: Recipe, seed: int) -> Any:
    """Its proposals follow from the seed and the scores alone, so that a resumed search repeats them."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32, n_startup_trials=_LEAST_ROUND, constant_liar=True
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    study.enqueue_trial(default_point(base))
    return study


def _round(
    run: Callable[[list[Job]], list[Any]], recipes: list[Recipe], first: int, folds: int, budget: Budget
) -> Iterator[Trial]:
    """The trials of these recipes, numbered from `first`."""
    sizes = run([(shrink_to_budget, recipe, budget) for recipe in recipes])
    recipes = [replace(own, widths=tuple(size["widths"])) for own, size in zip(recipes, sizes, strict=True)]
    fitting = [recipe for recipe, size in zip(recipes, sizes, strict=True) if size["fits"]]
    # Fold by fold, or the workers would all compile the same net's kernels at the same time.
    scores = run([(score_fold, recipe, fold) for fold in range(folds) for recipe in fitting])
    scores_of = {recipe: scores[k :: len(fitting)] for k, recipe in enumerate(fitting)}
    for number, (recipe, size) in enumerate(zip(recipes, sizes, strict=True), first):
        own = scores_of.get(recipe, [])
        mean = fmean(own) if own and None not in own else None
        costs = size["flash_bytes"], size["ram_bytes"], size["cycles"]
        yield Trial(number, recipe, *costs, size["fits"], mean, own)


def _ranked(trials: list[Trial]) -> list[Trial]:
    """The best first, and of equals the smallest."""
    scored = [trial for trial in trials if trial.score is not None]
    return sorted(scored, key=lambda trial: (-(trial.score or 0), trial.flash_bytes))


def _check_any_fits(trials: list[Trial]) -> None:
    if not any(trial.fits for trial in trials):
        least = min(trials, key=lambda trial: trial.flash_bytes)
        raise ValueError(
            f"No model fits the budget. The smallest takes {least.flash_bytes:,} bytes of flash and "
            f"{least.ram_bytes:,} of RAM with its input, and about {least.cycles:,} cycles. Allow more, or "
            "make the samples smaller."
        )
