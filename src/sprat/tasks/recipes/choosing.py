"""Choosing among recipes by trials on one validation part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.nn import Module, Sequential, Standardize
from sprat.tasks.recipes import signals
from sprat.tasks.recipes.fitting import fit_each
from sprat.tasks.recipes.loudness import Loudness
from sprat.tasks.recipes.orders import Order
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.recipes.scoring import class_weights, score
from sprat.train.history import History

LEAST_TO_COMPARE_ON = 20
_TRIAL_SHARE = 6  # augmentations are compared in a sixth of the epochs
# Each margin is the share of the usual choice's loss that a rival must stay below.
_CLIPPING_MARGIN = 0.95
_AUGMENTATION_MARGIN = 0.8  # short trials understate what an augmentation gains, so it has to do clear harm
_SWINGS_MARGIN = 0.95  # but quick swings are often told by their pitch, which a warp changes
_LOUDNESS_MARGIN = 0.9


class Choice(NamedTuple):
    recipe: Recipe
    history: History | None = None
    """Of its trial, if it has had one."""
    net: Sequential | None = None
    """The trial's, which has not been trained on the validation part."""


@dataclass(frozen=True)
class Trials:
    """Nets are trained on `train`, and compared on `val`."""

    train: Dataset
    val: Dataset
    schema: Schema
    seed: int
    tell: Callable[[str], None]

    @property
    def are_telling(self) -> bool:
        """Whether `val` is large enough for small differences."""
        return len(self.val) >= LEAST_TO_COMPARE_ON

    def _order(self, recipe: Recipe, scaling: Standardize | None, *, with_curves: bool = False) -> Order:
        return Order(recipe, self.train, self.val if with_curves else None, scaling, self.seed)

    def _loss(self, net: Module, recipe: Recipe) -> float:
        return score(net, self.val, weights=class_weights(recipe, self.val)).loss

    def _losses(self, *orders: Order) -> list[float]:
        return [self._loss(net, orders[0].recipe) for net, _ in fit_each(orders, self.schema)]

    def favour_convolutions(self, cnn: Recipe, mlp: Recipe, scaling: Standardize, are_smooth: bool) -> bool:
        """Smooth rows do unless a trial clearly says no, and others only if it clearly says yes."""
        mlp = replace(mlp, label_smoothing=cnn.label_smoothing)  # which keeps a loss from 0
        of_cnn, of_mlp = self._losses(self._order(_short(cnn), scaling), self._order(mlp, scaling))
        if are_smooth:
            return _AUGMENTATION_MARGIN * of_cnn < of_mlp
        return of_cnn < _AUGMENTATION_MARGIN * of_mlp

    def best_scaling(self, wide: Standardize, tight: Standardize, recipe: Recipe) -> Standardize:
        """A long tail may be noise that drowns the other values, or it may be the signal."""
        of_wide, of_tight = self._losses(
            self._order(_short(recipe), wide), self._order(_short(recipe), tight)
        )
        return tight if of_tight < _CLIPPING_MARGIN * of_wide else wide

    def best_recipe(self, recipes: Sequence[Recipe], scaling: Standardize, *, swings: bool = False) -> Choice:
        """The first two are tried together, and the others only if the second does not beat the first."""
        first = recipes[0]
        # A short trial would hide that a net learns the noise of a raw signal by heart.
        is_brief = first.is_augmented and first.spectra == recipes[-1].spectra
        tried: list[tuple[float, Choice]] = []
        for some in filter(None, (recipes[:2], recipes[2:])):
            orders = [
                self._order(_short(own) if is_brief else own, scaling, with_curves=True) for own in some
            ]
            for recipe, (net, history) in zip(some, fit_each(orders, self.schema), strict=True):
                margin = _margin(first, recipe, swings) if is_brief else 1
                tried.append((self._loss(net, recipe) / margin, Choice(recipe, history, net)))
            if tried[-1][0] < tried[0][0]:
                break
        return min(tried, key=lambda each: each[0])[1]

    def raw_or_spectra(self, raw: Recipe, spectra: Recipe, scaling: Standardize) -> Choice:
        self.tell(f"Comparing spectra with the raw signal on {len(self.val):,} validation samples")
        # A large set is not learnt by heart, so its trial need not be long.
        epochs = max(signals.cheap_epochs(len(self.train), self.schema), _short(raw).epochs)
        choice = self.best_recipe([replace(raw, epochs=min(epochs, raw.epochs)), spectra], scaling)
        return choice if choice.recipe == spectra else choice._replace(recipe=raw)

    def with_loudness_if_needed(self, choice: Choice) -> Choice:
        """Of a recipe for sound. The gain is so large where there is one, that a small `val` shows it."""
        loudness, usual = Loudness(self.train, self.schema), choice.recipe
        if not loudness.tells_labels:
            return choice
        net = choice.net or fit_each([self._order(_short(usual), None)], self.schema)[0][0]
        if not loudness.beats(net, self.val):
            return choice
        self.tell("Comparing nets with and without loudness, which may tell the labels")
        rival = loudness.kept_in(usual)
        order = self._order(_short(rival), None, with_curves=True)
        ((rival_net, history),) = fit_each([order], self.schema)
        is_better = self._loss(rival_net, rival) < _LOUDNESS_MARGIN * self._loss(net, usual)
        return Choice(rival, history, rival_net) if is_better else choice


def _short(recipe: Recipe) -> Recipe:
    return replace(recipe, epochs=-(-recipe.epochs // _TRIAL_SHARE))


def _margin(first: Recipe, rival: Recipe, swings: bool) -> float:
    if swings and first.warp and not rival.warp:
        return _SWINGS_MARGIN
    return 1 if rival == first else _AUGMENTATION_MARGIN
