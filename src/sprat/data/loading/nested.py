"""The arrays in a sample or a batch, however deep they lie."""

import copy
from collections import UserDict
from collections.abc import Callable
from typing import Any

import numpy as np


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same with a function applied to each array of numbers. Text and other objects stay."""
    if isinstance(value, np.ndarray):
        return function(value) if value.dtype.kind in "fiubc" else value
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([mapped(function, field) for field in value])
    if isinstance(value, dict | UserDict):  # a tokenizer's result, say, keeps its type
        result = copy.copy(value)
        result.update({name: mapped(function, field) for name, field in value.items()})
        return result
    return function(value) if hasattr(value, "pin_memory") and hasattr(value, "dtype") else value


def copied(value: Any) -> Any:
    """The same in memory of its own, which a user's code cannot fill again."""
    return mapped(lambda array: array.copy() if isinstance(array, np.ndarray) else array.clone(), value)
