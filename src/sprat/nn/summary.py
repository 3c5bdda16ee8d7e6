"""A model as a table."""

import math

import numpy as np

from sprat.graph.running.runner import Shapes
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter


def count_parameters(*members: Layer | Parameter, seen: set[int] | None = None) -> tuple[int, int]:
    """The learned numbers, frozen ones included, and the bytes of all that is stored. Each counts once."""
    seen, numbers, size = set() if seen is None else seen, 0, 0
    for member in members:
        if id(member) in seen:
            continue
        seen.add(id(member))
        if isinstance(member, Parameter):
            own = math.prod(member.shape) * member.learned, 4 * math.prod(member.shape)
        elif member.is_users:
            weights = [np.asarray(weight) for weight, _ in member.collect_params()]
            own = sum(weight.size for weight in weights), sum(weight.nbytes for weight in weights)
        else:
            own = count_parameters(*member.members().values(), seen=seen)
        numbers, size = numbers + own[0], size + own[1]
    return numbers, size


def summarise(model: Layer, shapes: Shapes | None) -> str:
    uses = reversed(model.graph(shapes, is_native=True).uses) if shapes else ()
    outputs = {id(use.layer): ", ".join(str(node.shape) for node in use.outputs) for use in uses}
    rows, seen = [("#", "Layer", "Output shape", "Parameters", "Bytes")], set[int]()
    for name, member in model.members().items():
        kind = type(member).__name__ + ("" if getattr(member, "trainable", True) else " (frozen)")
        output = str(member.shape) if isinstance(member, Parameter) else outputs.get(id(member), "?")
        count, size = count_parameters(member, seen=seen)
        rows.append((name, kind, output, f"{count:,}", f"{size:,}"))
    count, size = count_parameters(*model.members().values())
    rows.append(("", "Total", "", f"{count:,}", f"{size:,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><<>>", widths, strict=True))
        for row in rows
    )
