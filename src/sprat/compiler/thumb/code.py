"""Instructions whose registers are still to be chosen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

LOW = tuple(f"r{k}" for k in range(8))
EVEN = "r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr"
GENERAL = *LOW, "r12", "lr", "r8", "r9", "r10", "r11"
VECTOR = tuple(f"q{k}" for k in range(8))


@dataclass(eq=False)
class Register:
    choices: tuple[str, ...]

    def narrow(self, choices: tuple[str, ...]) -> None:
        self.choices = tuple(name for name in self.choices if name in choices)

    @property
    def is_vector(self) -> bool:
        return self.choices[0] in VECTOR


class Line(NamedTuple):
    """`text` has {0}, {1} for `reads`, and {out} and {spare} for `writes`. A semicolon parts instructions."""

    text: str
    writes: tuple[Register, ...] = ()
    reads: tuple[Register, ...] = ()
    in_place: bool = False  # the first register that is written starts as the first that is read


class Loop(NamedTuple):
    turns: int
    body: list[Line | Loop]  # its last line sets the flags, and the loop goes on unless they say zero
