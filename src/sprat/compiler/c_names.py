"""Names for what tracing leaves nameless, found from how a kernel uses each thing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sprat.compiler.ir import BOOL, DType, Pointer, Value

ACCESSES = "load", "store", "address"
_RESULTS = {
    "+": "total",
    "fma": "total",
    "-": "difference",
    "*": "product",
    "/": "ratio",
    "sqrt": "root",
    ">>": "shifted",
    "&": "masked",
    "bitcast": "bits",
    "where": "chosen",
}


class Axis(NamedTuple):
    name: str
    length: int
    stride: int


class Region(NamedTuple):
    """A part of the workspace."""

    name: str
    dtype: DType
    start: int  # in elements


def _accesses(nodes: Sequence[Value], array: Pointer) -> list[Value]:
    return [node for node in nodes if node.op in ACCESSES and node.detail[0] is array]


def position_names(nodes: Sequence[Value], axes: Mapping[Pointer, Sequence[Axis]]) -> dict[Value, str]:
    """A counter is named after the axis that it walks, in the first array where that is one axis."""
    names: dict[Value, str] = {}
    for array, own in axes.items():
        for value, factor in (term for node in _accesses(nodes, array) for term in node.detail[1].terms):
            reach = abs(factor) * (value.bounds[1] if value.bounds else 1)
            for name, length, stride in own:
                if name and stride <= abs(factor) and reach < length * stride:
                    names.setdefault(value, name + "_tile" * (abs(factor) > stride))
    return names


def variable_names(nodes: Sequence[Value]) -> dict[Value, str]:
    updates: dict[Value, set[str]] = {node: set() for node in nodes if node.op == "var"}
    for node in nodes:
        if node.op == "set":
            updates[node.args[0]].add(node.args[1].op)
    return {var: _variable_name(ops) for var, ops in updates.items()}


def _variable_name(updates: set[str]) -> str:
    if updates == {"where"}:
        return "best"
    return "sum" if updates and updates <= {"+", "fma"} else "state"


def result_name(node: Value, code: str) -> str:
    if node.op == "where" and code.startswith(("AT_LEAST", "AT_MOST")):
        return "clamped"
    return "holds" if node.dtype == BOOL else _RESULTS.get(node.op, "value")


def regions(nodes: Sequence[Value], workspace: Pointer) -> dict[Value, Region]:
    """For each access to the workspace. Those that overlap share a region, named after what it holds."""
    bounds = {node: node.detail[1].bounds() or (0, 1 << 62) for node in _accesses(nodes, workspace)}
    groups: list[list[Value]] = []
    end = -1
    for node in sorted(bounds, key=lambda node: (node.dtype.name, bounds[node])):
        if not groups or node.dtype != groups[-1][0].dtype or bounds[node][0] > end:
            groups.append([])
            end = -1
        groups[-1].append(node)
        end = max(end, bounds[node][1])
    found: dict[Value, Region] = {}
    alike: dict[tuple[str, DType], Region] = {}
    for group in groups:
        contents = {_content(node.args[0], workspace) for node in group if node.op == "store"} - {""}
        key = contents.pop() if len(contents) == 1 else "scratch", group[0].dtype
        found |= dict.fromkeys(group, alike.setdefault(key, Region(*key, max(bounds[group[0]][0], 0))))
    return found


def _content(stored: Value, workspace: Pointer) -> str:
    if stored.op == "load" and stored.detail[0] is not workspace:
        return f"{stored.detail[0].name}_copy"
    return {"const": "", "get": "sums"}.get(stored.op, "scratch")
