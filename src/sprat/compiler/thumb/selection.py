"""From the IR to instructions, in the order in which the kernel has them.

Each tensor has one register, its cursor, which the loops move. Where it points is known while printing.
"""

from collections import Counter

from sprat.compiler.ir import Function, Pointer, Value, instructions
from sprat.compiler.thumb.accesses import Access, access, best_cursor
from sprat.compiler.thumb.code import EVEN, GENERAL, LOW, VECTOR, Line, Loop, Register
from sprat.compiler.thumb.language import Form
from sprat.compiler.thumb.numbers import adding, is_pattern, loading

_MNEMONICS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "^": "eor", "<<": "lsl", ">>": "asr"}
_ON_VECTORS = {"+": "vadd.i32", "-": "vsub.i32", "*": "vmul.i32", "<<": "vshl.i32", ">>": "vshr.s32"}
_FOUR_BYTES = "ldrb {{out}}, [{{0}}, #{0}]", "ldrb {{spare}}, [{{0}}, #{0}]; lsls {{spare}}, {{spare}}, #{1}"
_LOOKAHEAD = 64


class Selection:
    def __init__(self, function: Function) -> None:
        self.chip = function.target.chip
        self.cursors = {p: self._register() for p in function.parameters if isinstance(p, Pointer)}
        self._places = dict.fromkeys(self.cursors, 0)  # in bytes from where the present turn's offsets start
        self._uses = Counter(arg for node in instructions(function.body) for arg in node.args)
        self._registers: dict[Value, Register] = {}
        self._constants: dict[tuple[int, int], Register] = {}
        self._opening: list[Line | Loop] = []
        self._lines: list[Line | Loop] = []
        self._block(function.body)
        self.code = self._opening + self._lines

    def _register(self, width: int = 1) -> Register:
        return Register(VECTOR if width > 1 else GENERAL if self.chip.thumb == 2 else LOW)

    def _of(self, value: Value) -> Register:
        """Constants are made once, before all loops."""
        return self._constant(value.detail, value.width) if value.op == "const" else self._registers[value]

    def _constant(self, number: int, width: int) -> Register:
        if (number, width) not in self._constants:
            register = self._constants[number, width] = self._register(width)
            if width == 1:
                self._opening.append(Line(loading(number, self.chip), (register,)))
            else:
                self._opening.append(Line("vdup.32 {out}, {0}", (register,), (self._constant(number, 1),)))
        return self._constants[number, width]

    def _steps(self, body: list[Value]) -> list[Value | Access]:
        steps: list[Value | Access] = []
        taken = None
        for node, following in zip(body, [*body[1:], None], strict=False):
            if node.op not in ("load", "store"):
                steps.append(node)
            elif node is not taken:
                steps.append(found := access(node, following, self.chip))
                taken = found.nodes[-1]
        return steps

    def _block(self, body: list[Value]) -> None:
        steps = self._steps(body)
        for k, step in enumerate(steps):
            if isinstance(step, Access):
                if not step.reaches(self._places[step.pointer]):
                    self._aim(step.pointer, steps[k:])
                self._access(step)
            elif step.op == "loop":
                self._loop(step)
            elif step.op in ("cast", "get"):  # registers are wide already, and stores narrow
                self._registers[step] = self._of(step.args[0])
            elif step.op in ("var", "set"):
                self._assign(step)
            else:
                self._compute(step)

    def _upcoming(self, pointer: Pointer, steps: list[Value | Access]) -> list[Access]:
        found: list[Access] = []
        for step in steps:
            if len(found) >= _LOOKAHEAD:
                break
            if isinstance(step, Access):
                if step.pointer is pointer:
                    found.append(step)
            elif step.op == "loop" and (inner := self._upcoming(pointer, self._steps(step.detail))):
                return found + inner
        return found

    def _aim(self, pointer: Pointer, steps: list[Value | Access]) -> None:
        upcoming = self._upcoming(pointer, steps)
        if not all(each.reaches(self._places[pointer]) for each in upcoming):
            self._move(pointer, best_cursor(upcoming))

    def _move(self, pointer: Pointer, place: int) -> None:
        cursor, distance = self.cursors[pointer], place - self._places[pointer]
        self._places[pointer] = place
        if not distance:
            return
        if text := adding(distance, self.chip):
            self._lines.append(Line(text, (cursor,), (cursor,)))
        else:
            self._lines.append(Line("add {out}, {1}", (cursor,), (cursor, self._constant(distance, 1))))

    def _access(self, step: Access) -> None:
        cursor, offset = self.cursors[step.pointer], step.offset - self._places[step.pointer]
        node, name, address = step.nodes[0], step.mnemonic, f"[{{0}}, #{offset}]"
        if name.endswith(("b.s32", "b.32")):
            cursor.narrow(LOW)
        if node.op == "store":
            values = [self._of(each.args[0]) for each in step.nodes]
            text = f"{name} {{1}}, {'{2}, ' * (len(values) == 2)}{address}"
            self._lines.append(Line(text, (), (cursor, *values)))
            return
        writes = [self._registers.setdefault(each, self._register(each.width)) for each in step.nodes]
        text = f"{name} {{out}}, {'{spare}, ' * (len(writes) == 2)}{address}"
        if name == "bytes":
            first, later = _FOUR_BYTES
            others = [later.format(offset + k, 8 * k) + "; orrs {out}, {spare}" for k in (1, 2, 3)]
            text, writes = "; ".join([first.format(offset), *others]), [*writes, self._register()]
        elif name in ("ldrb", "ldrh"):  # Thumb-1 has signed loads only with an offset in a register
            text += f"; sxt{name[-1]} {{out}}, {{out}}"
        self._lines.append(Line(text, tuple(writes), (cursor,)))

    def _loop(self, node: Value) -> None:
        count, counter, steps = node.args[0].detail, self._register(), self._steps(node.detail)
        strides = _strides(node)
        for pointer in strides:
            self._aim(pointer, steps)
        self._lines.append(Line(loading(count, self.chip), (counter,)))
        outer, starts, self._lines = self._lines, dict(self._places), []
        self._block(node.detail)
        for pointer, stride in strides.items():
            self._move(pointer, starts[pointer] + stride)
            self._places[pointer] = starts[pointer] + count * stride
        self._lines.append(Line("subs {out}, #1", (counter,), (counter,)))
        outer.append(Loop(count, self._lines))
        self._lines = outer

    def _assign(self, node: Value) -> None:
        value, declared = node.args[-1], node if node.op == "var" else node.args[0]
        variable = self._registers.setdefault(declared, self._register(node.width))
        if value.op == "const":
            text = (
                loading(value.detail, self.chip) if node.width == 1 else f"vmov.i32 {{out}}, #{value.detail}"
            )
            self._lines.append(Line(text, (variable,)))
            return
        source, last = self._of(value), self._lines[-1] if self._lines else None
        variable.narrow(source.choices)
        is_alias = value.op in ("cast", "get")
        if isinstance(last, Line) and last.writes == (source,) and self._uses[value] == 1 and not is_alias:
            self._lines[-1] = last._replace(writes=(variable,))
        else:
            self._lines.append(Line("", (variable,), (source,), in_place=True))

    def _compute(self, node: Value) -> None:
        form, args = (node.detail, node.args) if node.op == "instruction" else self._arithmetic(node)
        writes = [self._register(node.width)]
        if "{spare}" in form.text:
            writes.append(self._register())
        reads = tuple(map(self._of, args))
        if form.is_even:
            writes[0].narrow(EVEN)
            if form.in_place:
                reads[0].narrow(EVEN)
        self._registers[node] = writes[0]
        self._lines.append(Line(form.text, tuple(writes), reads, form.in_place))

    def _arithmetic(self, node: Value) -> tuple[Form, tuple[Value, ...]]:
        if node.op not in _MNEMONICS:
            raise ValueError(f"The instruction {node.op!r} has no form in assembly.")
        (left, right), is_shift = node.args, node.op in ("<<", ">>")
        if node.width > 1 and is_shift:
            return Form(f"{_ON_VECTORS[node.op]} {{out}}, {{0}}, #{right.detail}"), (left,)
        if node.width > 1:
            return Form(f"{_ON_VECTORS[node.op]} {{out}}, {{0}}, {{1}}"), (left, right)
        is_short = self.chip.thumb == 1
        name = "lsr" if node.op == ">>" and node.dtype.kind == "u" else _MNEMONICS[node.op]
        name += "s" if is_short else ""
        takes_patterns = not is_short and node.op != "*"
        if right.op == "const" and (is_shift or (takes_patterns and is_pattern(right.detail))):
            return Form(f"{name} {{out}}, {{0}}, #{right.detail % 2**32}"), (left,)
        if is_short and node.op not in "+-":  # the result replaces the first operand
            is_kept = left.op == "const" or self._uses[left] > 1
            args = (right, left) if is_kept and not is_shift else (left, right)
            return Form(f"{name} {{out}}, {{1}}", in_place=True), args
        return Form(f"{name} {{out}}, {{0}}, {{1}}"), (left, right)


def _strides(loop: Value) -> dict[Pointer, int]:
    """The bytes by which each tensor that a loop touches moves in a turn."""
    strides: dict[Pointer, int] = {}
    for node in instructions(loop.detail):
        if node.op in ("load", "store"):
            pointer, index = node.detail
            stride = sum(factor for value, factor in index.terms if value is loop) * pointer.dtype.itemsize
            if strides.setdefault(pointer, stride) != stride:
                raise ValueError(f"A loop in assembly walks {pointer.name} at two paces.")
    return strides
