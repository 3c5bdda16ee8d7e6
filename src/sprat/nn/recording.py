"""Traced formulas as plain JSON: the steps of each, with the layers that it calls left whole."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sprat.arrays import Array
from sprat.graph.node import Graph, Node, Use, ancestry
from sprat.graph.operations.elementwise import Activate
from sprat.graph.operations.sources import Constant, Weight
from sprat.kernels.activation import HyperbolicTangent, Logistic, Rectifier, Softplus

ACTIVATIONS = {
    "relu": Rectifier(),
    "sigmoid": Logistic(),
    "softplus": Softplus(),
    "tanh": HyperbolicTangent(),
}
_NAMES = {activation: name for name, activation in ACTIVATIONS.items()}


def _chain(node: Node) -> set[Use]:
    return set(node.uses[0].chain if node.uses else ())


def _results(item: Node | Use) -> tuple[Node, ...]:
    return item.outputs if isinstance(item, Use) else (item,)


def _open_uses(graph: Graph) -> set[Use]:
    """Calls that take or give values in other ways than as arguments and results. They are written out."""
    found = {use for use in graph.uses if use.keywords is None}
    nodes = ancestry(node for use in graph.uses for node in (*use.inputs, *use.outputs))
    edges = [(source, _chain(node)) for node in nodes for source in node.inputs]
    for use in graph.uses:
        edges += [(node, set(use.chain)) for node in use.outputs]
        edges += [(node, set(use.chain[:-1])) for node in use.inputs]
    for source, reader in edges:
        if not isinstance(source.op, Weight | Constant):
            maker = _chain(source)
            found |= {use for use in maker - reader if source not in use.outputs}
            found |= {use for use in reader - maker if source not in use.inputs}
    return found


class Recorder:
    """`name` says how a file refers to a layer or a parameter."""

    def __init__(self, graph: Graph, name: Callable[[Any], Any]) -> None:
        self._name, self._open = name, _open_uses(graph)
        self._uses: dict[int, list[Use]] = defaultdict(list)
        for use in graph.uses:
            if use not in self._open:
                self._uses[id(use.layer)].append(use)
        self.constants: dict[str, Array] = {}

    def formulas(self, layer: Any) -> list[dict[str, Any]]:
        """One for each form of input that the layer was called with."""
        by_inputs = {
            str([(n.batched, n.shape) for n in use.inputs]) + str(use.keywords): use
            for use in self._uses[id(layer)]
        }
        return [self._formula(use) for use in by_inputs.values()]

    def _maker(self, node: Node, outer: Use) -> Use | None:
        """The outermost call inside `outer` that stays whole and has made the node."""
        chain = node.uses[0].chain if node.uses and not isinstance(node.op, Weight | Constant) else ()
        return next((use for use in chain[len(outer.chain) :] if use not in self._open), None)

    def _formula(self, use: Use) -> dict[str, Any]:
        needed: dict[Node | Use, int] = {}  # with each one's turn
        waiting = list(use.outputs)
        while waiting:
            node = waiting.pop()
            item = None if node in use.inputs else self._maker(node, use) or node
            if item and item not in needed:
                needed[item] = max(each.number for each in _results(item))
                waiting += item.inputs
        places, steps = {node: place for place, node in enumerate(use.inputs)}, []
        count = len(use.inputs)
        for item in sorted(needed, key=lambda item: (needed[item], isinstance(item, Use))):
            steps.append(self._step(item) | {"args": [places[node] for node in item.inputs]})
            for node in _results(item):
                places.setdefault(node, count)
                count += 1
        return {
            "inputs": [{"batched": node.batched, "shape": node.shape} for node in use.inputs],
            "keywords": use.keywords,
            "steps": steps,
            "outputs": [places[node] for node in use.outputs],
            "is_tuple": use.is_tuple,
        }

    def _step(self, item: Node | Use) -> dict[str, Any]:
        if isinstance(item, Use):
            return {"op": "Call", "settings": {"layer": self._name(item.layer), "keywords": item.keywords}}
        op, kind = item.op, type(item.op).__name__
        if isinstance(op, Weight):
            return {"op": kind, "settings": {"name": self._name(op.variable)}}
        if isinstance(op, Constant):
            digest = hashlib.sha256(f"{op.array.shape}".encode() + op.array.tobytes()).hexdigest()
            name = f"constant/{digest[:16]}"
            self.constants[name] = op.array
            return {"op": kind, "settings": {"name": name}}
        if isinstance(op, Activate) and op.activation in _NAMES:
            return {"op": kind, "settings": {"name": _NAMES[op.activation]}}
        if op.stored is None:
            raise TypeError(
                f"{type(item.uses[0].layer).__name__} changes the call of a built-in layer, which a model "
                "file cannot hold. Keep that layer in an attribute of an nn.Module, and call it there."
            )
        return {"op": kind, "settings": {name: getattr(op, name) for name in op.stored}}
