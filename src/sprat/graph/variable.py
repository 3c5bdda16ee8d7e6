"""An array that a model keeps, with its gradient and its first values."""

import math
import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from sprat.arrays import Array, as_numbers
from sprat.compiler import Shape, aligned_zeros
from sprat.compiler.memory import aligned_copy

Initialiser = Callable[[Shape, int], Any]  # of a shape and a random key
MOST_ELEMENTS = 1 << 30
Made = TypeVar("Made")
_owners: WeakValueDictionary[int, "Variable"] = WeakValueDictionary()  # by the id of an array's memory


class made_once(cached_property[Made]):
    """Threads that come together get the same object, and there is no lock for a fork to inherit."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Variable:
    """Its arrays are made on first use and never move, so compiled programs can hold their addresses."""

    is_reached = False  # whether the last backward pass, or the user since, has given it a gradient

    def __init__(self, shape: Shape, initialiser: Initialiser, *, learned: bool = True) -> None:
        if math.prod(shape) > MOST_ELEMENTS:
            raise ValueError(f"A weight of shape {shape} is past the limit of {MOST_ELEMENTS:,} numbers.")
        self.shape, self.initialiser, self.learned = shape, initialiser, learned
        self.key = 0
        self.origin = os.urandom(8)  # which its copies share
        self.is_settled = False  # once its values have been used or loaded, a new model keeps them

    @made_once
    def array(self) -> Array:
        array = aligned_zeros(self.shape)
        array[...] = self.initialiser(self.shape, self.key)
        _owners[id(array.base)] = self
        return array

    @made_once
    def _grad(self) -> Array:
        return aligned_zeros(self.shape)

    @property
    def grad(self) -> Array:
        """The live gradient. Assigning to it copies into that array."""
        return self._grad

    @grad.setter
    def grad(self, values: object) -> None:
        self._grad[...], self.is_reached = self.fitting(values, "grad"), True

    def has_gradient(self) -> bool:
        """One may also have been written into the live array."""
        self.is_reached = self.is_reached or bool(self._grad.any())
        return self.is_reached

    def fitting(self, values: object, name: str) -> Array:
        if (array := as_numbers(values, name)).shape != self.shape:
            raise ValueError(
                f"The parameter has the shape {self.shape}, so its {name} cannot be {array.shape}."
            )
        return array

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = aligned_copy(value) if name in ("array", "_grad") else value
        if "array" in state:
            _owners[id(self.array.base)] = self

    def take_over(self, array: Array) -> None:
        """Use an aligned array as it is, before anything has been compiled."""
        vars(self).update(array=array, is_settled=True)
        _owners[id(array.base)] = self

    @property
    def is_untouched(self) -> bool:
        """Whether it still has its first values."""
        return "array" not in vars(self) or bool((self.array == self.initialiser(self.shape, self.key)).all())

    def reseed(self, key: int, *, force: bool = False) -> None:
        """Draw the first values from another key. Without `force`, values that are in use or changed stay."""
        if "array" in vars(self) and (force or (not self.is_settled and self.is_untouched)):
            self.array[...] = self.initialiser(self.shape, key)
        self.key = key


def owner_of(array: Array) -> Variable | None:
    """The variable whose memory this is, or is a view of."""
    return _owners.get(id(array.base))
