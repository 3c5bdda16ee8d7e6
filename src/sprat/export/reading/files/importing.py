"""A file as a model: the form of its inputs and outputs, and what the outputs mean."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sprat import nn, ops
from sprat.compiler import Shape
from sprat.export.int8.scales import mark_as_int8
from sprat.export.reading.assembling import assembled
from sprat.export.reading.files.operators import DAMAGED, Body, Port, Refusal, Rules, Walk
from sprat.export.reading.files.pixels import shown_pixels
from sprat.export.reading.files.tensors import Tensor, checked
from sprat.export.reading.files.tidying import tidied
from sprat.export.reading.steps import Step, between
from sprat.export.reading.views import BATCH, Unsupported, View, before_reshapes, shaped
from sprat.files import PathLike, reading
from sprat.graph.node import Node, ancestry
from sprat.graph.operations.conv import Conv, ConvTranspose
from sprat.graph.operations.norms import BatchNorm
from sprat.graph.operations.pool import Pool
from sprat.graph.operations.sources import Input
from sprat.graph.operations.views import Transpose
from sprat.graph.tracing.symbol import Trace
from sprat.graph.tracing.trace import BATCHES
from sprat.nn.description import MOST_LAYERS
from sprat.nn.shapes import each_shape
from sprat.tensor_file import cause


@dataclass
class Contents:
    body: Body
    rules: Rules
    is_int8: bool  # whether its activations are held in 8 bits
    facts: dict[str, Any] = field(default_factory=dict)  # any of a model's task, classes and metadata


def imported(
    path: PathLike, parse: Callable[[bytes], Contents], input_shape: Any, channels_first: bool | None
) -> nn.Module:
    """Only the bytes of this one file reach `parse`."""
    shapes = None if input_shape is None else each_shape(input_shape)
    try:
        with reading(path), np.errstate(all="ignore"):
            return _model(parse(Path(path).read_bytes()), shapes, channels_first)
    except Refusal as error:
        raise ValueError(f"{path} cannot be imported: {error}") from None
    except Unsupported as error:
        raise ValueError(f"{path} cannot be imported: it {error}") from None
    except DAMAGED as error:
        raise ValueError(f"{path} cannot be imported, and may be damaged: {cause(error)}") from error


def _model(contents: Contents, shapes: Sequence[Shape] | None, channels_first: bool | None) -> nn.Module:
    body = contents.body
    if lacking := sorted({operator.name for operator in body.walk()} - contents.rules.keys()):
        names = ", ".join(f"{name!r:.60}" for name in lacking[:20])
        raise Unsupported(f"uses {names}, which Sprat lacks. docs/importing.md lists the operators it takes.")
    if not body.inputs or not body.outputs:
        raise Unsupported("has no input or no output. The file is empty or damaged.")
    if shapes and len(shapes) != len(body.inputs):
        raise Unsupported(f"has {len(body.inputs)} inputs, but input_shape has {len(shapes)} shapes.")
    batch, given = _fixed_batch(body), shapes or [()] * len(body.inputs)
    forms = [
        _Form(port, batch, shape, channels_first) for port, shape in zip(body.inputs, given, strict=True)
    ]
    inputs, tensors = _recorded(contents, forms, batch)
    if channels_first is None and (moved := _with_channels_first(inputs, tensors)):
        for number in moved:
            forms[number].is_first = True
        inputs, tensors = _recorded(contents, forms, batch)
    outputs = tidied(inputs, [_output(y, any(form.is_first for form in forms)) for y in tensors])
    model = assembled("Module", _members(between(inputs, outputs)), inputs, outputs, len(outputs) > 1)
    model.task = _task(inputs, outputs)
    model.metadata["pixels"] = shown_pixels(between(inputs, outputs))
    for name, value in contents.facts.items():
        setattr(model, name, value)
    if contents.is_int8:
        mark_as_int8(model)
    return model


def _fixed_batch(body: Body) -> int:
    """A first length that all inputs and outputs share, unless a recurrent layer takes it for time."""
    firsts = {port.shape[0] if port.shape else None for port in (*body.inputs, *body.outputs)}
    timed = {operator.inputs[0] for operator in body.operators if operator.name in ("GRU", "LSTM")}
    is_batch = len(firsts) == 1 and all(len(port.shape) > 1 and port.key not in timed for port in body.inputs)
    return (firsts.pop() or 1) if is_batch else 1


def _batch_axis(shape: Sequence[int | None], batch: int = 1) -> int | None:
    if shape and (shape[0] is None or (len(shape) > 1 and shape[0] in (1, batch))):
        return 0
    return 1 if len(shape) == 3 and shape[1] in (None, 1) else None


class _Form:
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


def _recorded(contents: Contents, forms: Sequence[_Form], batch: int) -> tuple[list[Step], list[Tensor]]:
    trace = Trace(BATCHES[0])
    inputs = [form.tensor(trace) for form in forms]
    remedy = f" Its batch is fixed at {batch}: export it with a batch of 1." * (batch > 1)
    if forms[0].axis != 0 and len(forms[0].declared) > 1 and forms[0].declared[0]:
        remedy = f" If its input's first {forms[0].declared[0]} are a batch, export it with a batch of 1."
    try:
        outputs = Walk(contents.rules, batch).run(contents.body, inputs)
    except Refusal as error:
        raise Refusal(f"{error}{remedy}") from None
    if not all(isinstance(y, Tensor) for y in outputs):
        raise Unsupported("has an output that does not depend on its input.")
    for y, port in zip(outputs, contents.body.outputs, strict=True):
        if batch > 1 and None not in port.shape and y.shape != (1, *port.shape[1:]):
            raise Unsupported(
                f"gives {y.shape} for one sample, unlike its output {tuple(port.shape)}.{remedy}"
            )
    return [x.view.step for x in inputs], outputs


def _with_channels_first(inputs: Sequence[Step], outputs: Sequence[Tensor]) -> set[int]:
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
            is_single = source.shape[-1] == first == 1 != last and len(shape) == len(source.shape)
            if is_single or (is_moved and first > 1 < source.shape[-1]):
                found.add(number)
        elif isinstance(node.op, Transpose):
            sources |= {} if is_moved or node.op.order[-1] else {node: (number, True)}
        elif not node.op.multiply_adds(node):
            sources[node] = number, is_moved
    return found


def _output(y: Tensor, is_first: bool) -> Step:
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


def _members(steps: Sequence[Step]) -> dict[str, nn.Layer]:
    """The layers with weights and the clips, under names such as conv2d_1."""
    layers = [step.action for step in steps if isinstance(step.action, nn.Layer)]
    if len(layers) >= MOST_LAYERS:
        raise Unsupported(f"has more than {MOST_LAYERS:,} layers.")
    counts, members = Counter[str](), {}
    for layer in {
        id(layer): layer for layer in layers if layer._declared or isinstance(layer, nn.Clip)
    }.values():
        counts[kind := type(layer).__name__.lower()] += 1
        members[f"{kind}_{counts[kind]}"] = layer
    return members


def _task(inputs: Sequence[Step], outputs: Sequence[Step]) -> str:
    """Bare outputs may be logits or values, and a sigmoid may end an autoencoder. Those stay values."""
    (y, *others), ending = outputs, before_reshapes(outputs[0])
    is_over_classes = ending.note.shape[-1] == y.note.shape[-1] > 1 and not others
    if is_over_classes and (isinstance(ending.action, nn.Softmax) or ending.action is ops.log_softmax):
        return "classes"
    is_rebuilt = y.note.node.size == inputs[0].note.node.size > 1
    return "binary" if isinstance(ending.action, nn.Sigmoid) and not (others or is_rebuilt) else "values"
