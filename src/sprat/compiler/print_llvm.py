"""Prints a traced kernel as LLVM IR: `void name(ptr arguments, i64 step)`.

`arguments` holds the workspace's address, then one word for each parameter.
"""

import itertools
import struct
from collections.abc import Sequence

from sprat.compiler.index import Index
from sprat.compiler.ir import BOOL, U8, DType, Function, Pointer, Value, constant

# For floats, signed and unsigned integers.
_BINARY = {
    "+": ("fadd", "add", "add"),
    "-": ("fsub", "sub", "sub"),
    "*": ("fmul", "mul", "mul"),
    "/": ("fdiv", "sdiv", "udiv"),
    "%": (None, "srem", "urem"),
    "&": (None, "and", "and"),
    "|": (None, "or", "or"),
    "^": (None, "xor", "xor"),
    "<<": (None, "shl", "shl"),
    ">>": (None, "ashr", "lshr"),
    "<": ("fcmp olt", "icmp slt", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule"),
    ">": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    ">=": ("fcmp oge", "icmp sge", "icmp uge"),
    "==": ("fcmp oeq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
_INTRINSICS = {"fma": "fmuladd", "sqrt": "sqrt", "abs": "fabs"}


def print_llvm(function: Function) -> str:
    """Intrinsics are left undeclared and without type suffixes: LLVM's parser supplies both."""
    printer = _Printer(function)
    printer.block(function.body)
    lines = "\n  ".join([*printer.entry, *printer.lines, "ret void"])
    return f"define void @{function.name}(ptr %arguments, i64 %step) nounwind {{\nentry:\n  {lines}\n}}\n"


def _type(dtype: DType, width: int = 1) -> str:
    if dtype.kind == "f":
        element = "float" if dtype.itemsize == 4 else "double"
    else:
        element = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return element if width == 1 else f"<{width} x {element}>"


def _literal(number: float, dtype: DType) -> str:
    return f"0x{struct.pack('>d', number).hex()}" if dtype.kind == "f" else str(int(number))


def _conversion(source: DType, result: DType) -> str:
    sign = "s" if source.kind == "i" else "u"
    if source.kind == "f" and result.kind == "f":
        return "fpext" if result.itemsize > source.itemsize else "fptrunc"
    if "f" in (source.kind, result.kind):
        return f"{sign}itofp" if result.kind == "f" else "fptosi" if result.kind == "i" else "fptoui"
    if source == BOOL or result.itemsize > source.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if result.itemsize < source.itemsize else "bitcast"


def _picks(lanes: Sequence[int]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


class _Printer:
    def __init__(self, function: Function) -> None:
        self.has_masks = function.target.has_masks
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.names: dict[Value | Pointer, str] = {}
        self.known: dict[str, str] = {}  # pure instructions whose results are in scope
        self.numbers = itertools.count()
        self.label, self.exit = "entry", ""
        for place, parameter in enumerate([function.workspace, *function.parameters]):
            if isinstance(parameter, Value) and parameter.op == "step":
                self.names[parameter] = "%step"
                continue
            word = self.add(f"getelementptr i64, ptr %arguments, i64 {place}")
            self.names[parameter] = self.add(
                f"load {'i64' if isinstance(parameter, Value) else 'ptr'}, ptr {word}"
            )

    def add(self, instruction: str) -> str:
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        if instruction not in self.known:
            self.known[instruction] = self.add(instruction)
        return self.known[instruction]

    def name(self, value: Value) -> str:
        if value.op != "const":
            return self.names[value]
        literal = _literal(value.detail, value.dtype)
        return literal if value.width == 1 else f"splat ({_type(value.dtype)} {literal})"

    def typed(self, *values: Value) -> str:
        return ", ".join([f"{_type(value.dtype, value.width)} {self.name(value)}" for value in values])

    def address(self, dtype: DType, base: Pointer, index: Index, lane: int = 0) -> str:
        # Offsets go through getelementptr, never through integers, so that LLVM keeps track of the base.
        pointer, element = self.names[base], _type(dtype)
        for value, factor in index.terms:
            offset = self.pure(f"mul i64 {self.name(value)}, {factor}") if factor != 1 else self.name(value)
            pointer = self.pure(f"getelementptr {element}, ptr {pointer}, i64 {offset}")
        fixed = index.fixed + lane * index.stride
        return self.pure(f"getelementptr {element}, ptr {pointer}, i64 {fixed}") if fixed else pointer

    def block(self, body: list[Value]) -> None:
        outer = dict(self.known)
        for node in body:
            if node.op in _BINARY:
                left, right = node.args
                opcode = _BINARY[node.op][_COLUMN[left.dtype.kind]]
                self.names[node] = self.pure(f"{opcode} {self.typed(left)}, {self.name(right)}")
            elif node.op in _INTRINSICS:
                call = f"@llvm.{_INTRINSICS[node.op]}({self.typed(*node.args)})"
                self.names[node] = self.add(f"call {_type(node.dtype, node.width)} {call}")
            else:
                self.names[node] = getattr(self, f"_{node.op}")(node)
        self.known = outer

    def _neg(self, node: Value) -> str:
        return self.pure(f"fneg {self.typed(*node.args)}")

    def _where(self, node: Value) -> str:
        return self.pure(f"select {self.typed(*node.args)}")

    def _cast(self, node: Value) -> str:
        opcode = _conversion(node.args[0].dtype, node.dtype)
        return self.pure(f"{opcode} {self.typed(*node.args)} to {_type(node.dtype, node.width)}")

    def _to_byte(self, node: Value) -> str:
        byte = _type(U8, node.width)
        clamped = self.add(f"call {byte} @llvm.fptoui.sat({self.typed(*node.args)})")
        return self.pure(f"zext {byte} {clamped} to {_type(node.dtype, node.width)}")

    def _saturated(self, node: Value) -> str:
        kind, (least, most) = (
            _type(node.dtype, node.width),
            (constant(n, node.dtype, node.width) for n in (-128, 127)),
        )
        raised = self.add(f"call {kind} @llvm.smax({self.typed(*node.args, least)})")
        return self.add(f"call {kind} @llvm.smin({kind} {raised}, {self.typed(most)})")

    def _bitcast(self, node: Value) -> str:
        return self.pure(f"bitcast {self.typed(*node.args)} to {_type(node.dtype, node.width)}")

    def _iota(self, node: Value) -> str:
        return f"<{', '.join(f'{_type(node.dtype)} {_literal(k, node.dtype)}' for k in range(node.width))}>"

    def _splat(self, node: Value) -> str:
        vector = _type(node.dtype, node.width)
        first = self.pure(f"insertelement {vector} poison, {self.typed(*node.args)}, i32 0")
        return self.pure(
            f"shufflevector {vector} {first}, {vector} poison, <{node.width} x i32> zeroinitializer"
        )

    def _shuffle(self, node: Value) -> str:
        if node.width == 1:
            source, lane = divmod(node.detail[0], node.args[0].width)
            return self.pure(f"extractelement {self.typed(node.args[source])}, i32 {lane}")
        return self.pure(f"shufflevector {self.typed(*node.args)}, {_picks(node.detail)}")

    def _masked_load(self, node: Value) -> str:
        """Left to itself, LLVM loads 15 numbers as 8, 4, 2 and 1. Masked stores would hold up later loads."""
        lanes = 1 << (node.width - 1).bit_length()
        whole, address = _type(node.dtype, lanes), self.address(node.dtype, *node.detail)
        bits = ", ".join(f"i1 {int(lane < node.width)}" for lane in range(lanes))
        arguments = f"ptr {address}, i32 1, <{lanes} x i1> <{bits}>, {whole} zeroinitializer"
        loaded = self.add(f"call {whole} @llvm.masked.load({arguments})")
        return self.add(f"shufflevector {whole} {loaded}, {whole} poison, {_picks(range(node.width))}")

    def _load(self, node: Value) -> str:
        base, index = node.detail
        vector, element = _type(node.dtype, node.width), _type(node.dtype)
        if self.has_masks and index.stride == 1 and node.dtype.itemsize == 4 and node.width.bit_count() > 1:
            return self._masked_load(node)
        if node.width == 1 or index.stride == 1:
            return self.add(f"load {vector}, ptr {self.address(node.dtype, base, index)}, align 1")
        result = "poison"
        for lane in range(node.width):
            item = self.add(f"load {element}, ptr {self.address(node.dtype, base, index, lane)}, align 1")
            result = self.add(f"insertelement {vector} {result}, {element} {item}, i32 {lane}")
        return result

    def _store(self, node: Value) -> None:
        base, index = node.detail
        value = self.typed(*node.args)
        if node.width == 1 or index.stride == 1:
            # LLVM would turn a `where` in place into a masked store, which is ten times as slow on AMD.
            store = "store volatile" if node.args[0].op == "where" else "store"
            self.lines.append(f"{store} {value}, ptr {self.address(node.dtype, base, index)}, align 1")
            return
        for lane in range(node.width):
            item = f"{_type(node.dtype)} {self.add(f'extractelement {value}, i32 {lane}')}"
            self.lines.append(f"store {item}, ptr {self.address(node.dtype, base, index, lane)}, align 1")

    def _address(self, node: Value) -> str:
        return self.address(node.dtype, *node.detail)

    def _follow(self, node: Value) -> None:
        self.names[node.detail] = self.add(f"load ptr, ptr {self.name(node.args[0])}")

    def _prefetch(self, node: Value) -> None:
        address, write = self._address(node), self.typed(*node.args)
        self.lines.append(f"call void @llvm.prefetch(ptr {address}, {write}, i32 3, i32 1)")

    def _var(self, node: Value) -> str:
        slot = f"%v{next(self.numbers)}"
        self.entry.append(f"{slot} = alloca {_type(node.dtype, node.width)}")
        self.lines.append(f"store {self.typed(*node.args)}, ptr {slot}")
        return slot

    def _get(self, node: Value) -> str:
        return self.add(f"load {_type(node.dtype, node.width)}, ptr {self.names[node.args[0]]}")

    def _set(self, node: Value) -> None:
        self.lines.append(f"store {self.typed(node.args[1])}, ptr {self.names[node.args[0]]}")

    def _native(self, node: Value) -> str:
        name = f"%v{next(self.numbers)}"
        self.lines.append(node.detail.format(*map(self.name, node.args), out=name))
        return name

    def _labels(self, *roles: str) -> list[str]:
        number = next(self.numbers)
        return [f"{role}{number}" for role in roles]

    def _jump(self, branch: str, label: str) -> None:
        self.lines += [f"br {branch}", f"{label}:"]
        self.label = label

    def _loop(self, node: Value) -> None:
        body, latch, done = self._labels("body", "latch", "done")
        count, before = self.name(node.args[0]), self.label
        counter = self.names[node] = f"%{body}.i"
        if node.bounds:
            self._jump(f"label %{body}", body)
        else:
            self._jump(f"i1 {self.add(f'icmp sgt i64 {count}, 0')}, label %{body}, label %{done}", body)
        self.lines.append(f"{counter} = phi i64 [0, %{before}], [{counter}.next, %{latch}]")
        self.block(node.detail)
        self._jump(f"label %{latch}", latch)
        self.lines.append(f"{counter}.next = add nuw nsw i64 {counter}, 1")
        self._jump(
            f"i1 {self.add(f'icmp ne i64 {counter}.next, {count}')}, label %{body}, label %{done}", done
        )

    def _when(self, node: Value) -> None:
        then, done = self._labels("then", "done")
        self._jump(f"{self.typed(*node.args)}, label %{then}, label %{done}", then)
        self.block(node.detail)
        self._jump(f"label %{done}", done)

    def _repeat(self, node: Value) -> None:
        again, done = self._labels("again", "done")
        outer, self.exit = self.exit, done
        self._jump(f"label %{again}", again)
        self.block(node.detail)
        self._jump(f"label %{again}", done)
        self.exit = outer

    def _leave_unless(self, node: Value) -> None:
        (stay,) = self._labels("stay")
        self._jump(f"{self.typed(*node.args)}, label %{stay}, label %{self.exit}", stay)
