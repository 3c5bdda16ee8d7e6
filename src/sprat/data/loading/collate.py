"""Stacking samples into a batch."""

import contextlib
import sys
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from sprat.arrays import Array, as_array

_NUMBERS = (int, float, np.number, np.bool_, Number)


def collate(samples: Sequence[Any]) -> Any:
    """Arrays and numbers gain a first axis, tuples and dicts are stacked by field, the rest stay lists.

    >>> collate([{"x": 1, "name": "a"}, {"x": 2, "name": "b"}])
    {'x': array([1, 2]), 'name': ['a', 'b']}
    """
    first = samples[0]
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, (np.ndarray, *_NUMBERS)) or _is_nested_numbers(first):
        return _stacked(samples)
    if isinstance(first, tuple | list):
        kinds = set(map(type, samples))
        if not all(issubclass(kind, tuple | list) for kind in kinds) or len(set(map(len, samples))) > 1:
            raise ValueError(f"One sample of a batch has {len(first)} fields, and another has not.")
        return getattr(first, "_make", tuple)([collate(field) for field in zip(*samples, strict=True)])
    if isinstance(first, Mapping):
        if any(not isinstance(sample, Mapping) or sample.keys() != first.keys() for sample in samples):
            raise ValueError(f"One sample of a batch has the keys {list(first)}, and another has not.")
        return {key: collate([sample[key] for sample in samples]) for key in first}
    if (torch := sys.modules.get("torch")) and isinstance(first, torch.Tensor):
        with contextlib.suppress(RuntimeError, TypeError):  # samples that differ are explained below
            batch = torch.stack(list(samples))
            suits_numpy = batch.is_cpu and batch.dtype != torch.bfloat16
            return batch.numpy(force=True) if suits_numpy else batch
    if hasattr(first, "__array__") or hasattr(first, "__array_interface__"):
        return _stacked([as_array(sample, "A sample") for sample in samples])
    return list(samples)


def _is_nested_numbers(value: object) -> bool:
    return isinstance(value, list) and (
        all(isinstance(item, _NUMBERS) for item in value) or all(map(_is_nested_numbers, value))
    )


def _stacked(samples: Sequence[Any]) -> Array:
    try:
        batch = np.array(samples)
    except ValueError:
        shapes = list(dict.fromkeys(as_array(sample, "A sample").shape for sample in samples))
        raise ValueError(
            f"Samples of the shapes {shapes[:4]} cannot be stacked. Give them one shape, or pass collate=."
        ) from None
    if batch.dtype.kind in "OUS" and np.asarray(samples[0]).dtype.kind not in "OUS":
        raise TypeError("A field holds numbers in some samples of a batch, and text or None in others.")
    return batch
