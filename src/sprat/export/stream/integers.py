"""The stream of an int8 export. Its graph is cut as a float one is, so it keeps the bits of predict."""

from dataclasses import replace

from sprat.compiler import I32, U8, Tensor
from sprat.export.checks import Subject
from sprat.export.int8.endings import Ending
from sprat.export.int8.joins import Pad
from sprat.export.int8.lowering import ON_HOST, Lowering
from sprat.export.int8.operations import Quantize, RowWise, Total
from sprat.export.int8.rows import WHOLE
from sprat.export.int8.weights import Rescale, with_int8_weights
from sprat.export.lowering import ChipBuilder
from sprat.export.options import ChipOptions
from sprat.export.prediction import Prediction
from sprat.export.stream.lowering import Lower, StreamBuilder, Streaming, lower_stream, with_chances
from sprat.export.stream.settings import Settings
from sprat.graph.node import Graph, Node, Op
from sprat.graph.operations.elementwise import Map
from sprat.graph.streaming.reach import POINTWISE, Reach, narrowed, pointwise, reach
from sprat.kernels.int8 import SLACK

reach.register(Rescale, reach.dispatch(Map))


@reach.register
def _(op: RowWise, node: Node) -> Reach | None:
    if len(node.shape) == 1:  # its one axis counts as channels
        return POINTWISE if isinstance(op, Quantize) and op.low.size == 1 else None
    if isinstance(op, Total) or node.inputs[-1].shape[0] != node.inputs[0].shape[0]:  # a gate for all times
        return None
    return Reach(op.window.reach(0), op.window.stride[0], op.margins[0][0])


@reach.register
def _(op: Pad, node: Node) -> Reach | None:
    return pointwise(node)


@narrowed.register
def _(op: RowWise, count: int) -> Op:
    return replace(op, margins=((0, 0), op.margins[1]))


def int8_stream(subject: Subject, settings: Settings, prediction: Prediction) -> Streaming:
    if not (graph := prediction.graph):  # only the weights are int8
        graph = with_chances(with_int8_weights(subject.graph) or subject.graph, subject.task)
        return lower_stream(subject, settings, StreamBuilder(), graph)
    own, twin = (
        lower_stream(subject, settings, StreamBuilder(), graph, lower, prediction.is_exact)
        for lower in (_in_integers(subject.options, by_rows=True), _in_integers(ON_HOST, by_rows=False))
    )
    own.fields.add("slack", (SLACK,), U8)
    return replace(own, twin=twin)


def _in_integers(options: ChipOptions, *, by_rows: bool) -> Lower:
    """`by_rows` saves RAM, in steps that only C can run."""

    def lower(builder: ChipBuilder, graph: Graph, inputs: list[Tensor]) -> list[Tensor]:
        places = {y: builder.empty(y.shape) for y in graph.outputs if isinstance(y.op, Ending)}
        label, schedule = builder.empty((1,), I32), WHOLE
        if by_rows:
            trial = Lowering(ChipBuilder(), options)
            trial.lower(graph, inputs, places, label)
            schedule = trial.best_schedule(graph)
        return Lowering(builder, options, schedule).lower(graph, inputs, places, label)

    return lower
