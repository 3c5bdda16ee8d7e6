"""`to_torch`: the walk over a model's graph."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch

from sprat import nn
from sprat.export.reading.steps import Step, between, links
from sprat.export.torch import modules as own
from sprat.export.torch.writing.rules import RULES, has_rule, is_bidirectional, weight_orders
from sprat.export.torch.writing.writer import Writer
from sprat.graph.node import Node, Use
from sprat.graph.operations.lookup import CheckIndex
from sprat.graph.operations.sources import fixed_values
from sprat.graph.operations.views import Reshape
from sprat.graph.rewrites.rebuilding import computed
from sprat.graph.running.runner import Shapes
from sprat.nn.description import describe
from sprat.nn.layers.conv import Conv


def module_of(model: nn.Module, shapes: Shapes) -> torch.nn.Module:
    graph = model.graph(shapes)
    names = {id(member): path for path, member in model.named_members().items()}
    w = Writer(graph, weight_orders(graph), names)
    inputs = [Step(None) for _ in graph.inputs]
    w.steps |= zip(graph.inputs, inputs, strict=True)
    with torch.random.fork_rng(devices=[]):  # modules draw first weights, which must not disturb the caller
        _write_graph(w)
    outputs = [w.last(node) for node in graph.outputs]
    module: torch.nn.Module
    if isinstance(model, nn.Sequential) and len(inputs) == 1 and not graph.is_tuple:
        module = torch.nn.Sequential(*itertools.starmap(_link, links(inputs[0], outputs[0])))
    else:
        module = own.Graph(inputs, outputs, graph.is_tuple)
    facts = {name: copy.deepcopy(getattr(model, name)) for name in ("task", "classes", "metadata")}
    vars(module).update(sprat_facts=facts, sprat_shapes=(shapes, [node.shape for node in graph.outputs]))
    if any(_depends_on_lengths(use.layer) for use in graph.uses):
        module.register_forward_pre_hook(own.check_shapes)
    return module.eval()


def _depends_on_lengths(layer: nn.Layer) -> bool:
    """Whether it is traced to other numbers for other lengths, which PyTorch would not notice."""
    if isinstance(layer, Conv):
        return bool(layer.padding == "same" and np.max(layer.stride) > 1)
    return layer.is_formula or isinstance(layer, nn.BandPower)


def _link(start: Step, end: Step) -> torch.nn.Module:
    return end.action if end.inputs == (start,) else own.Graph([start], [end])


def _is_built_in(use: Use) -> bool:
    """Whether it is the call of a single built-in layer on a batch."""
    layer, is_batched = use.layer, all(x.batched for x in use.inputs)
    is_single = not (layer.is_formula or layer._holds_layers)
    return is_single and is_batched and type(layer) in nn.Layer.kinds.values()


def _write_graph(w: Writer) -> None:
    # Layers without nodes, such as a Flatten of what is flat, keep their place in a chain.
    idle: dict[tuple[Node, ...], list[Use]] = defaultdict(list)
    for use in w.graph.uses:
        if _is_built_in(use) and use.inputs == use.outputs:
            idle[use.inputs[:1]].append(use)
    nodes = [
        node
        for node in w.graph.nodes
        if fixed_values(node) is None and not any(map(is_bidirectional, w.graph.readers[node]))
    ]
    layers = {node: node.uses[0] for node in nodes if node.uses and _is_built_in(node.uses[0])}
    for maker, group in itertools.groupby(nodes, lambda node: layers.get(node, node)):
        own_nodes = list(group)
        if isinstance(maker, Use):
            _write_layer(w, maker, own_nodes)
        else:
            _write(w, own_nodes)
        for use in idle[own_nodes[-1],]:
            _write_layer(w, use, [])


def _write(w: Writer, nodes: Iterable[Node]) -> None:
    for node in nodes:
        if node in w.steps or fixed_values(node) is not None:
            continue
        if has_rule(node):
            w.steps[node] = RULES[type(node.op)](w, node)
        elif node.op.has_formula:
            result = computed(node, node.op.formula, node.inputs)
            _write(w, between(node.inputs, [result]))
            w.steps[node] = w.last(result)
        else:
            raise TypeError(f"The layer {type(node.uses[0].layer).__name__} has no form in PyTorch.")


def _write_layer(w: Writer, use: Use, nodes: list[Node]) -> None:
    """It becomes PyTorch's own module where one does all the work, and otherwise a graph of its own."""
    (y,), outer, inputs = use.outputs, w.steps, {x: Step(None) for x in use.inputs}
    w.steps = dict(inputs)
    _write(w, nodes)
    is_one = bool(nodes) and all(isinstance(node.op, Reshape | CheckIndex) for node in nodes[:-1])
    is_native = is_one and has_rule(nodes[-1]) and not isinstance(w.steps[y].action, own.Call)
    output, w.steps = w.last(y), outer
    if is_native:
        _write(w, nodes)
    else:
        graph = own.Graph(list(inputs.values()), [output])
        paths = {id(tensor): path for path, tensor in graph.named_parameters()}
        parameters = use.layer.named_parameters()
        if all(id(w.tensor(p)) in paths for p in parameters.values()):  # or the layer cannot be made again
            weights = {k: (paths[id(w.tensor(p))], w.order(p)) for k, p in parameters.items()}
            graph.origin = own.Origin(describe(use.layer), weights, graph.outline())
        w.steps[y] = w.add(graph, *map(w.last, inputs))
    w.steps[y].note = w.name(use.layer) or type(use.layer).__name__.lower()
