"""A layer's arrays, and how they get their first values."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.random import default_rng

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape, aligned_zeros
from sprat.compiler.memory import aligned_copy

if TYPE_CHECKING:
    from sprat.nn.layer import Layer

Initialiser = Callable[[Shape, int], Any]  # of a shape and a random key
MOST_ELEMENTS = 1 << 30
Made = TypeVar("Made")


def _constant(number: float, shape: Shape, key: int) -> float:
    return number


def _normal(std: float, shape: Shape, key: int) -> Array:
    return default_rng(key).standard_normal(shape, np.float32) * std


def glorot(shape: Shape, key: int) -> Array:
    return (default_rng(key).random(shape, np.float32) * 2 - 1) * math.sqrt(6 / sum(shape))


def he(shape: Shape, key: int) -> Array:
    return _normal(math.sqrt(2 / math.prod(shape[:-1])), shape, key)


zeros, ones, small = partial(_constant, 0.0), partial(_constant, 1.0), partial(_normal, 0.02)


class made_once(cached_property[Made]):
    """Threads that come together get the same object, and there is no lock for a fork to inherit."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Parameter:
    """Its arrays are made on first use and never move, so compiled programs can hold their addresses."""

    def __init__(self, shape: Shape, initialiser: Initialiser, *, learned: bool = True) -> None:
        if math.prod(shape) > MOST_ELEMENTS:
            raise ValueError(f"A weight of shape {shape} is past the limit of {MOST_ELEMENTS:,} numbers.")
        self.shape, self.initialiser, self.learned = shape, initialiser, learned
        self.key = 0

    @made_once
    def value(self) -> Array:
        value = aligned_zeros(self.shape)
        value[...] = self.initialiser(self.shape, self.key)
        return value

    @made_once
    def grad(self) -> Array:
        return aligned_zeros(self.shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            {name: aligned_copy(v) if name in ("value", "grad") else v for name, v in state.items()}
        )

    @property
    def is_untouched(self) -> bool:
        """Whether it still has its first values."""
        return "value" not in vars(self) or bool((self.value == self.initialiser(self.shape, self.key)).all())

    def reseed(self, key: int) -> None:
        """Draw the first values from another key, unless someone has already changed them."""
        if "value" in vars(self) and self.is_untouched:
            self.value[...] = self.initialiser(self.shape, key)
        self.key = key


class Weight:
    """Shows the parameter of the same name as a live array, or None if the layer goes without it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, layer: None, owner: type) -> Weight: ...
    @overload
    def __get__(self, layer: Layer, owner: type) -> Any: ...
    def __get__(self, layer: Layer | None, owner: type) -> Any:
        if layer is None:
            return self
        return layer._declared[self.name].value if self.name in layer._declared else None

    def __set__(self, layer: Layer, values: object) -> None:
        array, parameter = as_numbers(values, self.name), layer._declared.get(self.name)
        if parameter is None or array.shape != parameter.shape:
            wanted = f"a {self.name} of shape {parameter.shape}" if parameter else f"no {self.name}"
            raise ValueError(f"{layer!r} has {wanted}, so it cannot take one of shape {array.shape}.")
        parameter.value[...] = array
