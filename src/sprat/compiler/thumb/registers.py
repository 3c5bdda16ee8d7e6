"""Choosing registers. When none is free, the value that is needed last goes to the stack."""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from sprat.compiler.memory import Buffer, place
from sprat.compiler.thumb.code import EVEN, LOW, Line, Loop, Register


class Spill(NamedTuple):
    verb: str  # "ldr" or "str"
    name: str
    register: Register


class Repeated(NamedTuple):
    turns: int
    body: list["str | Spill | Repeated"]


@dataclass
class _State:
    names: dict[Register, str] = field(default_factory=dict)
    unsaved: set[Register] = field(default_factory=set)  # whose copy on the stack is stale or missing

    def copy(self) -> "_State":
        return _State(dict(self.names), set(self.unsaved))


class Allocation:
    """`arguments` arrive in r0 to r3."""

    def __init__(self, code: list[Line | Loop], arguments: list[Register]) -> None:
        self._reads: dict[Register, list[int]] = defaultdict(list)
        self._lives = {register: [-1, -1] for register in arguments}
        self._spans: dict[int, tuple[int, int]] = {}
        self._position = 0
        self._survey(code, [])
        self._deaths: dict[int, list[Register]] = defaultdict(list)
        for register, (_, last) in self._lives.items():
            self._deaths[last].append(register)
        self._saves_even = any(set(register.choices) <= set(EVEN) for register in self._lives)
        self._homes = dict(zip(arguments, LOW, strict=False))
        alive = {register: name for register, name in self._homes.items() if self._reads[register]}
        self._state, self._position = _State(alive, set(alive)), 0
        self._loops: list[tuple[int, int]] = []
        self.code: list[str | Spill | Repeated] = []
        self._block(code)

    def slots(self, spilled: set[Register]) -> tuple[dict[Register, int], int]:
        """The offset of each on the stack, and the bytes that they span."""
        needs = {
            register: Buffer(16 if register.is_vector else 4, first_use=first, last_use=last)
            for register, (first, last) in self._lives.items()
            if register in spilled
        }
        offsets, size = place(list(needs.values()))
        return {register: offsets[need] for register, need in needs.items()}, size

    def _survey(self, code: list[Line | Loop], enclosing: list[set[Register]]) -> None:
        """Lines are numbered, and so is the end of each loop. What a loop inherits lives until then."""
        for item in code:
            if isinstance(item, Loop):
                start, touched = self._position, set[Register]()
                self._survey(item.body, [*enclosing, touched])
                self._spans[id(item)] = start, self._position
                for register in touched:
                    if self._lives[register][0] < start:
                        self._lives[register][1] = self._position
            else:
                for register in item.reads:
                    self._reads[register].append(self._position)
                for register in (*item.reads, *item.writes):
                    self._lives.setdefault(register, [self._position, 0])[1] = self._position
                    for touched in enclosing:
                        touched.add(register)
            self._position += 1

    def _block(self, code: list[Line | Loop]) -> None:
        for item in code:
            if isinstance(item, Loop):
                self._loop(item)
            else:
                self._line(item)
            self._release(self._deaths[self._position])
            self._position += 1

    def _loop(self, loop: Loop) -> None:
        """A trial turn shows which values the registers hold between turns."""
        self._loops.append(span := self._spans[id(loop)])
        outer, before, self.code = self.code, self._state.copy(), []
        self._block(loop.body)
        between, self._state, self._position, self.code = self._state, before, span[0], outer
        self._become(between)
        self.code = []
        self._block(loop.body)
        self._become(between)  # loads and stores leave the flags alone
        outer.append(Repeated(loop.turns, self.code))
        self.code = outer
        self._loops.pop()

    def _become(self, wanted: _State) -> None:
        for register, name in list(self._state.names.items()):
            if wanted.names.get(register) != name:
                self._evict(register)
            elif register not in wanted.unsaved:
                self._save(register)
        self.code += [Spill("ldr", name, r) for r, name in wanted.names.items() if r not in self._state.names]
        self._state = wanted.copy()
        self._homes |= wanted.names

    def _line(self, line: Line) -> None:
        names, dying = self._state.names, self._deaths[self._position]
        for register in line.reads:
            if names.get(register) not in register.choices:
                self._evict(register)
                self.code.append(Spill("ldr", self._take(register, line.reads), register))
        reads = [names[register] for register in line.reads]
        out = line.writes[0] if line.writes else None
        if out and line.in_place and out is not line.reads[0]:
            self._start_as(out, line)
        elif len(line.writes) == 1:
            self._release([register for register in line.reads if register in dying and register is not out])
        # A single result may take the place of an operand, which the instruction has read by then.
        kept = line.writes + line.reads if len(line.writes) > 1 or line.in_place else line.writes
        for register in line.writes:
            if register not in names:
                self._take(register, kept)
        self._state.unsaved.update(line.writes)
        writes = dict(zip(("out", "spare"), [names[register] for register in line.writes], strict=False))
        self.code += filter(None, line.text.format(*reads, **writes).split("; "))

    def _start_as(self, out: Register, line: Line) -> None:
        names, source = self._state.names, line.reads[0]
        if source in self._deaths[self._position] and names[source] in out.choices and out not in names:
            names[out] = self._homes[out] = names[source]
            self._release([source])
        else:
            name = names.get(out) or self._take(out, line.reads)
            self.code.append(f"{'vmov' if out.is_vector else 'mov'} {name}, {names[source]}")

    def _take(self, register: Register, kept: tuple[Register, ...]) -> str:
        """Gives it a name, if need be that of a value which is not `kept`."""
        names = self._state.names
        taken = set(names.values())
        if not (free := [name for name in register.choices if name not in taken]):
            rivals = [r for r, name in names.items() if name in register.choices and r not in kept]
            victim = max(rivals, key=self._next_use)
            free = [names[victim]]
            self._evict(victim)
        home = self._homes.get(register)
        name = min(free, key=lambda name: (name != home, self._saves_even and name in EVEN))
        names[register] = self._homes[register] = name
        return name

    def _next_use(self, register: Register) -> tuple[int, int]:
        """How many loops end before it, and then how far away it is."""
        reads = self._reads[register]
        later = bisect.bisect_right(reads, self._position)
        upcoming = reads[later] if later < len(reads) else 1 << 30
        for ended, (start, end) in enumerate(reversed(self._loops)):
            if upcoming < end:
                return ended, upcoming
            if later and reads[later - 1] >= start:
                return ended, end + reads[bisect.bisect_left(reads, start)] - start
        return len(self._loops), upcoming

    def _save(self, register: Register) -> None:
        if register in self._state.unsaved:
            self.code.append(Spill("str", self._state.names[register], register))
            self._state.unsaved.remove(register)

    def _evict(self, register: Register) -> None:
        self._save(register)
        self._release([register])

    def _release(self, registers: list[Register]) -> None:
        for register in registers:
            self._state.names.pop(register, None)
            self._state.unsaved.discard(register)
