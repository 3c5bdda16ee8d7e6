"""An array's operators and methods, in terms of NumPy's functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

Method = Callable[..., Any]


def _method(function: Method) -> Method:
    return lambda self, *args, **keywords: function(self, *args, **keywords)


def _both(function: Method) -> tuple[Method, Method]:
    return _method(function), lambda self, other: function(other, self)


def _listed(numbers: tuple[Any, ...]) -> Any:
    return numbers[0] if len(numbers) == 1 else numbers


class Operators:
    """`a += b` binds a new value, and `==` is left to subclasses."""

    __add__, __radd__ = _both(np.add)
    __sub__, __rsub__ = _both(np.subtract)
    __mul__, __rmul__ = _both(np.multiply)
    __truediv__, __rtruediv__ = _both(np.divide)
    __floordiv__, __rfloordiv__ = _both(np.floor_divide)
    __mod__, __rmod__ = _both(np.remainder)
    __pow__, __rpow__ = _both(np.power)
    __matmul__, __rmatmul__ = _both(np.matmul)
    __and__, __rand__ = _both(np.bitwise_and)
    __or__, __ror__ = _both(np.bitwise_or)
    __xor__, __rxor__ = _both(np.bitwise_xor)
    __lt__, __gt__ = _both(np.less)
    __le__, __ge__ = _both(np.less_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.logical_not)
    sum, mean, var, std = _method(np.sum), _method(np.mean), _method(np.var), _method(np.std)
    max, min, any, all = _method(np.max), _method(np.min), _method(np.any), _method(np.all)
    squeeze, swapaxes, repeat = _method(np.squeeze), _method(np.swapaxes), _method(np.repeat)
    cumsum, dot, take = _method(np.cumsum), _method(np.dot), _method(np.take)
    argmax, argmin, prod = _method(np.argmax), _method(np.argmin), _method(np.prod)
    cumprod, round = _method(np.cumprod), _method(np.round)
    flatten = ravel = _method(np.ravel)
    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))

    def reshape(self: Any, *shape: Any) -> Any:
        return np.reshape(self, _listed(shape))

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, _listed(axes) if axes else None)

    def clip(self: Any, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)
