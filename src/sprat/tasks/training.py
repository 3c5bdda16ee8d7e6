"""`sprat.fit`, which is also the job behind `sprat train`: data in, a scored model out."""

import os
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from sprat.export.stream.settings import NAMES, taken_from
from sprat.files import PathLike, as_path
from sprat.randomness import check_seed
from sprat.tasks.counts import counted
from sprat.tasks.cross_validation import cross_validated
from sprat.tasks.evaluating import judge
from sprat.tasks.events.choosing import settle_stream, wishes
from sprat.tasks.outcome import Outcome
from sprat.tasks.recipes.default import Wanted, learn
from sprat.tasks.report.outputs import check_outputs, write_outputs, write_report
from sprat.tasks.report.scores import figures
from sprat.tasks.sources.folds import MOST_FOLDS, in_folds
from sprat.tasks.sources.given import parts_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts
from sprat.train.history import History

MOST_NETS = 32  # so many of any recipe stay within the layers that a model file may have


class Result(Outcome):
    """A trained `model` and its `evaluation`, with its `recipe`, `history` and the data's `parts`."""

    def report(self, path: PathLike) -> None:
        """Write one HTML page."""
        write_report(self, as_path(path))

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
    folds: int | None = None,
    ensemble: int = 1,
    balance: bool = False,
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
    out, report = (None if path is None else as_path(path) for path in (out, report))
    source, held_out = (as_path(own) if isinstance(own, str | os.PathLike) else None for own in (data, test))
    check_outputs(out, report, [source, held_out])
    stream = taken_from(options)
    wanted = Wanted(
        model, epochs, counted(ensemble, "ensemble", 1, MOST_NETS), bool(balance), check_seed(seed)
    )
    folds = None if folds is None else counted(folds, "folds", 2, MOST_FOLDS)
    parts = parts_of(data, test, DataOptions.of(options, [*signature(fit).parameters, *NAMES]), wanted.seed)
    _check_wanted(parts.schema["task"], wanted, folds, false_alarms)
    parts = in_folds(parts, folds, wanted.seed) if folds else parts
    if on_read:
        on_read(parts)
    stream = wishes(parts.schema, stream)
    if parts.schema["task"] == "anomaly":
        result = _of_normal(parts, false_alarms, stream, wanted)
    else:
        result = _of_net(parts, wanted, stream, say)
    result.title = source.resolve().name if source else result.title
    if out:
        write_outputs(result, out, report)
    elif report:
        result.report(report)
    return result


def _check_wanted(task: str, wanted: Wanted, folds: int | None, false_alarms: float | None) -> None:
    if task == "anomaly":
        for_nets = {
            "model": wanted.model,
            "ensemble": wanted.ensemble > 1,
            "balance": wanted.balance,
            "folds": folds,
        }
        if given := [name for name, value in for_nets.items() if value]:
            raise ValueError(f"task='anomaly' trains no net, so {given[0]}= does not apply.")
    elif false_alarms is not None:
        raise ValueError("false_alarms= is for learning from normal data alone. Add task='anomaly'.")
    if wanted.balance and task == "values":
        raise ValueError("The labels are read as values, so balance= does not apply. See task='classes'.")


def _of_net(
    parts: Parts, wanted: Wanted, stream: Mapping[str, Any], say: Callable[[str], None] | None
) -> Result:
    """The test part is used once, on the finished model."""
    if say and parts.folds:
        say(f"Cross-validating in {parts.folds[0].split.rule}")
    pooled, of_folds = cross_validated(parts, wanted) if parts.folds else (None, {})
    model, recipe, history, trial, twin, val = learn(parts, wanted, say)
    settle_stream(model, stream, twin, val, wanted.seed)
    model.metadata["seen"] = parts.record()
    verdict = pooled if pooled and parts.test is parts.train else judge(model, parts.test, parts.blocks())
    return Result(model, recipe, parts, history, verdict, trial, of_folds)


def _of_normal(parts: Parts, false_alarms: float | None, stream: Mapping[str, Any], wanted: Wanted) -> Result:
    from sprat.tasks.anomalies.learning import learn_normal  # which no net needs

    model, recipe, notes = learn_normal(parts.train, parts.schema, false_alarms, wanted.seed)
    if wanted.epochs:
        notes.append("A normal is learned in one pass, so epochs= has no effect.")
    model.metadata["seen"] = parts.record()
    verdict = judge(model, parts.test, parts.blocks())
    settle_stream(model, stream, None, None, wanted.seed)
    return Result(model, recipe, parts, History(), verdict._replace(notes=notes + verdict.notes), None)
