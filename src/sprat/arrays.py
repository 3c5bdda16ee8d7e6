"""Turning what users pass into checked arrays and numbers."""

import math
import numbers
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sprat.compiler import ANY, U8, Tensor, slot

Array = NDArray[Any]
_LARGEST = float(np.finfo(np.float32).max)


def as_array(values: object, name: str = "The input") -> Array:
    """A NumPy view of an array, data frame or CPU tensor, or an array of a list."""
    if type(values) is np.ndarray:
        return values
    if _is_masked(values):
        raise ValueError(f"{name} has masked values. Fill them in or drop those samples.")
    if is_sparse(values):
        raise TypeError(f"{name} is a sparse matrix. Give its toarray(), or use sprat.sklearn's estimators.")
    if hasattr(values, "detach"):  # PyTorch refuses to show a tensor that has a gradient
        values = values.detach()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a regular array: {error}") from None


def is_sparse(values: object) -> bool:
    """Whether it is one of SciPy's sparse matrices, which takes no import of SciPy."""
    return hasattr(type(values), "tocsr")


def _is_masked(values: object) -> bool:
    if isinstance(values, list | tuple) and values and hasattr(values[0], "shape"):
        return any(map(_is_masked, values))
    # NumPy imports `ma` when it is first named, which takes time.
    return isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values)


def as_numbers(values: object, name: str = "The input") -> Array:
    """As `as_array`, for real numbers only."""
    array = as_array(values, name)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "O":  # what a frame with columns of several types becomes
        for item in array.flat:
            if not isinstance(item, numbers.Real | np.bool_):
                raise TypeError(f"{name} must hold real numbers, but has {item!r:.100}.")
        return as_float32(array, name)
    raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")


def as_float32(array: Array, name: str = "The input") -> Array:
    """A value past float32's range becomes infinite, which kernels notice and trace back to its sample."""
    try:
        with np.errstate(over="ignore"):
            return array.astype(np.float32)
    except OverflowError:
        raise ValueError(f"{name} has a whole number that is too large for a float.") from None


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return operator.index(value)


def real_number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    number = value if isinstance(value, int) else float(value)  # float() refuses a huge int
    if not (least <= number <= most and abs(number) <= _LARGEST):  # kernels compute in float32
        raise ValueError(f"{name} must be a finite number from {least:g} to {most:g}, not {value}.")
    return float(number)


def class_list(classes: Any) -> list[Any]:
    """Names in the order of their labels, as plain Python values."""
    is_ordered = isinstance(classes, Iterable) and not isinstance(classes, Mapping | set | frozenset)
    names = list(classes) if is_ordered else []
    if not (is_ordered and all(isinstance(name, Hashable) for name in names)):
        raise TypeError(
            f'`classes` must be a flat list of names, such as ["no", "yes"], not {classes!r:.80}.'
        )
    return [name.item() if isinstance(name, np.generic) else name for name in names]


def stored_classes(classes: Any) -> list[Any] | None:
    """Those from a file, where JSON has made a list of each name that was a tuple."""
    if classes is None:
        return None
    return class_list([tuple(name) if isinstance(name, list) else name for name in classes])


class Field(NamedTuple):
    """One part of every sample, as it lies in memory: the values of row i are `array[i] / divisor`.

    A divisor lets pixels stay uint8 until a batch of them is needed.
    """

    array: Array
    divisor: float = 1.0

    def take(self, rows: Any) -> Any:
        values = self.array[rows]
        return values if self.divisor == 1 else np.divide(values, self.divisor, dtype=np.float32)

    @property
    def is_native(self) -> bool:
        """Whether kernels can read the array where it lies."""
        array = self.array
        return array.dtype.char in "?bBhHiIlLqQfd" and array.dtype.isnative and array.flags.aligned

    def slot(self) -> Tensor:
        """A place in a program for this array, and for any other that differs only in length."""
        array = self.array
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return slot((ANY, *array.shape[1:]), U8 if array.dtype == bool else array.dtype, strides)


class Storage(NamedTuple):
    """A data set that lies in arrays. Sample i is row `rows[i]` of each field; None means row i."""

    fields: tuple[Field, ...]
    rows: NDArray[np.int64] | None = None
    n_inputs: int = 1
    is_nested: bool = False
    """Whether a sample is `(inputs, targets)` with several of either, and not a flat tuple of its fields."""

    @property
    def inputs(self) -> tuple[Field, ...]:
        return self.fields[: self.n_inputs]

    @property
    def targets(self) -> tuple[Field, ...]:
        return self.fields[self.n_inputs :]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of a sample's inputs."""
        return tuple([field.array.shape[1:] for field in self.inputs])

    def arranged(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """One value for each field, in the form of a sample."""
        if not self.is_nested:
            return tuple(values)
        sides = values[: self.n_inputs], values[self.n_inputs :]
        return tuple([side[0] if len(side) == 1 else tuple(side) for side in sides if len(side)])

    @property
    def n_samples(self) -> int:
        return len(self.fields[0].array if self.rows is None else self.rows)

    def locate(self, samples: Any) -> Any:
        return samples if self.rows is None else self.rows[samples]
