"""Training recipes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Storage
from sprat.compiler.side_by_side import cores_at_hand
from sprat.compiler.target import host_target
from sprat.data import DataLoader, Dataset, Subset, TensorDataset
from sprat.data.tables import Schema
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.running.faults import Diverged
from sprat.nn import Clip, Ensemble, Lambda, Module, Sequential, Standardize
from sprat.nn.shapes import each_shape
from sprat.randomness import Stream, derive
from sprat.samples import storage_of
from sprat.tasks.recipes import columns, tables
from sprat.tasks.recipes.fronts import Front, front_of
from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.recipes.kinds import build
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import (
    TAIL,
    Spread,
    fit_scalings,
    spreads_of,
    targets_of,
    without_codes,
    without_garbage,
)
from sprat.tasks.recipes.scoring import LOSSES, class_weights, evaluated
from sprat.tasks.recipes.signals import as_one_channel, suited, whiten, with_room_to_turn
from sprat.tasks.sources.portions import portion, portion_count
from sprat.train.feed import Feed, Stretch
from sprat.train.history import History
from sprat.train.many import fit_many
from sprat.train.optimizers import AdamW
from sprat.train.schedules import Cosine
from sprat.train.trainer import Trainer

WARMUP = 0.15
_LEAST_SHARE = 1e-4  # of the mean, that a log link predicts
_COST_OF_SHARING = 1.2  # what threads that share a step lose, beyond the estimate


class Order(NamedTuple):
    """One net to train."""

    recipe: Recipe
    train: Dataset
    val: Dataset | None = None
    scaling: Standardize | None = None
    seed: int = 0


Fitted = tuple[Sequential, History]
"""The model holds all that it needs to read raw data."""


class _Job(NamedTuple):
    trainer: Trainer
    data: Any
    epochs: int
    val: Dataset | None
    batch_size: int
    finish: Callable[[], Sequential]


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
    patience: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> list[Fitted]:
    """One net a core or, where that is quicker, one after the other on all cores.

    Without `patience`, `val` only adds to the history. With it, a net ends with its best epoch's weights.
    """
    threads, spectra = threads or cores_at_hand(), _Spectra()
    jobs = [_prepared(order, schema, threads, spectra) for order in orders]
    if (len(jobs) > 1 or not progress) and _is_quicker_side_by_side(jobs, threads):
        trainers, data, epochs, val, *_ = map(list, zip(*jobs, strict=True))
        histories = fit_many(
            trainers, data, epochs, val=val, patience=patience, progress=progress, jobs=threads
        )
    else:
        histories = [_fit_alone(job, patience, progress) for job in jobs]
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


def _is_quicker_side_by_side(jobs: list[_Job], cores: int) -> bool:
    """By the estimate and not by the clock, since it decides the last bits."""
    if any(isinstance(job.data, _InPortions) for job in jobs):  # memory holds one portion
        return False
    if len(jobs) == 1 or cores == 1:
        return cores == 1
    loads, together = [0.0] * cores, 0.0
    for job in jobs:
        model, steps = job.trainer.model, job.epochs * len(job.data)
        graph = model.graph(each_shape(model.input_shape))
        alone, shared = (Estimate(graph, 3, n, host_target()).best(job.batch_size)[0] for n in (1, cores))
        loads[loads.index(min(loads))] += steps * alone
        together += steps * shared
    return max(loads) <= _COST_OF_SHARING * together


def _fit_alone(job: _Job, patience: int | None, progress: bool) -> History:
    trainer, data, epochs, val, *_ = job
    if not isinstance(data, _InPortions) or val is None:
        return trainer.fit(data, epochs, val=val, patience=patience, progress=progress)
    if patience is not None:  # which watches as many samples as memory holds
        return trainer.fit(
            data, epochs, val=portion(val, 0, portion_count(val)), patience=patience, progress=progress
        )
    return trainer.fit(
        data,
        epochs,
        callback=lambda history: history.add_validation(evaluated(trainer, val)),
        progress=progress,
    )


class _Spectra(dict[tuple[str, Dataset, bool], Dataset]):
    """Nets that read the same data share them."""

    def of(self, front: Front, recipe: Recipe, dataset: Dataset, *, training: bool = False) -> Dataset:
        if (key := (recipe.spectra, dataset, training)) not in self:
            self[key] = front.of(dataset, training=training)
        return self[key]


def _prepared(order: Order, raw_schema: Schema, threads: int, spectra: _Spectra) -> _Job:
    (recipe, train, val, scaling, seed), schema = order, raw_schema
    if not schema["classes"] and (found := without_codes(train)):
        train = Subset(train, found[0])
    if not schema["classes"] and (kept := without_garbage(train)) is not None:
        train = Subset(train, kept)
    if front := front_of(recipe, schema):
        train, val = spectra.of(front, recipe, train, training=True), val and spectra.of(front, recipe, val)
        schema, scaling = front.inner_schema, None
    shape, classes, count = tuple(schema["sample_shape"]), schema["classes"], portion_count(train)
    scale = None if classes else _target_scale(portion(train, 0, count))
    scaling = fit_scalings(train, schema)[0] if scaling is None else scaling
    if recipe.model == "cnn1d" and len(shape) == 1:
        scaling = as_one_channel(scaling)
    recipe = suited(recipe, scaling)
    if recipe.rotation and scaling.low is not None:
        scaling = with_room_to_turn(scaling, recipe.rotation)
    encoders = columns.layers(recipe, scaling, train, schema)
    model = build(recipe, scaling, shape, len(scale.mean if scale else classes), seed, encoders)
    weights = None if recipe.teachers else class_weights(recipe, train)
    is_of_rows = raw_schema["kind"] in tables.KINDS and not (front or recipe.model == "cnn1d")
    if classes and is_of_rows and not (recipe.balance or recipe.teachers):
        tables.start_at_shares(model, train)
    if scale and recipe.log_link:
        scale = scale._replace(mean=0 * scale.mean, std=np.maximum(scale.mean, 1e-3 * scale.std))
    if recipe.model == "cnn1d" and not front:
        whiten(model, train)
    batch_size = min(recipe.batch_size, len(train) // count)
    trainer = Trainer(
        model,
        AdamW(Cosine(recipe.lr, WARMUP), recipe.weight_decay, (0.9, recipe.beta2)),
        "poisson" if recipe.log_link else LOSSES[schema["task"]],
        threads=threads,
        seed=seed,
        # What smoothing gives a rare class would be multiplied by its weight, and outweigh the labels.
        label_smoothing=recipe.label_smoothing if classes and not recipe.balance else 0.0,
        class_weights=weights,
    )
    transforms = recipe.transforms(shape, scaling.std)

    def loader(number: int, key: int) -> DataLoader:
        part = _scaled(portion(train, number, count), scale)
        return DataLoader(part, batch_size, True, seed=key, transform=transforms)

    def finish() -> Sequential:
        if scale and recipe.log_link:
            model[-1].bias[...] += np.log(scale.std)
            model.add(Clip(float(np.log(_LEAST_SHARE * scale.std.min())), float(np.log(scale.high.max()))))
            model.add(Lambda(np.exp))
        elif scale:
            last = model[-1]
            last.weight[...], last.bias[...] = last.weight * scale.std, last.bias * scale.std + scale.mean
        whole = front.before(model) if front else model
        whole.classes = classes
        whole.metadata |= {
            "data": raw_schema,
            "input": describe_input(raw_schema),
            "recipe": recipe.json() | {"seed": seed},
        }
        return whole

    data = loader(0, seed) if count == 1 else _InPortions(train, count, batch_size, loader, seed)
    return _Job(
        trainer, data, recipe.epochs, None if val is None else _scaled(val, scale), batch_size, finish
    )


class _InPortions(Feed):
    """An epoch is a loader for each portion in turn, so that little of the data is in memory."""

    def __init__(
        self, train: Dataset, count: int, batch_size: int, loader: Callable[[int, int], DataLoader], seed: int
    ) -> None:
        super().__init__(train, batch_size, None, seed)
        self._count, self._loader = count, loader
        self.native = False  # so each portion is checked when it arrives
        self.n_batches = sum(-(-len(range(k, len(train), count)) // batch_size) for k in range(count))

    def epoch(self, number: int) -> Iterator[Stretch]:
        for k in range(self._count):
            key = derive(self.seed, Stream.SHUFFLE, number, k) >> 1
            yield from Feed(self._loader(k, key), None, None, self.seed).epoch(0)


def _target_scale(train: Dataset) -> Spread:
    y = targets_of(train)
    if not np.isfinite(y).all():
        raise ValueError("The targets hold NaN or an infinite value. Drop those samples first.")
    scale = spreads_of(y[:, None], codes=max(TAIL, 2 / len(y)))[0]
    return scale._replace(std=np.where(scale.high > scale.low, scale.std, 1))


def _scaled(dataset: Dataset, scale: Spread | None) -> Dataset:
    if scale is None:
        return dataset
    storage = _stored(dataset)
    x, (y, _) = storage.fields
    mean, std, low, high = (part.astype(np.float32) for part in scale)
    whole = TensorDataset(x, (y.reshape(len(y), -1).clip(low, high) - mean) / std)
    return whole if storage.rows is None else Subset(whole, storage.rows)


def _stored(dataset: Dataset) -> Storage:
    storage = storage_of(dataset)
    assert storage is not None  # only images can be without, and they have classes
    return storage
