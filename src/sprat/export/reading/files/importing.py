"""A file as a model: the form of its inputs and outputs, and what the outputs mean."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sprat import nn, ops
from sprat.compiler import Shape
from sprat.export.int8.scales import mark_as_int8
from sprat.export.reading.assembling import assembled
from sprat.export.reading.files.forms import Form, fixed_batch, output_step, with_channels_first
from sprat.export.reading.files.operators import DAMAGED, Body, Refusal, Rules, Walk
from sprat.export.reading.files.pixels import shown_pixels
from sprat.export.reading.files.tensors import Tensor
from sprat.export.reading.files.tidying import tidied
from sprat.export.reading.steps import Step, between
from sprat.export.reading.views import Unsupported, before_reshapes
from sprat.files import PathLike, as_path, reading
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
            return _model(parse(as_path(path).read_bytes()), shapes, channels_first)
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
    batch, given = fixed_batch(body), shapes or [()] * len(body.inputs)
    forms = [Form(port, batch, shape, channels_first) for port, shape in zip(body.inputs, given, strict=True)]
    inputs, tensors = _recorded(contents, forms, batch)
    if channels_first is None and (moved := with_channels_first(inputs, tensors)):
        for number in moved:
            forms[number].is_first = True
        inputs, tensors = _recorded(contents, forms, batch)
    outputs = tidied(inputs, [output_step(y, any(form.is_first for form in forms)) for y in tensors])
    model = assembled("Module", _members(between(inputs, outputs)), inputs, outputs, len(outputs) > 1)
    model.task = _task(inputs, outputs)
    model.metadata["pixels"] = shown_pixels(between(inputs, outputs))
    for name, value in contents.facts.items():
        setattr(model, name, value)
    if contents.is_int8:
        mark_as_int8(model)
    return model


def _recorded(contents: Contents, forms: Sequence[Form], batch: int) -> tuple[list[Step], list[Tensor]]:
    trace = Trace(BATCHES[0])
    inputs = [form.tensor(trace) for form in forms]
    remedy = f" Its batch is fixed at {batch}: export it with a batch of 1." if batch > 1 else ""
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


def _members(steps: Sequence[Step]) -> dict[str, nn.Layer]:
    """The layers with weights and the clips, under names such as conv2d_1."""
    layers = [step.action for step in steps if isinstance(step.action, nn.Layer)]
    if len(layers) >= MOST_LAYERS:
        raise Unsupported(f"has more than {MOST_LAYERS:,} layers.")
    named = {id(layer): layer for layer in layers if layer._declared or isinstance(layer, nn.Clip)}
    counts, members = Counter[str](), {}
    for layer in named.values():
        kind = type(layer).__name__.lower()
        counts[kind] += 1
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
