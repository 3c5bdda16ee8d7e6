"""Prints a kernel that was traced with one lane as a C99 function."""

import itertools
import operator
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sprat.compiler.c_names import ACCESSES, Axis, position_names, regions, result_name, variable_names
from sprat.compiler.c_syntax import c_list, c_literal, c_type
from sprat.compiler.ir import BOOL, COMPARISONS, F32, I32, I64, NESTED, Function, Pointer, Value, instructions

_EFFECTS = ("store", "call", "leave_unless", *NESTED)
_COUNTERS = "ijklmnpqrstu"
_LONGEST = 72  # characters of an expression, past which it gets a name
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_OTHER, _COMPARISON, _SUM, _PRODUCT, _ATOM = range(5)  # how tightly an expression binds


def print_c(
    function: Function,
    axes: Mapping[Pointer, Sequence[Axis]] | None = None,
    in_flash: Container[Pointer] = (),
    callees: Mapping[Function, str] | None = None,
) -> str:
    """The function takes the kernel's parameters, then `workspace` if it needs one.

    Loops are named after the `axes` that they walk. Arrays `in_flash` are read through macros, and `callees`
    has the name of each function that it calls.
    """
    if function.target.lanes != 1:
        raise ValueError("C is printed from a kernel traced with one lane.")
    printer = _Printer(function, axes or {}, in_flash, callees or {})
    printer.block(function.body, 1)
    parameters = [
        f"{'' if p.written else 'const '}{c_type(p.dtype)} *{p.name}"
        if isinstance(p, Pointer)
        else f"{c_type(I32 if p.bounds else I64)} {p.detail}"
        for p in function.parameters
    ]
    if function.workspace_bytes:
        parameters.append("void *workspace")
    opening = [f"(void){printer.names[p]};" for p in function.parameters if p not in printer.live]
    for (_, dtype, start), name in printer.scratch.items():
        opening.append(f"{c_type(dtype)} *const {name} = ({c_type(dtype)} *)workspace + {start};")
    if function.workspace_bytes and not printer.scratch:
        opening.append("(void)workspace;")
    head = c_list(f"static void {function.name}", parameters)
    return "\n".join([head, "{", *[f"    {line}" for line in opening], *_sums_joined(printer.lines), "}", ""])


def _sums_joined(lines: list[str]) -> Iterator[str]:
    """A tile's sums are declared in one statement."""

    def head(line: str) -> tuple[str, ...]:
        return found.groups() if (found := re.fullmatch(r"( +)(\w+) sum\d+ = [0.f]+;", line)) else ()

    for start, group in itertools.groupby(lines, head):
        if len(run := list(group)) < 4 or not start:
            yield from run
        else:
            yield f"{start[0]}/* {len(run)} sums stay in registers, and share each value that is loaded. */"
            yield c_list(start[1], [line.split(maxsplit=1)[1][:-1] for line in run], start[0], " ;")


def _inputs(node: Value) -> Iterator[Value | Pointer]:
    yield from node.args
    if node.op in ACCESSES:
        base, index = node.detail
        yield base
        yield from (value for value, _ in index.terms)


def _live(nodes: list[Value]) -> set[Value | Pointer]:
    """What memory and control flow depend on. A variable's assignments count only if it is read."""
    assignments: dict[Value, list[Value]] = {node: [] for node in nodes if node.op == "var"}
    for node in nodes:
        if node.op == "set":
            assignments[node.args[0]].append(node)
    live: set[Value | Pointer] = set()
    pending: list[Value | Pointer] = [node for node in nodes if node.op in _EFFECTS]
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += [*_inputs(item), *assignments.get(item, ())] if isinstance(item, Value) else []
    return live


def _is_of_literals(node: Value) -> bool:
    """Whether literals alone would decide the type of this arithmetic in C."""

    def is_literal(value: Value) -> bool:
        return value.op == "const" or (value.op == "where" and all(map(is_literal, value.args[1:])))

    if node.op in ("<<", ">>"):
        return is_literal(node.args[0])
    return node.op in _ARITHMETIC and all(map(is_literal, node.args))


