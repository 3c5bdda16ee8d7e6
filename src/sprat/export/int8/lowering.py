"""From a graph in integers to the steps for a chip."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sprat.compiler import ALL, I32, I64, Tensor, Value, slot
from sprat.compiler.memory import Buffer
from sprat.compiler.target import INTEGER_CHIP
from sprat.export.checks import Subject
from sprat.export.int8.endings import Ending
from sprat.export.int8.joins import Pad
from sprat.export.int8.operations import RowWise, image_shape
from sprat.export.int8.rows import WHOLE, Needs, Schedule, scheduled, source
from sprat.export.lowering import ChipBuilder, blank_prediction, in_floats, in_units
from sprat.export.options import ChipOptions
from sprat.export.prediction import Form, Prediction
from sprat.export.steps import Fleeting, Step
from sprat.graph.node import Graph, Node, ancestry
from sprat.graph.operations.elementwise import Broadcast
from sprat.graph.operations.views import Concatenate, Reshape, Slice, Transpose
from sprat.kernels.copy import copy, fill
from sprat.kernels.matmul.dots import HOST

ON_HOST = ChipOptions(HOST)
_MOVES = Broadcast | Concatenate | Pad | Reshape | Slice | Transpose
_MANY_SUMS = 64
_SMALL_ARENA = 2560  # bytes, below which a core with DSP instructions would rather have the time


def integer_prediction(subject: Subject, graph: Graph) -> Prediction:
    """In the form that this CPU runs. It is the reference for all others."""
    return _prediction(subject, graph, ON_HOST, WHOLE)[0]


def for_chip(subject: Subject, reference: Prediction) -> Prediction:
    """The same results from the chip's own kernels, in the least RAM."""
    if not (graph := reference.graph):
        return reference
    prediction, lowering = _prediction(subject, graph, subject.options, WHOLE)
    if (schedule := lowering.best_schedule(graph)).paces:
        prediction, _ = _prediction(subject, graph, subject.options, schedule)
    return replace(prediction, limits=reference.limits, twin=reference)


def _prediction(
    subject: Subject, graph: Graph, options: ChipOptions, schedule: Schedule
) -> tuple[Prediction, "Lowering"]:
    builder, prediction = ChipBuilder(), blank_prediction(subject)
    is_exact = not _float_nodes(graph)
    inputs = prediction.input if is_exact else in_units(builder, subject, prediction.input)
    places = dict(zip(graph.outputs, subject.outputs.views(prediction.output), strict=True))
    if options != ON_HOST and (last := _many_last_sums(graph)):
        prediction.sums = places[last] = slot(image_shape(last.shape), I32)
    lowering = Lowering(builder, options, schedule)
    lowering.lower(graph, subject.inputs.views(inputs), places, prediction.label)
    steps = builder.program.steps
    return replace(prediction, steps=steps, form=Form.INT8, graph=graph, is_exact=is_exact), lowering


def _many_last_sums(graph: Graph) -> Node | None:
    """They are as large as the floats that they become, so the caller's output can hold them until then."""
    if len(graph.outputs) > 1 or len(graph.outputs[0].inputs) > 1:
        return None
    (node,) = graph.outputs[0].inputs
    while isinstance(node.op, Reshape):
        (node,) = node.inputs
    return node if isinstance(node.op, RowWise) and node.size >= _MANY_SUMS else None


def _float_nodes(graph: Graph) -> set[Node]:
    """Those that are computed in float, such as spectra."""
    computing = [
        node for node in graph.nodes if node.inputs and not isinstance(node.op, RowWise | Ending | _MOVES)
    ]
    return {node for node in ancestry(computing) if node.batched and node not in graph.inputs}


