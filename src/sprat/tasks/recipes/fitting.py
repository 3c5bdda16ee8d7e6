"""Training recipes."""

from collections.abc import Sequence

from sprat.compiler.side_by_side import cores_at_hand
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.running.faults import Diverged
from sprat.nn import Ensemble, Module, Sequential, Standardize
from sprat.nn.shapes import each_shape
from sprat.tasks.recipes.orders import InPortions, Job, Order, Spectra, prepared
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scoring import evaluated
from sprat.train.history import History
from sprat.train.many import fit_many

_COST_OF_SHARING = 1.2  # what threads that share a step lose, beyond the estimate


Fitted = tuple[Sequential, History]
"""The model holds all that it needs to read raw data."""


def fit(
    recipe: Recipe,
    train: Dataset,
    schema: Schema,
    *,
    val: Dataset | None = None,
    scaling: Standardize | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Fitted:
    return fit_each([Order(recipe, train, val, scaling, seed)], schema, threads=threads)[0]


def fit_each(
    orders: Sequence[Order],
    schema: Schema,
    *,
    threads: int | None = None,
    progress: bool = False,
) -> list[Fitted]:
    """One net a core or, where that is quicker, one after the other on all cores.

    An order's `val` only adds to the history.
    """
    threads, spectra = threads or cores_at_hand(), Spectra()
    jobs = [prepared(order, schema, threads, spectra) for order in orders]
    if (len(jobs) > 1 or not progress) and _is_quicker_side_by_side(jobs, threads):
        trainers, data, epochs, val, *_ = map(list, zip(*jobs, strict=True))
        histories = fit_many(trainers, data, epochs, val=val, progress=progress, jobs=threads)
    else:
        histories = [_fit_alone(job, progress) for job in jobs]
    for history in histories:
        if history.error:
            raise Diverged(history.error)
    return [(job.finish(), history) for job, history in zip(jobs, histories, strict=True)]


def as_one(nets: Sequence[Sequential]) -> Module:
    if len(nets) == 1:
        return nets[0]
    model = Ensemble(*nets)
    model.metadata["recipe"] = nets[0].metadata["recipe"] | {"ensemble": len(nets)}
    return model


def _is_quicker_side_by_side(jobs: list[Job], cores: int) -> bool:
    """By the estimate and not by the clock, since it decides the last bits."""
    if any(isinstance(job.data, InPortions) for job in jobs):  # memory holds one portion
        return False
    if len(jobs) == 1 or cores == 1:
        return cores == 1
    loads, together = [0.0] * cores, 0.0
    for job in jobs:
        model, steps = job.trainer.model, job.epochs * len(job.data)
        graph = model.graph(each_shape(model.input_shape))
        alone, shared = (Estimate(graph, 3, n).best(job.batch_size)[0] for n in (1, cores))
        loads[loads.index(min(loads))] += steps * alone
        together += steps * shared
    return max(loads) <= _COST_OF_SHARING * together


def _fit_alone(job: Job, progress: bool) -> History:
    trainer, data, epochs, val, *_ = job
    if not isinstance(data, InPortions) or val is None:
        return trainer.fit(data, epochs, val=val, progress=progress)
    return trainer.fit(
        data,
        epochs,
        callback=lambda history: history.add_validation(evaluated(trainer, val)),
        progress=progress,
    )
