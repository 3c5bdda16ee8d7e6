"""A stream as steps over named arrays, which become a struct in C."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import F32, I32, U8, DType, Shape, Tensor, slot, wrap
from sprat.compiler.memory import aligned_copy
from sprat.export.checks import Subject
from sprat.export.lowering import ChipBuilder, blank_prediction, in_floats, in_units
from sprat.export.steps import Origin, Step
from sprat.export.stream.settings import Settings
from sprat.graph.formulas.cells import CELLS
from sprat.graph.node import Graph
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.vote import CHANCES
from sprat.graph.rewrites.rebuilding import computed
from sprat.graph.streaming import carried
from sprat.graph.streaming.cut import Stage, cut
from sprat.graph.variable import Variable
from sprat.kernels.copy import copy
from sprat.kernels.stream import NONE, Memory, Rule, append, decide, judge, report_values, screen

Lower = Callable[[ChipBuilder, Graph, list[Tensor]], list[Tensor]]


@dataclass
class Fields:
    """The memory of one stream."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    first: dict[str, Array] = field(default_factory=dict)  # the values at the start

    def add(self, name: str, shape: Shape = (1,), dtype: DType = I32, first: Any = 0) -> Tensor:
        self.tensors[name], self.first[name] = slot(shape, dtype), np.full(shape, first, dtype)
        return self.tensors[name]

    def numbered(self, stem: str) -> str:
        return f"{stem}{1 + sum(name.rstrip('0123456789') == stem for name in self.tensors)}"


@dataclass
class Streaming:
    """`each_tick` runs when `readings` is full. After a hop's last tick, `each_hop` sets `event`."""

    settings: Settings
    window: int
    tick: int
    fields: Fields
    each_tick: list[Step]
    each_hop: list[Step]
    multiply_adds: int  # a hop
    twin: "Streaming | None" = None  # that runs here, if these steps are for one chip only

    @property
    def channels(self) -> int:
        return self.fields.tensors["readings"].size // self.tick

    @property
    def ticks(self) -> int:
        return self.settings.hop // self.tick

    @property
    def lead(self) -> int:
        """The readings that count as there at the start, so that a hop ends with the first whole window."""
        return -self.window % self.settings.hop


def decision(fields: Fields, settings: Settings, classes: list[Any]) -> tuple[Rule, Memory]:
    """Adds what `decide` reads and keeps."""
    rule = Rule(
        fields.add("threshold", dtype=F32, first=settings.threshold),
        fields.add("smoothing", first=settings.smoothing),
        fields.add("dead_time", first=settings.dead_time),
        fields.add("background", (len(classes),), U8, [name in settings.background for name in classes]),
    )
    averages = fields.add("smoothed", (len(classes),), F32), fields.add("average", (len(classes),))
    return rule, Memory(*averages, fields.add("current", first=NONE), fields.add("wait"))


class StreamBuilder(ChipBuilder):
    """It copies the weights, as the model may go on training."""

    def weight(self, variable: Variable) -> Tensor:
        return self.live.get(variable) or wrap(aligned_copy(super().weight(variable).base.keep))


def with_chances(graph: Graph, task: str) -> Graph:
    """Of a float graph that ends in logits. Of a sequence of them, only the newest are needed."""

    def ending(z: Any) -> Any:
        while z.ndim > 2:
            z = z[:, -1]
        return z.through(CHANCES[task])

    if task not in CHANCES:
        return graph
    return replace(graph, outputs=(computed(graph.outputs[0], ending, graph.outputs),))


def lower_stream(
    subject: Subject,
    settings: Settings,
    builder: ChipBuilder,
    graph: Graph,
    lower: Lower = in_floats,
    takes_counts: bool = False,
) -> Streaming:
    """`graph` gives what predict does, and takes floats unless it `takes_counts` as they come."""
    hop, program, classes, fields = settings.hop, builder.program, subject.class_names, Fields()
    window, *reading = subject.inputs.shape
    deciding = decision(fields, settings, classes) if classes else None
    size = graph.outputs[0].shape[-1] if classes else sum(y.size for y in graph.outputs)
    latest = fields.add("latest", (size,), F32)
    valid, event, blind = (fields.add(name) for name in ("valid", "event", "blind"))

    def carry(op: Recurrent, units: int, first: int) -> carried.Carried:
        states = fields.add(fields.numbered("states"), (len(CELLS[op.cell].states), 2, units, 1), F32)
        own = carried.Memory(states, fields.add(fields.numbered("age")), blind)
        return carried.Carried(op, own, first, round(window / 2 / hop))

    carrying = None if settings.exact else carry
    tick, front, back, work = cut(graph, hop, carrying, in_ticks=program.target.is_chip)
    given = blank_prediction(subject).input.dtype
    kept: dict[Stage | None, Tensor] = {None: fields.add("readings", (1, tick, *reading, 1), given)}

    def run(stage: Stage) -> list[Tensor]:
        tensors = [kept[source].at(slice(None), columns) for source, columns in stage.reads]
        if stage.graph.outputs != stage.graph.inputs or stage is back:
            if not takes_counts:
                tensors = [in_units(builder, subject, x) if x.dtype == given else x for x in tensors]
            tensors = lower(builder, stage.graph, tensors)
        program.origin = Origin("stream")
        return tensors

    def keep(stages: list[Stage]) -> None:
        for stage in stages:
            (y,) = run(stage)
            kept[stage] = fields.add(fields.numbered("columns"), (1, stage.kept, *y.shape[2:]), y.dtype)
            builder.call(append, kept[stage], y)

    program.origin = Origin("stream")
    builder.call(screen, blind, kept[None].reshape(tick, -1), window)
    keep([stage for stage in front if stage.is_early])
    each_tick, program.steps = program.steps, []
    keep([stage for stage in front if not stage.is_early])
    start = 0
    for y in run(back):
        y = y.reshape(-1).at(slice(-size, None))
        builder.call(copy, latest.at(slice(start, start + y.size)), y)
        start += y.size
    builder.call(judge, valid, latest, blind)
    if deciding:
        rule, memory = deciding
        builder.call(decide, event, memory, latest, valid, rule, hop, subject.task)
    else:
        builder.call(report_values, event, valid)
    return Streaming(settings, window, tick, fields, each_tick, program.steps, work)
