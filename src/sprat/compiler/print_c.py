"""Prints a kernel that was traced with one lane as a C99 function."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from sprat.compiler.index import Index
from sprat.compiler.ir import BOOL, F32, DType, Function, Pointer, Value

PRELUDE = """\
#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float as_float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
static inline uint32_t as_bits(float x) { uint32_t bits; memcpy(&bits, &x, 4); return bits; }
"""

_EFFECTS = ("store", "set", "var", "loop", "when", "repeat", "leave_unless")
_NESTED = ("loop", "when", "repeat")
_COUNTERS = "ijklmnpqrstu"


def c_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype == F32 else "double"
    return "int" if dtype == BOOL else f"{dtype.name}_t"


def c_literal(number: float, dtype: DType) -> str:
    if dtype.kind != "f":
        return f"{int(number)}{'u' if dtype.kind == 'u' else ''}"
    if not math.isfinite(number):
        return "INFINITY" if number > 0 else "-INFINITY" if number < 0 else "NAN"
    return f"{np.float32(number)!s}f" if dtype == F32 else repr(float(number))


def print_c(function: Function) -> str:
    """The function takes the kernel's parameters, then `workspace` if it needs one."""
    if function.target.lanes != 1:
        raise ValueError("C is printed from a kernel traced with one lane.")
    printer = _Printer(function)
    printer.block(function.body, 1)
    parameters = [
        f"{'' if p.written else 'const '}{c_type(p.dtype)} *{p.name}"
        if isinstance(p, Pointer)
        else f"int64_t {p.detail}"
        for p in function.parameters
    ] + ["void *workspace"] * bool(function.workspace_bytes)
    unused = [f"    (void){printer.names[p]};" for p in function.parameters if not printer.uses[p]]
    head = f"static void {function.name}({', '.join(parameters)})"
    return "\n".join([head, "{", *unused, *printer.lines, "}", ""])


def _inputs(node: Value) -> Iterator[Value | Pointer]:
    yield from node.args
    if node.op in ("load", "store"):
        base, index = node.detail
        yield base
        yield from (value for value, _ in index.terms)


def _bare(expression: str) -> str:
    """Drop the parentheses that enclose a whole expression."""
    depth = 0
    for character in expression[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return expression
    return expression[1:-1] if expression.startswith("(") else expression


class _Printer:
    """Values that are used once fold into the statement that uses them; the others get a name."""

    def __init__(self, function: Function) -> None:
        self.workspace = function.workspace
        self.lines: list[str] = []
        self.names: dict[Value | Pointer, str] = {
            p: p.name if isinstance(p, Pointer) else p.detail for p in function.parameters
        }
        self.taken = set(self.names.values())
        self.waiting: dict[Value, str] = {}
        self.uses: Counter[Value | Pointer] = Counter()
        self._count_uses(function.body)

    def _count_uses(self, body: list[Value]) -> None:
        for node in reversed(body):
            if node.op in _NESTED:
                self._count_uses(node.detail)
            if node.op in _EFFECTS or self.uses[node]:
                self.uses.update(_inputs(node))

    def _fresh(self, stem: str) -> str:
        name = f"{stem}{len(self.taken)}"
        self.taken.add(name)
        return name

    def text(self, value: Value) -> str:
        if value.op == "const":
            literal = c_literal(value.detail, value.dtype)
            return f"({literal})" if literal.startswith("-") else literal
        return self.waiting.pop(value, None) or self.names[value]

    def element(self, dtype: DType, base: Pointer, index: Index) -> str:
        terms = [self.text(value) + (f" * {factor}" if factor != 1 else "") for value, factor in index.terms]
        position = " + ".join(terms + [str(index.fixed)] * bool(index.fixed or not terms))
        array = f"(({c_type(dtype)} *)workspace)" if base is self.workspace else self.names[base]
        return f"{array}[{position.replace('+ -', '- ')}]"

    def expression(self, node: Value) -> str:
        args = [self.text(arg) for arg in node.args]
        suffix = "f" if node.dtype == F32 else ""
        match node.op:
            case "load":
                return self.element(node.dtype, *node.detail)
            case "get":
                return args[0]
            case "neg":
                return f"(-{args[0]})"
            case "abs":
                return f"fabs{suffix}({_bare(args[0])})"
            case "sqrt":
                return f"sqrt{suffix}({_bare(args[0])})"
            case "fma":
                return f"({args[2]} + {args[0]} * {args[1]})"
            case "where":
                return f"({args[0]} ? {args[1]} : {args[2]})"
            case "cast":
                return f"({c_type(node.dtype)}){args[0]}"
            case "bitcast":
                return f"{'as_float' if node.dtype == F32 else 'as_bits'}({_bare(args[0])})"
            case "native" | "address":
                raise ValueError("Native instructions have no form in C.")
        return f"({args[0]} {node.op} {args[1]})"

    def declare(self, node: Value, expression: str, indent: str) -> None:
        self.names[node] = self._fresh("v")
        self.lines.append(f"{indent}const {c_type(node.dtype)} {self.names[node]} = {_bare(expression)};")

    def statement(self, node: Value, depth: int) -> str:
        args = [_bare(self.text(arg)) for arg in node.args]
        match node.op:
            case "store":
                return f"{self.element(node.dtype, *node.detail)} = {args[0]};"
            case "set":
                return f"{args[0]} = {args[1]};"
            case "var":
                self.names[node] = self._fresh("acc")
                return f"{c_type(node.dtype)} {self.names[node]} = {args[0]};"
            case "loop":
                free = [letter for letter in _COUNTERS if letter not in self.taken]
                i = self.names[node] = free[depth - 1] if depth <= len(free) else self._fresh("i")
                count = args[0] if node.bounds else f"({args[0]})"
                return f"for ({'int32_t' if node.bounds else 'int64_t'} {i} = 0; {i} < {count}; {i}++) {{"
            case "when":
                return f"if ({args[0]}) {{"
            case "repeat":
                return "for (;;) {"
        return f"if (!({args[0]})) break;"

    def block(self, body: list[Value], depth: int) -> None:
        indent = "    " * depth
        for node in body:
            if node.op in _EFFECTS:
                statement = self.statement(node, depth)
                # What is still waiting may read memory that this statement changes.
                for earlier in list(self.waiting):
                    self.declare(earlier, self.waiting.pop(earlier), indent)
                self.lines.append(indent + statement)
                if node.op in _NESTED:
                    self.block(node.detail, depth + 1)
                    self.lines.append(indent + "}")
            elif self.uses[node] == 1:
                self.waiting[node] = self.expression(node)
            elif self.uses[node]:
                self.declare(node, self.expression(node), indent)
