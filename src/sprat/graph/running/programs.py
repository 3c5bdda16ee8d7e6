"""Keeping compiled programs for as long as their model stays the same."""

import operator
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Generic, TypeVar
from weakref import WeakSet

from sprat.arrays import Field
from sprat.compiler import round_up

Compiled = TypeVar("Compiled")
MOST_PROGRAMS = 24


class Edits:
    """Counts changes to any layer, so that a model sees at a glance that its programs still hold."""

    count = 0


class Revisions:
    """How often each of a model's layers has been changed. It asks once for all who hold programs."""

    def __init__(self, ask: Callable[[], list[int]]) -> None:
        self._ask, self._edits, self._answer = ask, -1, list[int]()

    def __call__(self) -> list[int]:
        if (edits := Edits.count) != self._edits:
            self._answer, self._edits = self._ask(), edits
        return self._answer

    def __reduce__(self) -> tuple[Any, ...]:
        return Revisions, (self._ask,)


class Turns:
    """Threads take turns at a program's memory. A copy or a fork gets a free lock."""

    _all: ClassVar[WeakSet["Turns"]] = WeakSet()

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._all.add(self)

    def __reduce__(self) -> tuple[type["Turns"], tuple[()]]:
        return Turns, ()

    @classmethod
    def free_all(cls) -> None:
        for turns in cls._all:
            turns.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Turns.free_all)


class Programs(Generic[Compiled]):
    def __init__(self, revisions: Revisions) -> None:
        self._ask = revisions
        self._kept: dict[Hashable, Compiled] = {}
        self._edits = -1
        self._revisions: list[int] = []

    def find(self, key: Hashable) -> Compiled | None:
        if self._edits != Edits.count:
            self._edits = Edits.count
            revisions = self._ask()
            if revisions != self._revisions:
                self._kept.clear()
                self._revisions = revisions
        return self._kept.get(key)

    def keep(self, key: Hashable, compiled: Compiled) -> Compiled:
        self._kept[key] = compiled
        if len(self._kept) > MOST_PROGRAMS:
            del self._kept[next(iter(self._kept))]
        return compiled

    def get(self, key: Hashable, make: Callable[[], Compiled]) -> Compiled:
        return self.find(key) or self.keep(key, make())

    def items(self) -> list[tuple[Any, Compiled]]:
        if self._kept:
            self.find(None)  # which drops those of an earlier model
        return list(self._kept.items())

    def clear(self) -> None:
        self._kept.clear()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_edits": -1}


whole_form = operator.attrgetter("shape", "strides", "dtype")
"""Arrays that agree in this can skip the checks that one of them has passed."""


def form_of(field: Field) -> tuple[Any, ...]:
    """All that a compiled program assumes of an array."""
    array = field.array
    return array.dtype, array.shape[1:], array.strides, field.divisor


def rounded_batch(count: int) -> int:
    """A batch size to compile for. Eight an octave waste little, and serve all sizes with few programs."""
    return round_up(count, 1 << max(0, count.bit_length() - 4))
