"""A model's weights, and how they get their first values."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.random import default_rng

from sprat.arrays import Array, as_float32, as_numbers
from sprat.compiler import Shape
from sprat.graph.running.programs import Edits
from sprat.graph.tracing.operators import Method, Operators
from sprat.graph.tracing.symbol import symbol, tracing
from sprat.graph.variable import Initialiser, Variable, owner_of


def _constant(values: Any, shape: Shape, key: int) -> Any:
    return values


def normal(std: float, shape: Shape, key: int) -> Array:
    return default_rng(key).standard_normal(shape, np.float32) * std


def uniform(limit: float, shape: Shape, key: int) -> Array:
    return (default_rng(key).random(shape, np.float32) * 2 - 1) * limit


def glorot(shape: Shape, key: int) -> Array:
    return uniform(math.sqrt(6 / sum(shape)), shape, key)


def he(shape: Shape, key: int) -> Array:
    return normal(math.sqrt(2 / math.prod(shape[:-1])), shape, key)


zeros, ones, small = partial(_constant, 0.0), partial(_constant, 1.0), partial(normal, 0.02)


def _values(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(map(_values, argument))
    return argument.value if isinstance(argument, Parameter) else argument


def _in_place(function: Method) -> Method:
    def change(parameter: Parameter, other: Any) -> Any:
        if tracing.get():
            return function(parameter, other)
        parameter.value = function(parameter, other)
        return parameter

    return change


class Parameter(Variable, Operators):
    """A weight of your own, which starts as a float32 copy of `array`. Formulas use it as an array.

    >>> gain = Parameter([1, 2])
    >>> (gain * 3).tolist(), gain.grad.tolist()
    ([3.0, 6.0], [0.0, 0.0])

    Given an `initialiser`, a function of the shape and a random key, `array` is only that shape.
    """

    def __init__(self, array: Any, initialiser: Initialiser | None = None, *, learned: bool = True) -> None:
        if initialiser is None:
            first = as_float32(as_numbers(array, "A parameter"))
            if not (first.size and np.isfinite(first).all()):
                raise ValueError("A parameter needs at least one value, and all of them finite.")
            array, initialiser = first.shape, partial(_constant, first)
        super().__init__(array, initialiser, learned=learned)

    @property
    def value(self) -> Any:
        """The live array. Assigning to it copies into that array."""
        return symbol(self) if tracing.get() else self.array

    @value.setter
    def value(self, values: object) -> None:
        self.array[...] = self.fitting(values, "value")

    @property
    def trainable(self) -> bool:
        """Set it to False to freeze the parameter. Its value may then change without a new compilation."""
        return self.learned

    @trainable.setter
    def trainable(self, learns: bool) -> None:
        self.learned = bool(learns)
        Edits.count += 1

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> Any:
        """Of the values, but among parameters of the identity."""
        return self is other if isinstance(other, Variable | None) else self.value == other

    def __ne__(self, other: object) -> Any:
        return self is not other if isinstance(other, Variable | None) else self.value != other

    __hash__ = Variable.__hash__

    def __getitem__(self, key: Any) -> Any:
        return self.value[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        self.value[key] = values

    def __float__(self) -> float:
        return float(self.value.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return function(*_values(args), **{name: _values(value) for name, value in keywords.items()})

    def __repr__(self) -> str:
        return f"Parameter(shape={self.shape})"


def weight_and_bias(shape: Shape, initialiser: Initialiser, has_bias: bool) -> dict[str, Parameter]:
    """A product's parameters. The weight's last axis is that of the outputs."""
    weight = Parameter(shape, initialiser)
    return {"weight": weight, "bias": Parameter(shape[-1:], zeros)} if has_bias else {"weight": weight}


class Weight:
    """Shows a layer's parameter of the same name by its `value`, or None if the layer goes without it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, layer: None, owner: type) -> Weight: ...
    @overload
    def __get__(self, layer: Any, owner: type) -> Any: ...
    def __get__(self, layer: Any, owner: type) -> Any:
        if layer is None:
            return self
        return layer._declared[self.name].value if self.name in layer._declared else None

    def __set__(self, layer: Any, values: object) -> None:
        array, parameter = as_numbers(values, self.name), layer._declared.get(self.name)
        if parameter is None or array.shape != parameter.shape:
            wanted = f"a {self.name} of shape {parameter.shape}" if parameter else f"no {self.name}"
            raise ValueError(f"{layer!r} has {wanted}, so it cannot take one of shape {array.shape}.")
        parameter.array[...] = array
        if source := owner_of(array):  # the two stay equal when a model takes them in
            source.is_settled = parameter.is_settled = True
