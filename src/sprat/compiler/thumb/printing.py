"""A kernel as a C function whose body is assembly."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sprat.compiler.c_syntax import c_list, c_type
from sprat.compiler.ir import Function, Pointer
from sprat.compiler.thumb.registers import Allocation, Repeated, Spill
from sprat.compiler.thumb.selection import Selection

_CALLERS = [f"r{k}" for k in range(4, 12)]
_NEAR, _FAR = 120, 1000  # instructions that Thumb-1's conditional and plain branches are sure to span
_LINES_A_STATEMENT = 80  # C99 promises strings of only 4,095 characters


class Assembly(NamedTuple):
    lines: tuple[tuple[str, int], ...]  # each instruction or label, and how often it runs
    parameters: tuple[str, ...]
    stack_bytes: int

    def in_c(self, name: str) -> str:
        texts, body = [text for text, _ in self.lines], ""
        for start in range(0, len(texts), _LINES_A_STATEMENT):
            statement = ".syntax unified", *texts[start : start + _LINES_A_STATEMENT]
            strings = "\n          ".join(f'"{text}\\n"' for text in statement)
            body += f"  __asm__({strings});\n"
        return f"{c_list(f'ASSEMBLY static void {name}', self.parameters)}\n{{\n{body}}}\n"


@functools.lru_cache(256)
def assembly(function: Function) -> Assembly:
    selection = Selection(function)
    allocation = Allocation(selection.code, list(selection.cursors.values()))
    slots, size = allocation.slots({spill.register for spill in _spills(allocation.code)})
    labels = itertools.count(1)

    def printed(code: list[str | Spill | Repeated], times: int) -> Iterator[tuple[str, int]]:
        for item in code:
            if isinstance(item, Repeated):
                label, body = 10 + next(labels), list(printed(item.body, times * item.turns))
                yield f"{label}:", 0
                yield from body
                yield from ((text, times * item.turns) for text in _back(label, len(body), function))
            elif isinstance(item, Spill):
                name = f"v{item.verb}w.32" if item.register.is_vector else item.verb
                yield f"{name} {item.name}, [sp, #{slots[item.register]}]", times
            else:
                yield item, times

    body = list(printed(allocation.code, 1))
    frames = _frames(set(re.findall(r"\b[rq]\d+\b", " ".join(text for text, _ in body))), size)
    opening, closing = (
        [(each.opening, 1) for each in frames],
        [(each.closing, 1) for each in reversed(frames)],
    )
    parameters = [
        f"UNUSED {'' if p.written else 'const '}{c_type(p.dtype)} *{p.name}"
        for p in function.parameters
        if isinstance(p, Pointer)
    ]
    return Assembly((*opening, *body, *closing), tuple(parameters), sum(each.size for each in frames))


class _Frame(NamedTuple):
    """Some bytes of the stack, with the instructions that take them and give them back."""

    opening: str
    closing: str
    size: int


def _frames(used: set[str], spilled_bytes: int) -> list[_Frame]:
    """For the caller's registers that are used, and for the spills."""
    saved = [name for name in _CALLERS if name in used]
    pushed, popped = (", ".join([*saved, last]) for last in ("lr", "pc"))
    frames = [_Frame(f"push {{{pushed}}}", f"pop {{{popped}}}", 4 * len(saved) + 4)]
    if last := max((k for k in range(4, 8) if f"q{k}" in used), default=0):  # q4 is d8 and d9
        doubles = f"{{d8-d{2 * last + 1}}}"
        frames.append(_Frame(f"vpush {doubles}", f"vpop {doubles}", 16 * (last - 3)))
    if spilled_bytes:
        frames.append(_Frame(f"sub sp, #{spilled_bytes}", f"add sp, #{spilled_bytes}", spilled_bytes))
    return frames


def _spills(code: list[str | Spill | Repeated]) -> Iterator[Spill]:
    for item in code:
        if isinstance(item, Repeated):
            yield from _spills(item.body)
        elif isinstance(item, Spill):
            yield item


def _back(label: int, length: int, function: Function) -> list[str]:
    """The branch at the end of a loop of so many instructions."""
    if function.target.chip.thumb == 2:
        return [f"bne.w {label}b" if length > _NEAR // 2 else f"bne {label}b"]
    if length < _NEAR:
        return [f"bne {label}b"]
    return ["beq 1f", f"{'b' if length < _FAR else 'bl'} {label}b", "1:"]
