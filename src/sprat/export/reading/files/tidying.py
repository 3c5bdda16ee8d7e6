"""Making layers of what a file spells out, so that they fuse, learn and have an int8 form."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sprat import nn
from sprat.export.reading.files.arithmetic import ByChannel
from sprat.export.reading.files.layers import holding
from sprat.export.reading.steps import Step, between
from sprat.export.reading.views import before_reshapes

_PRODUCTS = nn.Dense, nn.Conv1D, nn.Conv2D, nn.ConvTranspose1D, nn.ConvTranspose2D


class _Scaling(NamedTuple):
    """clip(x, low, high) * gain + shift."""

    gain: Any = 1.0
    shift: Any = 0.0
    low: Any = None
    high: Any = None


def tidied(inputs: Sequence[Step], outputs: Sequence[Step]) -> list[Step]:
    """The outputs, after the steps before them have been changed in place."""
    outputs = list(map(_without_idle_reshapes, outputs))
    for step in between(inputs, outputs):
        step.inputs = tuple(map(_without_idle_reshapes, step.inputs))
    _merge_scalings(between(inputs, outputs), outputs)
    _share_equal_layers(between(inputs, outputs))
    return outputs


def _without_idle_reshapes(step: Step) -> Step:
    if (source := before_reshapes(step)).note.shape == step.note.shape:
        return source
    step.inputs = (source,)
    return step


def _scaling(action: Any) -> _Scaling | None:
    if (
        not isinstance(action, ByChannel)
        or not np.isfinite(numbers := action.numbers.astype(np.float64)).all()
    ):
        return None
    scalings = {
        np.add: _Scaling(shift=numbers),
        np.subtract: _Scaling(-1.0, numbers) if action.is_swapped else _Scaling(shift=-numbers),
        np.multiply: _Scaling(numbers),
        np.divide: _Scaling(1 / numbers) if numbers.all() and not action.is_swapped else None,
        np.maximum: _Scaling(low=numbers),
        np.minimum: _Scaling(high=numbers),
    }
    return scalings.get(action.function)  # type: ignore[call-overload,no-any-return]


def _merge_scalings(steps: Sequence[Step], outputs: Sequence[Step]) -> None:
    """A scaling joins the product or the scaling before it. One number amid a formula stays in that."""
    readers = Counter([*outputs, *[x for step in steps for x in step.inputs]])
    scalings: dict[Step, _Scaling] = {}
    for step in steps:
        if not (own := _scaling(step.action)):
            continue
        source, is_limit = step.inputs[0], own.low is not None or own.high is not None
        is_sole, earlier = readers[source] == 1, scalings.get(source)
        if is_sole and isinstance(source.action, _PRODUCTS) and not is_limit:
            step.action, step.inputs = _scaled(source.action, own), source.inputs
        elif is_sole and earlier and (merged := _merged(earlier, own)):
            scalings[step], step.inputs = merged, source.inputs
            step.action = _layer(merged, step)
        elif _is_input(source) or (step.action.numbers.size > 1 and not is_limit):
            scalings[step], step.action = own, _layer(own, step)


def _is_input(step: Step) -> bool:
    source = before_reshapes(step)
    return _is_input(source.inputs[0]) if isinstance(source.action, nn.Clip) else source.action is None


def _merged(first: _Scaling, second: _Scaling) -> _Scaling | None:
    if second.low is not None or second.high is not None:
        is_lower_limit = first.high is None and np.all(first.gain == 1) and not np.any(first.shift)
        fits = (
            is_lower_limit and second.low is None and (first.low is None or np.all(first.low <= second.high))
        )
        return first._replace(high=second.high) if fits else None
    merged = first._replace(gain=first.gain * second.gain, shift=first.shift * second.gain + second.shift)
    return merged if np.all(merged.gain > 0) or (first.low is None and first.high is None) else None


def _scaled(layer: Any, scaling: _Scaling) -> Any:
    bias = layer.bias if layer.settings()["bias"] else np.zeros(layer.weight.shape[-1])
    new = type(layer)(**layer.settings() | {"bias": True})
    return holding(new, weight=layer.weight * scaling.gain, bias=bias * scaling.gain + scaling.shift)


def _layer(scaling: _Scaling, step: Step) -> nn.Layer:
    """Inside a model it is a frozen batch norm, which an activation can join."""
    gain, shift, low, high = scaling
    if _is_input(step.inputs[0]) and np.all(gain > 0):
        return nn.Standardize(-shift / gain, 1 / gain, low=low, high=high)
    ones = np.ones(step.note.shape[-1])
    layer = nn.BatchNorm(len(ones), eps=0)
    layer.trainable = False
    holding(layer, weight=gain * ones, bias=shift * ones, running_mean=0 * ones, running_var=ones)
    return layer


def _share_equal_layers(steps: Sequence[Step]) -> None:
    """As in the steps of a loop. Weights that are all one number are equal by chance."""
    layers: dict[Any, Any] = {}
    for step in steps:
        if isinstance(step.action, _PRODUCTS) and np.ptp(step.action.weight):
            digests = [hashlib.sha256(p.array.data).digest() for p in step.action._declared.values()]
            step.action = layers.setdefault((repr(step.action), *digests), step.action)
