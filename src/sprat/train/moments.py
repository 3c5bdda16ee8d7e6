"""An optimizer's state, and the running average of the weights."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import aligned_zeros
from sprat.compiler.memory import aligned_copy, several_aligned
from sprat.graph.variable import Variable
from sprat.kernels.update import Averaging, Rule
from sprat.nn import Module
from sprat.nn.state import named_weights


class Moments:
    """An optimizer's state for one variable."""

    def __init__(self, variable: Variable, steps: int) -> None:
        self.shape = variable.shape
        self.arrays: list[Array] = []
        self.average: Array | None = None
        self.missed = steps  # the trainer's steps that did not update it, up to `frozen_at`
        self.frozen_at: int | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        average = None if state["average"] is None else aligned_copy(state["average"])
        vars(self).update(state, arrays=[*map(aligned_copy, state["arrays"])], average=average)

    def started_average(self) -> Array:
        if self.average is None:
            self.average = aligned_zeros(self.shape)
        return self.average


class OptimizerState:
    def __init__(self) -> None:
        self.steps = 0
        self.moments: dict[Variable, Moments] = {}
        self.put_aside: dict[str, Array] = {}  # the weights being trained, while the model has their average

    def is_even(self, variables: Iterable[Variable]) -> bool:
        """Whether each of these has taken part in every step so far."""
        found = (self.moments.get(variable) for variable in variables)
        return not self.steps or all(own and not own.missed and own.frozen_at is None for own in found)

    @property
    def active(self) -> set[Variable]:
        return {variable for variable, moments in self.moments.items() if moments.frozen_at is None}

    def activate(self, variables: Collection[Variable]) -> None:
        """Note which variables learn from now on, since Adam's corrections count each one's own steps."""
        for variable, moments in self.moments.items():
            if moments.frozen_at is not None:
                moments.missed += self.steps - moments.frozen_at
            moments.frozen_at = None if variable in variables else self.steps
        self.moments |= {each: Moments(each, self.steps) for each in variables if each not in self.moments}

    def by_age(self, variables: Iterable[Variable]) -> dict[int, tuple[Variable, ...]]:
        """Grouped by the steps that they have missed, after `activate`."""
        groups = defaultdict(list)
        for variable in variables:
            groups[self.moments[variable].missed].append(variable)
        return {missed: tuple(group) for missed, group in groups.items()}

    def arrays_for(self, variables: Sequence[Variable], rule: Rule) -> list[list[Array]]:
        """Those of each variable, after `activate`."""
        count = (rule.inner if isinstance(rule, Averaging) else rule).moments
        own = [self.moments[variable] for variable in variables]
        if lacking := [moments for moments in own for _ in range(count - len(moments.arrays))]:
            arrays = several_aligned([moments.shape for moments in lacking])
            for moments, array in zip(lacking, arrays, strict=True):
                moments.arrays.append(array)
        if not isinstance(rule, Averaging):
            return [moments.arrays[:count] for moments in own]
        return [[*moments.arrays[:count], moments.started_average()] for moments in own]

    def _averages(self, model: Module) -> dict[str, tuple[Array, Array]]:
        """Each weight that still learns, and has been updated, with its average."""
        learning = set(model.learning())
        return {
            name: (weight, own.average)
            for name, (weight, variable) in named_weights(model).items()
            if (own := self.moments.get(variable)) and own.average is not None
            if variable in learning and own.frozen_at is None and self.steps > own.missed
        }

    def use_average(self, model: Module) -> None:
        if not self.put_aside:
            for name, (weight, average) in self._averages(model).items():
                self.put_aside[name] = weight.copy()
                weight[...] = average

    def leave_average(self, model: Module) -> None:
        """Go back to the weights being trained, unless someone has given the model others meanwhile."""
        averages = self._averages(model) if self.put_aside else {}
        if all(np.array_equal(weight, average.astype(weight.dtype)) for weight, average in averages.values()):
            for name, (weight, _) in averages.items():
                weight[...] = self.put_aside.get(name, weight)
        self.put_aside = {}
