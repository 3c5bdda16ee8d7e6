"""A stream as steps over named arrays, which become a struct in C."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import F32, I32, U8, DType, Shape, Tensor, slot, wrap
from sprat.compiler.memory import aligned_copy
from sprat.export.checks import Subject
from sprat.export.lowering import ChipBuilder
from sprat.export.steps import Origin, Step, is_constant, with_constants_folded
from sprat.export.stream.settings import Settings
from sprat.graph.formulas.cells import CELLS
from sprat.graph.node import Graph
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.vote import CHANCES
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.rewrites.rebuilding import computed
from sprat.graph.streaming import carried
from sprat.graph.streaming.cut import Stage, cut
from sprat.kernels.copy import copy
from sprat.kernels.stream import NONE, Memory, Rule, append, decide, screen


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


def decision(fields: Fields, settings: Settings, classes: list[Any], size: int) -> tuple[Rule, Memory]:
    """Adds what `decide` reads and keeps."""
    background = [name in settings.background for name in classes] or [False]
    rule = Rule(
        fields.add("threshold", dtype=F32, first=settings.threshold),
        fields.add("smoothing", first=settings.smoothing),
        fields.add("dead_time", first=settings.dead_time),
        fields.add("background", (len(background),), U8, background),
    )
    smoothed = fields.add("smoothed", (size,), F32)
    return rule, Memory(
        smoothed, fields.add("is_sound"), fields.add("current", first=NONE), fields.add("wait")
    )


def _to_chances(graph: Graph, task: str) -> Graph:
    """One flat output: the values, or the probability of each class. Of a sequence, its newest classes."""

    def ending(*outputs: Any) -> Any:
        if task == "values":
            return np.concatenate([y.reshape(-1, y.node.size) for y in outputs], axis=-1)
        (z,) = outputs
        while z.ndim > 2:
            z = z[:, -1]
        if task == "classes":
            return z.through(CHANCES[task])
        z = z.reshape(-1, z.node.size)[:, :1]
        other = 1 / (1 + np.maximum(z, 0)) if task == "anomaly" else (-z).through(CHANCES[task])
        return np.concatenate([other, 1 - other], axis=-1)

    return replace(graph, outputs=(computed(graph.outputs[0], ending, graph.outputs),), is_tuple=False)


def _detached(steps: list[Step]) -> list[Step]:
    """With copies of the weights, as the model may go on training."""
    own = functools.cache(lambda base: wrap(aligned_copy(base.keep)).base if is_constant(base) else base)
    return [step.rebased(own) for step in steps]


def lower_stream(subject: Subject, settings: Settings, builder: ChipBuilder) -> Streaming:
    graph, hop, program = _to_chances(subject.graph, subject.task), settings.hop, builder.program
    window, *reading = graph.inputs[0].shape
    fields, size = Fields(), graph.outputs[0].size
    rule, memory = decision(fields, settings, subject.class_names, size)
    latest, event, blind = fields.add("latest", (size,), F32), fields.add("event"), fields.add("blind")

    def carry(op: Recurrent, units: int, first: int) -> carried.Carried:
        states = fields.add(fields.numbered("states"), (len(CELLS[op.cell].states), 2, units, 1), F32)
        own = carried.Memory(states, fields.add(fields.numbered("age")), blind)
        return carried.Carried(op, own, first, round(window / 2 / hop))

    carrying = None if settings.exact else carry
    tick, front, back, work = cut(graph, hop, carrying, in_ticks=program.target.is_chip)
    kept: dict[Stage | None, Tensor] = {None: fields.add("readings", (1, tick, *reading, 1), F32)}

    def run(stage: Stage) -> Tensor:
        inputs = [kept[source].at(slice(None), columns) for source, columns in stage.reads]
        (y,) = lowered(builder, stage.graph, inputs, assumptions=[], is_fixed=builder.is_fixed).outputs
        program.origin = Origin("stream")
        return y

    def keep(stages: list[Stage]) -> None:
        for stage in stages:
            y = run(stage)
            kept[stage] = fields.add(fields.numbered("columns"), (1, stage.kept, *y.shape[2:]), y.dtype)
            builder.call(append, kept[stage], y)

    program.origin = Origin("stream")
    builder.call(screen, blind, kept[None].reshape(tick, -1), window)
    keep([stage for stage in front if stage.is_early])
    each_tick, program.steps = program.steps, []
    keep([stage for stage in front if not stage.is_early])
    builder.call(copy, latest, run(back).reshape(-1))
    builder.call(decide, event, memory, latest, blind, rule, hop, subject.task != "values")
    each_tick, each_hop = (with_constants_folded(_detached(steps)) for steps in (each_tick, program.steps))
    return Streaming(settings, window, tick, fields, each_tick, each_hop, work)
