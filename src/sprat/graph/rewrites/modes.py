"""What a graph leaves out in prediction, and before a loss."""

from dataclasses import replace
from typing import Any

from sprat.graph.node import Graph, Node
from sprat.graph.operations.elementwise import Activate, Broadcast
from sprat.graph.operations.foreign import Foreign
from sprat.graph.operations.random import Dropout, Noise
from sprat.graph.operations.views import Reshape
from sprat.graph.operations.vote import CHANCES
from sprat.graph.rewrites.rebuilding import computed, rebuilt
from sprat.graph.tracing.symbol import Symbol, operate
from sprat.kernels.activation import Logit

TASKS = ("classes", "binary", "values")
MODEL_TASKS = (*TASKS, "anomaly")  # whose output is one score, and which no loss trains


def without_draws(graph: Graph, *, training: bool = False) -> Graph:
    def rewrite(node: Node, inputs: list[Node]) -> Node | None:
        if isinstance(node.op, Dropout) and not (training and node.op.p):
            return inputs[0]
        if isinstance(node.op, Noise) and not training:
            return computed(node, lambda: operate(Broadcast(node.shape, node.batched), 0.0), [])
        return None

    return rebuilt(graph, rewrite)


def _last_arithmetic(node: Node) -> Node:
    while isinstance(node.op, Reshape):
        node = node.inputs[0]
    return node


def ends_in_probabilities(output: Node, task: str) -> bool:
    """Whether the model itself applies the softmax or the sigmoid of a task."""
    op = _last_arithmetic(output).op
    return task in CHANCES and (op.ending if isinstance(op, Foreign) else op) == CHANCES[task]


def logits(y: Symbol, task: str) -> Any:
    """An output before its final Softmax or Sigmoid, which the task's loss and its predictions apply."""
    if task == "binary" and y.ndim == 1:
        y = y[:, None]
    if not ends_in_probabilities(y.node, task):
        return y
    last = _last_arithmetic(y.node)
    is_over_others = task == "classes" and last.shape[-1:] != y.node.shape[-1:]
    if is_over_others or isinstance(last.op, Foreign):  # it cannot be taken off, so it is undone
        return y.through(Activate(Logit(binary=task == "binary")))
    return Symbol(last.inputs[0], y.trace).reshape(y.shape)


def to_logits(graph: Graph, task: str) -> Graph:
    if task not in MODEL_TASKS:
        raise ValueError(f"task must be one of {MODEL_TASKS}, not {task!r}.")
    if task == "anomaly" and [node.shape for node in graph.outputs] != [(1,)]:
        raise ValueError('The task "anomaly" needs one score a sample, as an output of the shape (1,).')
    if task in ("values", "anomaly"):
        return graph
    if len(graph.outputs) > 1 or not (graph.outputs[0].shape or task == "binary"):
        raise ValueError(
            f'The task {task!r} needs one output with an axis of classes. Set model.task = "values".'
        )
    (y,) = graph.outputs
    return replace(graph, outputs=(computed(y, lambda y: logits(y, task), [y]),), is_tuple=False)


def likely_task(graph: Graph) -> str:
    """Of a model that no trainer has told. One class alone would leave nothing to predict."""
    if len(graph.outputs) > 1 or not graph.outputs[0].shape:
        return "values"
    if ends_in_probabilities(graph.outputs[0], "binary"):
        return "binary"
    return "classes" if graph.outputs[0].shape[-1] > 1 else "values"
