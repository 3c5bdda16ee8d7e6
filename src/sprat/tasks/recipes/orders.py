"""From the order for a net to its trainer and its data."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sprat.compiler import Shape
from sprat.data import DataLoader, Dataset
from sprat.data.tables import Schema
from sprat.nn import Sequential, Standardize
from sprat.randomness import Stream, derive
from sprat.tasks.recipes import columns, tables
from sprat.tasks.recipes.fronts import Front, front_of
from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.recipes.kinds import build
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scaling import fit_scalings
from sprat.tasks.recipes.scoring import LOSSES, class_weights
from sprat.tasks.recipes.signals import as_one_channel, suited, whiten, with_room_to_turn
from sprat.tasks.recipes.targets import TargetScale, with_true_targets
from sprat.tasks.sources.portions import portion, portion_count
from sprat.train.feed import Feed, Stretch
from sprat.train.optimizers import AdamW
from sprat.train.schedules import Cosine
from sprat.train.trainer import Trainer

_WARMUP = 0.15


class Order(NamedTuple):
    """One net to train."""

    recipe: Recipe
    train: Dataset
    val: Dataset | None = None
    scaling: Standardize | None = None
    seed: int = 0


class Job(NamedTuple):
    trainer: Trainer
    data: Any
    epochs: int
    val: Dataset | None
    batch_size: int
    finish: Callable[[], Sequential]
    """Gives the trained net all that it needs to read raw data."""


class Spectra(dict[tuple[str, Dataset, bool], Dataset]):
    """Nets that read the same data share them."""

    def of(self, front: Front, recipe: Recipe, dataset: Dataset, *, training: bool = False) -> Dataset:
        if (key := (recipe.spectra, dataset, training)) not in self:
            self[key] = front.of(dataset, training=training)
        return self[key]


def prepared(order: Order, raw_schema: Schema, threads: int, spectra: Spectra) -> Job:
    (recipe, train, val, scaling, seed), schema, classes = order, raw_schema, raw_schema["classes"]
    if not classes:
        train = with_true_targets(train)
    if front := front_of(recipe, schema):
        train = spectra.of(front, recipe, train, training=True)
        val = None if val is None else spectra.of(front, recipe, val)
        schema, scaling = front.inner_schema, None
    shape, portions = tuple(schema["sample_shape"]), portion_count(train)
    targets = None if classes else TargetScale.of(portion(train, 0, portions), recipe.log_link)
    recipe, scaling = _with_scaling(recipe, scaling or fit_scalings(train, schema)[0], shape)
    outputs = len(targets.spread.mean if targets else classes)
    net = build(recipe, scaling, shape, outputs, seed, columns.layers(recipe, scaling, train, schema))
    if not front:
        _start_from_data(net, recipe, train, schema)
    trainer = Trainer(
        net,
        AdamW(Cosine(recipe.lr, _WARMUP), recipe.weight_decay, (0.9, recipe.beta2)),
        "poisson" if recipe.log_link else LOSSES[schema["task"]],
        threads=threads,
        seed=seed,
        # What smoothing gives a rare class would be multiplied by its weight, and outweigh the labels.
        label_smoothing=recipe.label_smoothing if classes and not recipe.balance else 0.0,
        class_weights=None if recipe.teachers else class_weights(recipe, train),
    )
    batch_size = min(recipe.batch_size, len(train) // portions)
    transforms = recipe.transforms(shape, scaling.std)

    def loader(number: int, key: int) -> DataLoader:
        part = portion(train, number, portions)
        part = targets.scaled(part) if targets else part
        return DataLoader(part, batch_size, shuffle=True, seed=key, transform=transforms)

    def finish() -> Sequential:
        if targets:
            targets.undo_in(net)
        model = front.before(net) if front else net
        model.classes = classes
        model.metadata |= {
            "data": raw_schema,
            "input": describe_input(raw_schema),
            "recipe": recipe.json() | {"seed": seed},
        }
        return model

    data = loader(0, seed) if portions == 1 else InPortions(train, portions, batch_size, loader, seed)
    if targets and val is not None:
        val = targets.scaled(val)
    return Job(trainer, data, recipe.epochs, val, batch_size, finish)


def _with_scaling(recipe: Recipe, scaling: Standardize, shape: Shape) -> tuple[Recipe, Standardize]:
    """Each as it suits the other."""
    if recipe.model == "cnn1d" and len(shape) == 1:
        scaling = as_one_channel(scaling)
    recipe = suited(recipe, scaling)
    if recipe.rotation and scaling.low is not None:
        scaling = with_room_to_turn(scaling, recipe.rotation)
    return recipe, scaling


def _start_from_data(net: Sequential, recipe: Recipe, train: Dataset, schema: Schema) -> None:
    if recipe.model == "cnn1d":
        whiten(net, train)
    elif schema["classes"] and schema["kind"] in tables.KINDS and not (recipe.balance or recipe.teachers):
        tables.start_at_shares(net, train)


class InPortions(Feed):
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
