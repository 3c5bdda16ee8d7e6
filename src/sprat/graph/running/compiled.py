"""A compiled program, of which another model of the same likeness takes a copy."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Executable, aligned_zeros, wrap
from sprat.compiler.cpus import usable_cpus
from sprat.compiler.memory import aligned_copy
from sprat.compiler.target import host_target
from sprat.graph.lowering.ahead import Ahead
from sprat.graph.lowering.builder import Builder
from sprat.graph.running.likeness import SHELF, Likeness
from sprat.kernels.lookup import BadIndex

_MOST_CONSTANT_BYTES = 1 << 20  # that a program on the shelf keeps alive


def _place(likeness: Likeness, form: Hashable, threads: int | None) -> Hashable:
    return likeness.key, form, threads or usable_cpus(), host_target()


def _shared(array: Array, kept: list[Array]) -> Array:
    for other in kept:
        if np.array_equal(other, array):
            return other
    kept.append(array)
    return array


class Compiled:
    """A copy needs no tracing, rewriting or lowering.

    Each array that the kernels write, and each that differs between models, must be among those of `_link`.
    """

    def _begin(self, builder: Builder, likeness: Likeness | None) -> None:
        """Before anything is lowered."""
        dials = likeness.dials if likeness else {}
        self._dials = np.array([*dials.values(), 0], np.float32)
        builder.dials = {owner: wrap(self._dials).at(number) for number, owner in enumerate(dials)}

    def _link(self, builder: Builder, likeness: Likeness | None, own: Sequence[Array] = ()) -> None:
        self.control, self.checks = builder.control, builder.bad_indices
        ahead = builder.ahead.program if builder.ahead else None
        made_ahead = ahead.take_arrays() if isinstance(ahead, Ahead) else []
        self._made_ahead = [(array.shape, array.dtype) for array in made_ahead]
        arrays = [*(self._arrays(likeness, own) if likeness else ()), *made_ahead]
        self.executable = Executable(builder.program, arrays)
        self.ahead = Executable(ahead, arrays) if ahead and made_ahead else None

    def _arrays(self, likeness: Likeness, own: Sequence[Array]) -> list[Any]:
        weights = [variable.array for variable in likeness.variables]
        return [self.control.obj, self._dials, *[check.word for check in self.checks], *weights, *own]

    def settle(self, kept: list[Array]) -> None:
        """The weights will never change, so what follows from them alone is worked out now, for good.

        Programs for other sizes of a batch often work out the same. They share it through `kept`.
        """
        if self.ahead:
            self.ahead.run()
            arrays, count = self.executable.arrays, len(self._made_ahead)
            arrays[-count:] = [_shared(array, kept) for array in arrays[-count:]]
            self.executable, self.ahead = Executable(self.executable.plan, arrays), None

    def shelve(self, likeness: Likeness | None, form: Hashable, threads: int | None) -> None:
        """`form` is all that decides the program, besides the model."""
        plans = [executable.plan for executable in (self.executable, self.ahead) if executable]
        if likeness and sum(plan.constant_bytes for plan in plans) <= _MOST_CONSTANT_BYTES:
            attributes = vars(self) | {"executable": None, "ahead": None, "_plans": plans}
            SHELF.keep(_place(likeness, form, threads), attributes)

    @classmethod
    def shelved(cls, likeness: Likeness | None, form: Hashable, threads: int | None) -> Self | None:
        """It is ready to run only after `_relink`."""
        if not (likeness and (attributes := SHELF.find(_place(likeness, form, threads)))):
            return None
        twin = object.__new__(cls)
        vars(twin).update(attributes)
        return twin

    def _relink(self, likeness: Likeness, own: Sequence[Array] = ()) -> None:
        for variable in likeness.variables:
            variable.is_settled = True
        self._dials = np.array([*likeness.dials.values(), 0], np.float32)
        self.control = aligned_copy(self.control.obj).data  # type: ignore[arg-type]
        self.checks = [BadIndex(check.count, check.place) for check in self.checks]
        made_ahead = [aligned_zeros(shape, dtype) for shape, dtype in self._made_ahead]
        arrays = self._arrays(likeness, [*own, *made_ahead])
        plan, *ahead = vars(self).pop("_plans")
        self.executable = Executable(plan, arrays)
        self.ahead = Executable(ahead[0], arrays) if ahead else None
