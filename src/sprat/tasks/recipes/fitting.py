"""Training one recipe, and scoring the result."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np

from sprat.arrays import Storage
from sprat.data import DataLoader, Dataset, Subset, TensorDataset
from sprat.data.tables import Schema
from sprat.nn import Module, Sequential, Standardize
from sprat.randomness import Stream, derive
from sprat.samples import storage_of
from sprat.tasks.recipes.fronts import front_of
from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.recipes.kinds import build
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import TAIL, Spread, fit_scalings, spreads_of, without_codes, without_garbage
from sprat.tasks.recipes.signals import as_one_channel, suited, whiten, with_room_to_turn
from sprat.tasks.sources.portions import portion, portion_count, runs
from sprat.train.evaluation import Evaluation
from sprat.train.feed import Feed, Stretch
from sprat.train.history import History
from sprat.train.optimizers import Adam, AdamW
from sprat.train.schedules import Cosine
from sprat.train.trainer import Trainer

LOSSES = {"classes": "cross_entropy", "binary": "binary_cross_entropy", "values": "mse"}
WARMUP = 0.15


def fit(
    recipe: Recipe,
    train: Dataset,
    schema: Schema,
    *,
    val: Dataset | None = None,
    scaling: Standardize | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> tuple[Sequential, History]:
    """A model that holds all it needs to read raw data. `val` only adds to the history."""
    if not schema["classes"] and (found := without_codes(train)):
        train = Subset(train, found[0])
    if not schema["classes"] and (kept := without_garbage(train)) is not None:
        train = Subset(train, kept)
    if front := front_of(recipe, schema):
        train, val = front.of(train, training=True), val and front.of(val)
        schema, scaling = front.inner_schema, None
    shape, classes, count = tuple(schema["sample_shape"]), schema["classes"], portion_count(train)
    scale = None if classes else _target_scale(portion(train, 0, count))
    scaling = fit_scalings(train, schema)[0] if scaling is None else scaling
    if recipe.model == "cnn1d" and len(shape) == 1:
        scaling = as_one_channel(scaling)
    recipe = suited(recipe, scaling)
    if recipe.rotation and scaling.low is not None:
        scaling = with_room_to_turn(scaling, recipe.rotation)
    model = build(recipe, scaling, shape, len(scale.mean if scale else classes), seed)
    if recipe.model == "cnn1d" and not front:
        whiten(model, train)
    batch_size = min(recipe.batch_size, len(train) // count)
    trainer = Trainer(
        model,
        AdamW(Cosine(recipe.lr, WARMUP), recipe.weight_decay, (0.9, recipe.beta2)),
        LOSSES[schema["task"]],
        threads=threads,
        seed=seed,
        label_smoothing=recipe.label_smoothing if classes else 0.0,
    )
    transforms = recipe.transforms(shape, scaling.std)

    def loader(number: int, key: int) -> DataLoader:
        part = _scaled(portion(train, number, count), scale)
        return DataLoader(part, batch_size, True, seed=key, transform=transforms)

    def validate(history: History) -> None:
        if val is not None:
            history.add_validation(_evaluated(trainer, val))

    val = None if val is None else _scaled(val, scale)
    if count == 1:
        history = trainer.fit(loader(0, seed), recipe.epochs, val=val, progress=progress)
    else:
        feed = _InPortions(train, count, batch_size, loader, seed)
        history = trainer.fit(feed, recipe.epochs, callback=validate, progress=progress)
    if scale:
        mean, std = scale.mean, scale.std
        last = model[-1]
        last.weight[...], last.bias[...] = last.weight * std, last.bias * std + mean
    if front:
        model, schema = front.before(model), front.schema
    model.classes = classes
    model.metadata |= {
        "data": schema,
        "input": describe_input(schema),
        "recipe": asdict(recipe) | {"widths": list(recipe.widths), "seed": seed},
    }
    return model, history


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
    storage = _stored(train)
    y = storage.fields[1].take(storage.locate(slice(None))).reshape(len(train), -1).astype(np.float64)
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


def score(model: Module, dataset: Dataset, threads: int | None = None) -> Evaluation:
    """The plain loss, without label smoothing, and for regression in the target's own unit."""
    return _evaluated(Trainer(model, Adam(), LOSSES[model.task], threads=threads), dataset)


def _evaluated(trainer: Trainer, dataset: Dataset) -> Evaluation:
    results = [trainer.evaluate(run) for run in runs(dataset)]
    targets, predictions = (
        np.concatenate([vars(r)[name] for r in results]) for name in ("targets", "predictions")
    )
    loss = sum(result.loss * len(result.targets) for result in results) / len(targets)
    return replace(results[0], loss=loss, targets=targets, predictions=predictions)
