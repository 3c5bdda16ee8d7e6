"""Recorded steps as a model: a Sequential if they are a chain of layers and residual sums."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sprat import nn
from sprat.export.reading.states import last_state
from sprat.export.reading.steps import Step, between, links
from sprat.export.reading.views import performed
from sprat.nn.replaying import Formula
from sprat.nn.saving import as_loaded
from sprat.nn.shapes import as_input_shape


def assembled(
    name: str, members: Mapping[str, Any], inputs: Sequence[Step], outputs: Sequence[Step], is_tuple: bool
) -> nn.Module:
    _keep_last_states(between(inputs, outputs), outputs)
    steps, shape = between(inputs, outputs), as_input_shape(tuple(x.note.node.shape for x in inputs))
    layers = [id(step.action) for step in steps if isinstance(step.action, nn.Layer)]
    is_plain = len(inputs) == 1 and not is_tuple and len(set(layers)) == len(layers)
    if is_plain and (chain := _chain(inputs[0], outputs[0])) is not None:
        return nn.Sequential(*map(_built, chain), input_shape=shape)
    model = _Steps(name, members, inputs, outputs, is_tuple)
    model.input_shape = shape
    loaded: nn.Module = as_loaded(model)  # so that it holds no code, and no tensors
    return loaded


def _keep_last_states(steps: Sequence[Step], outputs: Sequence[Step]) -> None:
    """A recurrent layer gives its last state alone, where nothing reads the others."""
    read = {id(x.action) for step in steps for x in step.inputs if step.action is not last_state}
    read |= {id(step.action) for step in outputs}
    for step in steps:
        if step.action is last_state and id((source := step.inputs[0]).action) not in read:
            step.action, step.inputs = source.action, source.inputs
            step.action.sequence = False


def _chain(start: Step, end: Step) -> list[Any] | None:
    """Layers, with a pair of chains for each residual sum."""
    layers: list[Any] = []
    for first, last in links(start, end):
        if last.inputs == (first,) and isinstance(last.action, nn.Layer):
            layers.append(last.action)
            continue
        if last.action is not np.add or any(x.note.shape != last.note.shape for x in last.inputs):
            return None
        if {*between([first], last.inputs[:1])} & {*between([first], last.inputs[1:])}:
            return None
        main, skip = (_chain(first, x) for x in last.inputs)
        if main is None or skip is None:
            return None
        layers.append((main, skip) if main else (skip, main))
    return layers


def _built(link: Any) -> nn.Layer:
    if isinstance(link, nn.Layer):
        return link
    return nn.Residual(*map(_built, link[0]), shortcut=list(map(_built, link[1])))


class _Steps(Formula):
    def __init__(
        self,
        name: str,
        members: Mapping[str, Any],
        inputs: Sequence[Step],
        outputs: Sequence[Step],
        is_tuple: bool,
    ) -> None:
        super().__init__(name, members)
        self._inputs, self._outputs, self._is_tuple = inputs, outputs, is_tuple

    def call(self, *inputs: Any, **_: Any) -> Any:
        values = dict(zip(self._inputs, inputs, strict=True))
        for step in between(self._inputs, self._outputs):
            values[step] = performed(step.action, [values[x] for x in step.inputs])
        outputs = tuple(values[step] for step in self._outputs)
        return outputs if self._is_tuple else outputs[0]