class Lowering:
    """Tensors are `[1, *shape, 1]`, as for the float operations that may come first."""

    def __init__(self, builder: ChipBuilder, options: ChipOptions, schedule: Schedule = WHOLE) -> None:
        self._builder, self._options, self._schedule = builder, options, schedule
        self._tensors: dict[Node, Tensor] = {}
        self._steps: dict[Node, list[Step]] = {}

    def lower(
        self, graph: Graph, inputs: Sequence[Tensor], places: Mapping[Node, Tensor], label: Tensor
    ) -> list[Tensor]:
        """The outputs. A node that has a place writes there, and an ending also to `label`."""
        self._tensors = dict(zip(graph.inputs, inputs, strict=True))
        program, floats = self._builder.program, _float_nodes(graph)
        self._lower_floats(graph, floats, inputs)
        outer, program.target = program.target, replace(INTEGER_CHIP, chip=self._options.chip)
        for node in graph.nodes:
            if node.batched and node.inputs and node not in floats:
                before = len(program.steps)
                self._builder.enter(node)
                self._tensors[node] = self._lowered(node, places, label)
                is_needed_dense = any(y and isinstance(y.op, RowWise | Reshape) for y in graph.readers[node])
                if isinstance(node.op, Slice | Transpose | Broadcast) and is_needed_dense:
                    self._dense(node)  # later, the copy might fall inside a loop over rows
                self._steps[node] = program.steps[before:]
        program.target, program.pace = outer, None
        return [self._dense(node) for node in graph.outputs]

    def _lower_floats(self, graph: Graph, floats: set[Node], inputs: Sequence[Tensor]) -> None:
        ends = tuple(x for x in graph.nodes if x in floats and not floats.issuperset(graph.readers[x]))
        if ends:
            outputs = in_floats(self._builder, Graph(graph.inputs, ends), inputs)
            self._tensors |= zip(ends, outputs, strict=True)

    def _lowered(self, node: Node, places: Mapping[Node, Tensor], label: Tensor) -> Tensor:
        op, builder = node.op, self._builder
        builder.program.pace = None
        if isinstance(op, RowWise):
            return self._row_wise(node, op, places.get(node))
        if isinstance(op, Ending):
            op.add(builder.program, places[node], label, [self._dense(x) for x in node.inputs])
            return places[node]
        first, *_ = inputs = [self._tensors[x] for x in node.inputs]
        if source(node) in self._schedule.rings:
            return first.reshape(1, -1, *image_shape(node.shape)[1:], 1)
        if isinstance(op, Concatenate):
            y = builder.empty(node.shape, first.dtype)
            for part, x in zip(op.parts(node, y), inputs, strict=True):
                builder.call(copy, part, x)
            return y
        if isinstance(op, Pad):
            y, inside = (
                builder.empty(node.shape, first.dtype),
                slice(op.before, node.shape[op.axis] - op.after),
            )
            builder.call(fill, y, op.filling)
            builder.call(copy, y.at(*[ALL] * (1 + op.axis), inside), first)
            return y
        if isinstance(op, Broadcast):
            new_axes = [None] * (len(node.shape) - len(node.inputs[0].shape))
            return first.at(ALL, *new_axes).broadcast((1, *node.shape, 1))
        return op.lower(builder, node, inputs, [False])[0]

    def _dense(self, node: Node) -> Tensor:
        """Kernels count on an activation that starts on a word."""
        x = self._builder.dense(self._tensors[node])
        if x.offset.fixed * x.dtype.itemsize % 4:
            self._builder.call(copy, y := self._builder.like(x), x)
            x = y
        self._tensors[node] = x
        return x

    def _row_wise(self, node: Node, op: RowWise, place: Tensor | None) -> Tensor:
        program, (height, *rest) = self._builder.program, image_shape(node.shape)
        inputs = [self._dense(x).reshape(-1, *image_shape(x.shape)[1:]) for x in node.inputs]
        y = place or program.empty((self._schedule.rings.get(node, height), *rest), op.dtype)
        turns = op.turns(node, self._options)
        if node in self._schedule.fleeting:
            y = replace(y, base=Fleeting(y.base.size))
        if pace := self._schedule.paces.get(node):
            number = Value("turn", I64)
            number.bounds = 0, pace.turns - 1
            program.pace, turns = pace, turns._replace(number=number)
        op.add(program, node, y, inputs, turns)
        return y.reshape(1, *(y.shape if node in self._schedule.rings else node.shape), 1)

    def best_schedule(self, graph: Graph) -> Schedule:
        """From what each node needed when it ran whole."""
        turns = {
            node: node.op.turns(node, self._options) for node in self._steps if isinstance(node.op, RowWise)
        }
        scratch = {
            node: max((step.function.workspace_bytes for step in steps), default=0)
            for node, steps in self._steps.items()
        }
        sizes = {
            node: node.size * y.dtype.itemsize if isinstance(y.base, Buffer) else 0
            for node, y in self._tensors.items()
            if isinstance(node.op, RowWise | Concatenate | Pad)
        }
        enough = _SMALL_ARENA if self._options.chip.has_dsp else 0
        return scheduled(graph, Needs(turns, sizes, scratch), enough)
