"""A graph of steps, where it is a chain, and the order of a weight's axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sprat.graph.node import Node

Order = tuple[int, ...]
"""For each axis of an array in Sprat, that of the other framework's tensor."""

_numbers = itertools.count()


@dataclass(eq=False, repr=False)
class Step:
    action: Any  # a module, a layer or a function of the inputs' values, or else a value
    inputs: tuple[Step, ...] = ()
    note: Any = None  # what the direction that makes the step knows of it
    number: int = field(default_factory=_numbers.__next__)


Item = TypeVar("Item", Step, Node)


def between(starts: Collection[Item], ends: Iterable[Item]) -> list[Item]:
    """The steps that `ends` need once `starts` are known, in the order in which they were made."""
    found, waiting = set(), list(ends)
    while waiting:
        if (step := waiting.pop()) not in found and step not in starts:
            found.add(step)
            waiting += step.inputs
    return sorted(found, key=lambda step: step.number)


def links(start: Step, end: Step) -> list[tuple[Step, Step]]:
    """The first and last value of each part of a chain, cut wherever one value is all that goes on."""
    steps = [start, *between([start], [end])]
    cuts, earliest = [], end.number
    for step in reversed(steps):
        if step.number <= earliest and (step is start or step.inputs):
            cuts.append(step)
        earliest = min([earliest, *[source.number for source in step.inputs]])
    return list(itertools.pairwise(reversed(cuts)))


def outputs_first(rank: int) -> Order:
    """PyTorch's weights are `(out, in, *kernel)`, and Sprat's `(*kernel, in, out)`."""
    return (*range(2, rank), 1, 0) if rank > 1 else (0,)


def inputs_first(rank: int) -> Order:
    """That of a transposed convolution is `(in, out, *kernel)`."""
    return (*range(2, rank), 0, 1) if rank > 1 else (0,)


def unchanged(rank: int) -> Order:
    return tuple(range(rank))


def unique(name: str, is_taken: Callable[[str], bool]) -> str:
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    return next(itertools.filterfalse(is_taken, names))
