"""The stream of an int8 export. Its graph is cut as a float one is, so it keeps the bits of predict."""

from dataclasses import replace

from sprat.compiler import I32, Tensor
from sprat.export.int8.endings import Ending
from sprat.export.int8.joins import Pad
from sprat.export.int8.lowering import Lowering
from sprat.export.int8.operations import Quantize, RowWise, Total
from sprat.export.int8.rows import WHOLE
from sprat.export.int8.weights import Rescale
from sprat.export.lowering import ChipBuilder
from sprat.export.options import ChipOptions
from sprat.export.stream.lowering import Lower
from sprat.graph.node import Graph, Node, Op
from sprat.graph.operations.elementwise import Map
from sprat.graph.streaming.reach import POINTWISE, Reach, narrowed, pointwise, reach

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


def in_integers(options: ChipOptions, *, by_rows: bool) -> Lower:
    """`by_rows` saves RAM, in steps that only C can run."""

    def lower(builder: ChipBuilder, graph: Graph, inputs: list[Tensor]) -> list[Tensor]:
        places = {y: builder.empty(y.shape) for y in graph.outputs if isinstance(y.op, Ending)}
        label, schedule = builder.empty((1,), I32), WHOLE
        if by_rows:
            (trial := Lowering(ChipBuilder(), options)).lower(graph, inputs, places, label)
            schedule = trial.best_schedule(graph)
        return Lowering(builder, options, schedule).lower(graph, inputs, places, label)

    return lower
