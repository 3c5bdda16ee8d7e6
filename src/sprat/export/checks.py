"""What every export asks of a model, and the graph that it starts from."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.export.options import PLAIN, ChipOptions
from sprat.export.ports import Ports
from sprat.graph.node import Graph, Node
from sprat.graph.rewrites.modes import to_logits, without_draws
from sprat.graph.running.runner import Shapes
from sprat.nn.layers.activations import rounding_clips
from sprat.nn.replaying import Formula


def exportable_shapes(model: nn.Module) -> Shapes:
    """Those of a sample's inputs, once the model is known to be whole."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"The model must be an nn.Sequential or an nn.Module, not {type(model).__name__}.")
    for path, layer in model.walk():
        if layer.is_users:
            raise TypeError(
                f"{place(path, layer)} runs in Python, so it cannot be exported. Write it as an nn.Module."
            )
    if model.shapes is None:
        raise ValueError("The model has no input_shape yet. Train it, or set model.input_shape.")
    for name, parameter in model.named_parameters().items():
        if not np.isfinite(parameter.array).all():
            raise ValueError(f"The weight {name} is not finite. Train again, with a lower learning rate.")
    return model.shapes


def unrounded(model: nn.Module) -> nn.Module:
    """Int8 rounds by itself. In float, each chip would round some values the other way."""
    if rounding_clips(model):
        model = copy.deepcopy(model)
        for clip in rounding_clips(model):
            clip.levels = None
    return model


def place(path: str, layer: nn.Layer) -> str:
    """How messages name a layer."""
    return f"{'Layer ' + path.rstrip('.') if path else 'The model'} ({type(layer).__name__})"


@dataclass(frozen=True)
class Subject:
    """A model for export. `graph` is that of prediction, and ends in logits or values."""

    model: nn.Module
    graph: Graph
    task: str
    options: ChipOptions = PLAIN

    @staticmethod
    def of(model: nn.Module) -> "Subject":
        shapes, model = exportable_shapes(model), unrounded(model)
        graph = model.graph(shapes)
        task = model.task_of(graph)
        return Subject(model, without_draws(to_logits(graph, task)), task)

    @property
    def inputs(self) -> Ports:
        return Ports(tuple(node.shape for node in self.graph.inputs))

    @property
    def outputs(self) -> Ports:
        return Ports(tuple(node.shape for node in self.graph.outputs), self.graph.is_tuple)

    @property
    def work(self) -> int:
        """What a sample costs to handle and to predict, in multiply-adds."""
        return self.graph.multiply_adds + 50 * math.prod(self.inputs.shape)

    def answers(self, samples: Array) -> Array:
        """What an export's output must be. Several inputs or outputs lie side by side. int16 is counts."""
        if samples.dtype == np.int16:
            samples = samples * np.array(self.options.counts, np.float32)
        x = self.inputs.split(samples)
        if self.task == "anomaly":
            return self.outputs.join(self.model.forward(x))
        return self.outputs.join(
            self.model.predict(x) if self.task == "values" else self.model.predict_proba(x)
        )

    def copied(self) -> "Subject":
        """The caller's model may go on training."""
        return replace(self, model=copy.deepcopy(self.model))

    @property
    def class_names(self) -> list[Any]:
        """A name for each class. Those without one keep their number."""
        if self.task == "values":
            return []
        count = self.graph.outputs[0].shape[-1] if self.task == "classes" else 2
        known = list(self.model.classes or [])[:count]
        return [
            *[name.item() if isinstance(name, np.generic) else name for name in known],
            *range(len(known), count),
        ]

    def place_of(self, node: Node) -> str:
        """How messages name the layer that a node comes from."""
        paths = {id(layer): path for path, layer in self.model.walk()}
        layers = [use.layer for use in node.uses[0].chain] if node.uses else [self.model]
        own = next(layer for layer in reversed(layers) if id(layer) in paths)
        if isinstance(own, Formula):  # which has no code to cite
            return f"{place(paths[id(own)], own)} at its step of shape {node.shape}"
        line = f" at {node.line}" if own.is_formula and node.line else ""
        return place(paths[id(own)], own) + line
