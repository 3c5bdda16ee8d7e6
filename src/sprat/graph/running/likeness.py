"""What models that differ only in their numbers have in common, and the shelf on which they share it."""

import hashlib
import marshal
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from sprat.compiler.kernel import is_plain
from sprat.graph.node import Graph
from sprat.graph.operations.sources import Constant, Weight
from sprat.graph.variable import Variable

Made = TypeVar("Made")
MOST_SHELVED = 256


class Likeness(NamedTuple):
    """Models with the same `key` have the same programs, on their own variables and numbers."""

    key: bytes
    variables: list[Variable]
    dials: dict[Any, float]
    """The numbers that programs read at run time, by whose they are, such as a layer's rate of dropout."""


def key_of(facts: Any) -> bytes | None:
    """None unless the facts are plain data. Unlike `==`, it tells 1 from True and 0.0 from -0.0."""
    try:
        return hashlib.blake2b(marshal.dumps(facts, 2), digest_size=20).digest()
    except ValueError:
        return None


def likeness_of_graph(graph: Graph) -> Likeness | None:
    """None if an operation holds a user's code, which can change in ways that nothing shows."""
    numbers, variables = {node: number for number, node in enumerate(graph.nodes)}, dict[Variable, int]()
    facts: list[Any] = [graph.is_tuple, [numbers[node] for node in (*graph.inputs, *graph.outputs)]]
    for node in graph.nodes:
        if type(op := node.op) is Weight:
            own: Any = variables.setdefault(op.variable, len(variables)), op.variable in graph.learning
        elif type(op) is Constant:
            own = op.array.tobytes()
        elif is_plain(op):
            own = type(op).__module__, repr(op)
        else:
            return None
        place = node.line, [type(use.layer).__name__ for use in node.uses]  # which messages name
        facts.append((own, [numbers[each] for each in node.inputs], node.shape, place))
    key = key_of(facts)
    return Likeness(key, list(variables), {}) if key else None


class _Shelf:
    """What was used last. Nothing on it refers to a model."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()

    def find(self, key: Hashable) -> Any:
        try:
            self._kept.move_to_end(key)
            return self._kept[key]
        except KeyError:  # which another thread may cause between the two lines
            return None

    def keep(self, key: Hashable, made: Made) -> Made:
        self._kept[key] = made
        if len(self._kept) > MOST_SHELVED:
            with suppress(KeyError):
                self._kept.popitem(last=False)
        return made

    def get(self, likeness: Likeness | None, question: Hashable, answer: Callable[[], Made]) -> Made:
        """A fact that holds for all models of a likeness."""
        if likeness is None:
            return answer()
        return self.find((likeness.key, question)) or self.keep((likeness.key, question), answer())

    def clear(self) -> None:
        self._kept.clear()


SHELF = _Shelf()
