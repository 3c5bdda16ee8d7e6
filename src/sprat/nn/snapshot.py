"""What a model's formulas compute at one moment, wherever their code finds its weights and numbers."""

import copy
import math
from dataclasses import replace
from typing import Any

from sprat.graph.node import Graph
from sprat.graph.operations.sources import Weight
from sprat.graph.rewrites.rebuilding import rebuilt
from sprat.graph.running.runner import Shapes
from sprat.graph.tracing.trace import digest, trace
from sprat.graph.tracing.watch import Watch
from sprat.graph.variable import Variable
from sprat.nn.calls import traced
from sprat.nn.layer import Layer
from sprat.nn.shapes import check_samples

Copies = dict[int, Any]
"""The memo of `copy.deepcopy`: each copy, by the id of its original."""

_REMEDY = "Run the model on such an input, or set its input_shape, and then call frozen()."


class Snapshot:
    """The traced graph, with copies of all that it reads.

    Other shapes need the code again. It is trusted only as long as it still gives that first graph.
    Where no shape is known yet, a watch stands in for the first graph.
    """

    def __init__(self, model: Layer, shapes: Shapes | None, copies: Copies) -> None:
        """`model` is a deep copy, and `copies` is its memo."""
        self._model, self._shapes = model, shapes
        self._start(copies)
        if shapes:
            self._keep(self._traced(shapes), shapes)

    def _start(self, copies: Copies) -> None:
        own = self._model, *self._model.named_members().values()
        self._copies = copies | {id(member): member for member in own}
        self._first: Graph | None = None
        self._watch = None if self._shapes else _watch_on(self._model)

    def _keep(self, graph: Graph, shapes: Shapes) -> None:
        self._first, self._shapes, self._watch = _copied(graph, self._copies), shapes, None
        self._digest, self._weights = _digest(graph), copy.deepcopy(_weights(graph), self._copies)

    def graph(self, shapes: Shapes) -> Graph:
        if self._first and shapes == self._shapes:
            return self._first
        self._check_watch()
        copies = self._copies | (self._weights_now(self._shapes) if self._shapes else {})
        graph = self._traced(shapes)
        if any(id(weight) not in copies for weight in _weights(graph)):
            raise ValueError(f"The formula reads a weight that the frozen model has no copy of. {_REMEDY}")
        if not self._shapes:
            self._keep(graph, shapes)
        return _copied(graph, copies)

    def _traced(self, shapes: Shapes) -> Graph:
        check_samples(shapes, takes_numbers=self._model._takes_numbers or self._model.is_formula)
        return trace(lambda *inputs: traced(self._model, inputs, {}), shapes)

    def _weights_now(self, shapes: Shapes) -> Copies:
        """The copy for each weight that the code reads now, which in another process is another object."""
        graph = self._traced(shapes)
        if _digest(graph) != self._digest:
            raise _changed()
        return dict(zip(map(id, _weights(graph)), self._weights, strict=True))

    def _check_watch(self) -> None:
        if self._watch and self._watch.has_changed(closely=True):
            raise _changed()

    def __getstate__(self) -> dict[str, Any]:
        self._check_watch()
        return vars(self) | {"_copies": {}, "_first": None, "_watch": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start({})


def _watch_on(model: Layer) -> Watch:
    """It is asked only until the first trace, so it has time for arrays of any size."""
    layers = [layer for _, layer in model.walk()]
    functions = [layer._function_to_trace for layer in layers if layer.is_formula]
    return Watch([*layers, *functions], None, most_bytes=math.inf)


def _changed() -> ValueError:
    return ValueError(
        "The frozen model must trace its formula for this input, but something that the formula reads has "
        f"changed since it was frozen. {_REMEDY}"
    )


def _copied(graph: Graph, copies: Copies) -> Graph:
    whole = rebuilt(graph, lambda node, inputs: node.remade(inputs, copy.deepcopy(node.op, copies)))
    return replace(whole, uses=())  # they name the nodes that have been replaced


def _weights(graph: Graph) -> list[Variable]:
    return [node.op.variable for node in graph.nodes if isinstance(node.op, Weight)]


def _digest(graph: Graph) -> str:
    return digest(
        graph, {weight: f"{number} {weight.shape}" for number, weight in enumerate(_weights(graph))}
    )
