"""A stream's decision alone, on probabilities that are known already."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import ANY, I32, Routine, Tensor, Value, integer, loop, minimum, slot
from sprat.export.stream.lowering import Fields, decision
from sprat.export.stream.settings import Settings
from sprat.kernels.stream import NONE, Memory, Rule, decide


def _decide_each(
    events: Tensor, chances: Tensor, count: Value, hop: Value, rule: Rule, memory: Memory, valid: Tensor
) -> None:
    for k in loop(count):
        valid[0] = minimum(valid[0] + 1, 2)
        decide(events.at(k), memory, chances.at(k), valid, rule, hop.astype(I32), "classes")


def replayed(chances: Array, classes: list[Any], rules: list[Settings]) -> list[tuple[Array, Array]]:
    """For each rule, the rows of `chances` at which there is an event, and the numbers of their classes."""
    chances, routine, results = np.ascontiguousarray(chances, np.float32), None, []
    events = np.empty(len(chances), np.int32)
    for settings in rules:
        fields = Fields()
        parts = *decision(fields, settings, classes), fields.add("valid")
        slots = slot((ANY, 1), I32), slot((ANY, chances.shape[1])), integer(0), integer(0)
        routine = routine or Routine(_decide_each, *slots, *parts)
        routine(events, chances, len(chances), settings.hop, *fields.first.values())
        results.append((rows := np.flatnonzero(events != NONE), events[rows]))
    return results
