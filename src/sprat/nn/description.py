"""A model's architecture as plain JSON, and back. The format is in docs/formats.md."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sprat.arrays import Array
from sprat.graph.tracing.symbol import MOST_NODES
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, zeros
from sprat.nn.shapes import each_shape

MOST_LAYERS, MOST_DEPTH = 2000, 32
Description = dict[str, Any]


def describe(layer: Layer, formulas: Callable[[Layer], Any] = lambda layer: None) -> Description:
    paths = {id(member): path for path, member in layer.named_members().items()}

    def visit(member: Any, path: str) -> Description:
        if paths.get(id(member), "") != path:
            return {"type": "Same", "as": paths.get(id(member), "")}
        if isinstance(member, Parameter):
            return {"type": "Parameter", "shape": member.shape, "learned": member.learned}
        described: Description = {"type": kind_of(member), "trainable": bool(member.trainable)}
        if member.is_users:
            return described
        inside = {
            name: visit(inner, f"{path}.{name}" if path else name)
            for name, inner in member.members().items()
            if member.is_formula or isinstance(inner, Layer)
        }
        if member.is_formula:
            settings = {"name": repr(member).partition("(")[0], "seed": getattr(member, "seed", 0)}
            return described | {"settings": settings, "members": inside, "formulas": formulas(member)}
        described["settings"] = member.settings()
        described |= {key: [] for key in getattr(member, "_chains", ())}
        for name, inner in inside.items():
            described.setdefault(name.rpartition(".")[0] or "layers", []).append(inner)
        return described

    return visit(layer, "")


def kind_of(layer: Layer) -> str:
    """Presets and other subclasses of Sequential only add layers."""
    if layer.is_users or layer._has_kernels:
        return type(layer).__name__
    if layer.is_formula:
        return "Formula"
    return "Sequential" if isinstance(layer, Layer.kinds["Sequential"]) else type(layer).__name__


def build(description: Description, constants: Mapping[str, Array]) -> Layer:
    """Its parameters take no memory yet, so a file cannot ask for more than it holds."""
    made: dict[str, Any] = {}
    unlinked: list[tuple[Any, Any]] = []
    counter = itertools.count()
    extents: dict[int, tuple[int, int]] = {}  # the layers in each, and their depth, as if none were shared

    def keep(path: str, member: Any) -> Any:
        if made.setdefault(path, member) is not member:
            raise ValueError(f"it has two members of the name {path!r}")
        inner = [extents[id(child)] for child in member.children()] if isinstance(member, Layer) else []
        count, depth = 1 + sum(n for n, _ in inner), max((levels + 1 for _, levels in inner), default=0)
        if count > MOST_NODES or depth > MOST_DEPTH:
            raise ValueError(f"its shared layers unfold to over {MOST_NODES:,} layers or {MOST_DEPTH} deep")
        extents[id(member)] = count, depth
        return member

    def chain(layers: Iterable[Description], prefix: str, depth: int) -> list[Any]:
        return [visit(layer, f"{prefix}{place}", depth) for place, layer in enumerate(layers)]

    def visit(own: Description, path: str, depth: int) -> Any:
        if next(counter) > MOST_LAYERS:  # compiling takes time for each, however few bytes describe it
            raise ValueError(f"it has more than {MOST_LAYERS:,} layers")
        if depth > MOST_DEPTH:
            raise ValueError(f"its layers are nested more than {MOST_DEPTH} deep")
        if own["type"] == "Same":
            return made[own["as"]]
        if own["type"] == "Parameter":
            return keep(path, Parameter(each_shape(own["shape"])[0], zeros, learned=bool(own["learned"])))
        if own["type"] not in Layer.kinds:
            raise ValueError(f"it has a layer {own['type']!r} that this version of Sprat lacks")
        prefix, settings, arguments = f"{path}." if path else "", dict(own["settings"]), []
        if own["type"] == "Formula":
            members = own["members"].items()
            settings["members"] = {name: visit(inner, prefix + name, depth + 1) for name, inner in members}
        else:
            arguments = chain(own.get("layers", ()), prefix, depth + 1)
        if "shortcut" in own:
            settings["shortcut"] = chain(own["shortcut"], f"{prefix}shortcut.", depth + 1)
        layer = keep(path, Layer.kinds[own["type"]](*arguments, *settings.pop("shape", ()), **settings))
        layer.trainable = bool(own["trainable"])
        if own["type"] == "Formula":
            unlinked.append((layer, own["formulas"]))
        return layer

    model: Layer = visit(description, "", 0)
    members = model.named_members()

    def find(name: Any) -> Any:
        """A layer that was made inside a formula is described on the spot."""
        return members[name] if isinstance(name, str) else visit(name, f"#{len(made)}", 1)

    steps = 0
    while unlinked:
        layer, formulas = unlinked.pop()
        if (steps := steps + sum(len(formula["steps"]) for formula in formulas)) > MOST_NODES:
            raise ValueError(f"it has more than {MOST_NODES:,} operations")
        layer.link(formulas, find, constants)
    return model
