"""Neighbouring terms become one formula, and so one kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sprat.compiler import Shape
from sprat.graph.formulas.terms import Term, leaf, number
from sprat.graph.node import Graph, Node
from sprat.graph.operations.elementwise import Fused, Termwise
from sprat.graph.operations.reduce import Reduce
from sprat.graph.operations.sources import Constant
from sprat.graph.rewrites.rebuilding import rebuilt

_MOST_TERMS = 48  # a longer formula would only spill its registers, and compile slowly


@dataclass
class _Group:
    """Nodes over the same rows, each as wide as a row or one value wide. Others read only the first."""

    nodes: list[Node] = field(default_factory=list)
    columns: int = 1

    def takes(self, node: Node) -> bool:
        columns = _columns(node)
        fits_columns = columns == self.columns or 1 in (columns, self.columns)
        return fits_columns and _rows(node) == _rows(self.nodes[0]) and len(self.nodes) < _MOST_TERMS


def _rows(node: Node) -> tuple[bool, int, Shape]:
    return node.batched, len(node.shape), node.shape[:-1]


def _width(node: Node) -> int:
    return node.shape[-1] if node.shape else 1


def _columns(node: Node) -> int:
    return _width(node.inputs[0] if isinstance(node.op, Reduce) else node)


def with_formulas(graph: Graph, is_meant: Callable[[Node], bool] = lambda node: True) -> Graph:
    groups: dict[Node | None, _Group] = {}
    for node in reversed(graph.nodes):
        if not (isinstance(node.op, Termwise) and node.op.is_term(node) and is_meant(node)):
            continue
        first, *others = (groups.get(reader) for reader in graph.readers[node])
        is_read_by_one = all(other is first for other in others)
        group = groups[node] = first if first and is_read_by_one and first.takes(node) else _Group()
        group.nodes.append(node)
        group.columns = max(group.columns, _columns(node))
    new: dict[Node, Node] = {}

    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        new.update(zip(node.inputs, inputs, strict=True))
        return _fused(groups[node], new) if node in groups and groups[node].nodes[0] is node else None

    return rebuilt(graph, rewrite)


def _fused(group: _Group, new: dict[Node, Node]) -> Node:
    by_rows = any(_width(node) < group.columns for node in group.nodes)
    terms: dict[Node, Term] = {}
    leaves: dict[Node, Term] = {}

    def is_wide(node: Node) -> bool:
        return not by_rows or _width(node) > 1

    def term_of(node: Node) -> Term:
        if isinstance(node.op, Constant) and not node.shape:
            return number(float(node.op.array))
        return terms.get(node) or leaves.setdefault(node, leaf(is_wide(node)))

    for node in reversed(group.nodes):
        assert isinstance(node.op, Termwise)
        terms[node] = replace(node.op.term(node, *map(term_of, node.inputs)), wide=is_wide(node))
    root = group.nodes[0]
    op = Fused(terms[root], tuple(leaves.values()), group.columns if by_rows else 0, root.shape, root.batched)
    uses = dict.fromkeys(use for node in reversed(group.nodes) for use in node.uses)
    return Node.of(op, [new[node] for node in leaves], tuple(uses), root.line)