class _Text(NamedTuple):
    code: str
    binding: int = _ATOM
    reads: frozenset[Value | None] = frozenset()  # variables, and None for memory

    def within(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


class _Printer:
    """Values that are used once fold into the statement that uses them; the others get a name."""

    def __init__(
        self,
        function: Function,
        axes: Mapping[Pointer, Sequence[Axis]],
        in_flash: Container[Pointer],
        callees: Mapping[Function, str],
    ) -> None:
        self.in_flash, self.callees = in_flash, callees
        nodes = list(instructions(function.body))
        self.lines: list[str] = []
        self.names: dict[Value | Pointer, str] = {
            p: p.name if isinstance(p, Pointer) else p.detail for p in function.parameters
        }
        self.taken = set(self.names.values())
        self.waiting: dict[Value, _Text] = {}
        self.live = _live(nodes)
        nodes = [node for node in nodes if node in self.live]
        self.uses = Counter(item for node in nodes for item in _inputs(node))
        # Where pointers have 16 bits, so has every index, and a counter that only indexes needs no more.
        computed_with = {arg for node in nodes for arg in node.args}
        self.short = set(nodes) - computed_with if function.target.chip.word_bytes == 2 else set()
        self.stems = position_names(nodes, axes) | variable_names(nodes)
        self.regions = regions(nodes, function.workspace)
        self.scratch = {part: self._fresh(part.name, False) for part in dict.fromkeys(self.regions.values())}
        # Of the int64 values that 32 bits can hold.
        self.ranges = {p: p.bounds for p in function.parameters if isinstance(p, Value) and p.bounds}

    def _fresh(self, stem: str, numbered: bool = True) -> str:
        numbers = (f"{stem}{number}" for number in itertools.count(0 if numbered else 2))
        candidates = numbers if numbered else itertools.chain([stem], numbers)
        name = next(candidate for candidate in candidates if candidate not in self.taken)
        self.taken.add(name)
        return name

    def _range(self, value: Value) -> tuple[int, int] | None:
        if value.op == "const" and value.dtype == I64 and abs(value.detail) < 1 << 31:
            return value.detail, value.detail
        return self.ranges.get(value)

    def _narrow(self, node: Value) -> None:
        """Positions are int64 in the IR, which a 32-bit chip pays for. Most provably need no more than 32."""
        operands = node.args[1:] if node.op == "where" else node.args
        known = [self._range(arg) for arg in operands]
        if node.op == "%" and known[0] and known[1]:
            self.ranges[node] = 0, known[1][1]
        elif len(known) == 2 and known[0] and known[1] and node.op in ("where", *_ARITHMETIC):
            combine = _ARITHMETIC.get(node.op)
            ends = [combine(a, b) for a in known[0] for b in known[1]] if combine else [*known[0], *known[1]]
            if -(1 << 31) <= min(ends) <= max(ends) < 1 << 31:
                self.ranges[node] = min(ends), max(ends)

    def text(self, value: Value) -> _Text:
        if value.op == "const":
            return _Text(c_literal(value.detail, value.dtype))
        self.uses[value] -= 1
        text = self.waiting.get(value) if self.uses[value] else self.waiting.pop(value, None)
        return text or _Text(self.names[value])

    def element(self, access: Value) -> _Text:
        (base, index), region = access.detail, self.regions.get(access)
        array, fixed = (
            (self.scratch[region], index.fixed - region.start) if region else (self.names[base], index.fixed)
        )
        texts = [(self.text(value), factor) for value, factor in index.terms]
        terms = [text.within(_PRODUCT) + (f" * {factor}" if factor != 1 else "") for text, factor in texts]
        if fixed or not terms:
            terms.append(str(fixed))
        position = " + ".join(terms)
        reads = frozenset([None]).union(*[text.reads for text, _ in texts])
        return _Text(f"{array}[{position.replace('+ -', '- ')}]", _ATOM, reads)

    def expression(self, node: Value) -> _Text:
        if node.op == "address":
            return self.element(node)
        if node.op == "load":
            text = self.element(node)
            if node.detail[0] in self.in_flash:
                return text._replace(
                    code=f"READ_{c_type(node.dtype).removesuffix('_t').upper()}(&{text.code})"
                )
            return text
        if node.op == "get":
            return _Text(self.names[node.args[0]], _ATOM, frozenset(node.args))
        args = [self.text(arg) for arg in node.args]
        if node.op == "cast" and node.dtype == I64 and node.args[0].dtype.name in ("int8", "int32"):
            limits = np.iinfo(node.args[0].dtype)
            self.ranges[node] = limits.min, limits.max
            return args[0]
        if (
            node.op == "cast"
            and node.dtype == I32
            and node.args[0].op == "loop"
            and node.args[0] in self.ranges
        ):
            return args[0]
        if node.dtype == I64:
            self._narrow(node)
            if node not in self.ranges and len(args) == 2 and all(map(self._range, node.args)):
                args[0] = args[0]._replace(code=f"(int64_t){args[0].within(_ATOM)}", binding=_ATOM)
        elif node.dtype.kind in "iu" and _is_of_literals(node):  # which have 16 bits on an AVR
            args[0] = args[0]._replace(code=f"({c_type(node.dtype)}){args[0].within(_ATOM)}", binding=_ATOM)
        return _Text(*self._formula(node, args), frozenset().union(*[arg.reads for arg in args]))

    def _formula(self, node: Value, args: list[_Text]) -> tuple[str, int]:
        suffix = "f" if node.dtype == F32 else ""
        match node.op:
            case "neg":
                return f"-({args[0].code})" if args[0].code[0] == "-" else f"-{args[0].within(_ATOM)}", _ATOM
            case "abs" | "sqrt":
                return f"{'fabs' if node.op == 'abs' else 'sqrt'}{suffix}({args[0].code})", _ATOM
            case "to_byte" | "byte_product" | "saturated":
                return f"{node.op}({', '.join(arg.code for arg in args)})", _ATOM
            case "fma" if node.dtype == F32:
                return f"MUL_ADD({', '.join(arg.code for arg in args)})", _ATOM
            case "fma":
                return f"{args[2].within(_SUM)} + {args[0].within(_PRODUCT)} * {args[1].within(_ATOM)}", _SUM
            case "where":
                condition, then, otherwise = (arg.within(_COMPARISON) for arg in args)
                for macro, sign in ("AT_LEAST", "<"), ("AT_MOST", ">"):
                    if condition == f"{otherwise} {sign} {then}":
                        return f"{macro}({otherwise}, {then})", _ATOM
                return f"{condition} ? {then} : {otherwise}", _OTHER
            case "cast":
                return f"({c_type(node.dtype)}){args[0].within(_ATOM)}", _ATOM
            case "bitcast":
                return f"{'as_float' if node.dtype == F32 else 'as_bits'}({args[0].code})", _ATOM
            case "+" if node.args[1].op == "const" and node.args[1].detail < 0:
                return f"{args[0].within(_SUM)} - {args[1].code[1:]}", _SUM
            case "&" | "|" if node.dtype == BOOL:
                return f" {2 * node.op} ".join(arg.within(_COMPARISON) for arg in args), _OTHER
            case "+" | "-":
                binding, left, right = _SUM, _SUM, _PRODUCT
            case "*" | "/" | "%":
                binding, left, right = _PRODUCT, _PRODUCT, _ATOM
            case "&" | "|" | "^" | "<<" | ">>":
                binding, left, right = _OTHER, _ATOM, _ATOM
            case op if op in COMPARISONS:
                binding, left, right = _COMPARISON, _SUM, _SUM
            case op:
                raise ValueError(f"The instruction {op!r} has no form in C.")
        return f"{args[0].within(left)} {node.op} {args[1].within(right)}", binding

    def declare(self, node: Value, text: _Text, indent: str) -> None:
        source = node.args[0] if node.op == "cast" else node
        if source.op == "load":
            array = self.regions[source].name if source in self.regions else self.names[source.detail[0]]
            self.names[node] = self._fresh(array.removesuffix("_copy"))
        else:
            self.names[node] = self._fresh(self.stems.get(node) or result_name(source, text.code), False)
        kind = c_type(I32 if node in self.ranges else node.dtype)
        self.lines.append(f"{indent}const {kind} {self.names[node]} = {text.code};")

    def _assignment(self, place: str, value: Value) -> str:
        text = self.text(value)
        start = f"{place} {value.op} "
        rest = text.code.removeprefix(start)
        # Only a single term may move: `a += b + c` rounds otherwise than `a = a + b + c`.
        if value.op in (*_ARITHMETIC, "/") and value.args[0].op in ("get", "load") and rest != text.code:
            return f"{place} {value.op}= {rest};"
        return f"{place} = {text.code};"

    def statement(self, node: Value) -> str:
        match node.op:
            case "store":
                return self._assignment(self.element(node).code, node.args[0])
            case "set":
                return self._assignment(self.names[node.args[0]], node.args[1])
            case "call":
                addresses = ", ".join("&" + self.text(arg).code for arg in node.args)
                return f"{self.callees[node.detail]}({addresses});"
            case "repeat":
                return "for (;;) {"
        argument = self.text(node.args[0])
        match node.op:
            case "var":
                stem = self.stems[node]
                self.names[node] = self._fresh(stem, numbered=list(self.stems.values()).count(stem) > 1)
                return f"{c_type(node.dtype)} {self.names[node]} = {argument.code};"
            case "when":
                return f"if ({argument.code}) {{"
            case "leave_unless":
                return f"if (!({argument.code})) break;"
        if (count := self._range(node.args[0])) is not None:
            self.ranges[node] = 0, count[1]
        free = (name for name in (self.stems.get(node, "i"), *_COUNTERS) if name not in self.taken)
        i = self.names[node] = self._fresh(next(free, "i"), False)
        kind = c_type(I32 if count else I64)
        if node in self.short and count and count[1] < 2**15:
            kind = "int"
        return f"for ({kind} {i} = 0; {i} < {argument.within(_SUM)}; {i}++) {{"

    def _settle(self, node: Value, indent: str) -> None:
        """Name what is still waiting, if the statement could change it or would repeat it."""
        inside = list(instructions([node]))
        changed = {n.args[0] if n.op == "set" else None for n in inside if n.op in ("set", "store", "call")}
        for earlier, text in list(self.waiting.items()):
            if changed & text.reads or (node.op in NESTED and earlier.op != "get"):
                self.declare(earlier, self.waiting.pop(earlier), indent)

    def block(self, body: list[Value], depth: int) -> None:
        indent = "    " * depth
        for node in filter(self.live.__contains__, body):
            if node.width > 1:
                raise ValueError("A kernel that makes vectors of its own has no form in C.")
            if node.op in (*_EFFECTS, "var", "set"):
                if node.op == "loop" and node.args[0] in self.waiting:  # the body may change what it reads
                    self.declare(node.args[0], self.waiting.pop(node.args[0]), indent)
                statement = self.statement(node)
                self._settle(node, indent)
                self.lines.append(indent + statement)
                if node.op in NESTED:
                    outside = set(self.taken)
                    self.block(node.detail, depth + 1)
                    self.lines.append(indent + "}")
                    self.taken = outside - {self.names.get(node, "")}
            elif node.op == "address":
                self.waiting[node] = self.expression(node)
            elif len((text := self.expression(node)).code) <= _LONGEST and (
                self.uses[node] == 1 or node.op == "get"
            ):
                self.waiting[node] = text
            else:
                self.declare(node, text, indent)
