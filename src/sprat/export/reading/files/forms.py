"""How a file's inputs and outputs differ from the model's: their batch, and where their channels lie."""

import math
from collections.abc import Sequence
from typing import Any

from sprat import nn
from sprat.compiler import Shape
from sprat.export.reading.files.operators import Body, Port
from sprat.export.reading.files.tensors import Tensor, checked
from sprat.export.reading.steps import Step
from sprat.export.reading.views import BATCH, Unsupported, View, before_reshapes, shaped
from sprat.graph.node import Node, ancestry
from sprat.graph.operations.conv import Conv, ConvTranspose
from sprat.graph.operations.norms import BatchNorm
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.sources import Input
from sprat.graph.operations.views import Transpose
from sprat.graph.tracing.symbol import Trace


def fixed_batch(body: Body) -> int:
    """A first length that all inputs and outputs share, unless a recurrent layer takes it for time."""
    firsts = {port.shape[0] if port.shape else None for port in (*body.inputs, *body.outputs)}
    timed = {operator.inputs[0] for operator in body.operators if operator.name in ("GRU", "LSTM")}
    is_batch = len(firsts) == 1 and all(len(port.shape) > 1 and port.key not in timed for port in body.inputs)
    return (firsts.pop() or 1) if is_batch else 1


def _batch_axis(shape: Sequence[int | None], batch: int = 1) -> int | None:
    if shape and (shape[0] is None or (len(shape) > 1 and shape[0] in (1, batch))):
        return 0
    return 1 if len(shape) == 3 and shape[1] in (None, 1) else None


class Form:
    """How one of the file's inputs differs from a sample."""

    def __init__(self, port: Port, batch: int, given: Shape, is_first: bool | None) -> None:
        self.axis, self.given = _batch_axis(port.shape, batch), given
        self.declared = [n for axis, n in enumerate(port.shape) if axis != self.axis]
        self.is_first = bool(given and not self._fits(given)) if is_first is None else is_first

    def _fits(self, shape: Sequence[int]) -> bool:
        pairs = zip(self.declared, shape, strict=False)
        return len(shape) == len(self.declared) and all(own in (None, n) for own, n in pairs)

    def tensor(self, trace: Trace) -> Tensor:
        lengths: Any = self.declared
        if self.given:
            lengths = self.given[-1:] + self.given[:-1] if self.is_first else self.given
            if not self._fits(lengths):
                raise Unsupported(
                    f"takes samples of {tuple(self.declared)}, unlike the input_shape {self.given}."
                )
        if None in lengths:
            raise Unsupported(
                f"leaves a length of its samples open, in {tuple(lengths)}. In Python, give input_shape, "
                "with the channels last, and save the model."
            )
        if 0 in (lengths := checked(lengths) or (1,)):
            raise Unsupported(f"takes samples of the empty shape {lengths}.")
        axes = [*range(2, len(lengths) + 1), 1] if self.is_first else range(1, len(lengths) + 1)
        step = Step(None, (), trace.add(Input(tuple(lengths[axis - 1] for axis in axes))))
        shape = list(lengths) if self.declared else []
        shape = shape if self.axis is None else [*shape[: self.axis], 1, *shape[self.axis :]]
        return Tensor(View.of(step, (BATCH, *lengths), (0, *axes))).reshape(shape)


def with_channels_first(inputs: Sequence[Step], outputs: Sequence[Tensor]) -> set[int]:
    """The inputs whose first axis the first layer that they meet takes for the channels."""
    sources: dict[Node, tuple[int, bool]] = {x.note.node: (k, False) for k, x in enumerate(inputs)}
    found = set()
    for node in ancestry(y.view.step.note.node for y in outputs):
        if not (source := next((x for x in node.inputs if x in sources), None)):
            continue
        number, is_moved = sources[source]
        shape = inputs[number].note.node.shape
        first, last = shape[0], shape[-1]
        if isinstance(node.op, Conv | ConvTranspose | Pool | BatchNorm):
            channels = source.shape[-1]
            is_single = channels == first == 1 and last > 1 and len(shape) == len(source.shape)
            if is_single or (is_moved and first > 1 and channels > 1):
                found.add(number)
        elif isinstance(node.op, Transpose):
            if not is_moved and node.op.order[-1] == 0:
                sources[node] = number, True
        elif not node.op.multiply_adds(node):
            sources[node] = number, is_moved
    return found


def output_step(y: Tensor, is_first: bool) -> Step:
    """Where the inputs' channels have moved, those of a convolution's output stay last too."""
    axis = _batch_axis(y.shape)
    shape = [n for k, n in enumerate(y.shape) if k != axis] or [1]
    view = y.reshape(shape).view
    last = 0, *range(2, view.rank), 1
    if is_first and view.rank > 2 and (view.order == last or shape[0] == 1 or math.prod(shape[1:]) == 1):
        step = view.arranged(last) if math.prod(shape[1:]) > 1 else shaped(view.step, (shape[0],))
    else:
        step = view.arranged(range(view.rank))
    return _without_last_clip(step)


def _without_last_clip(step: Step) -> Step:
    """The integers of a file's probabilities end just below 1."""
    last = before_reshapes(step)
    if isinstance(last.action, nn.Clip) and last.action.low <= 0 and last.action.high > 0.99:
        source = last.inputs[0]
        if isinstance(before_reshapes(source).action, nn.Softmax | nn.Sigmoid):
            return shaped(source, step.note.node.shape)
    return step
