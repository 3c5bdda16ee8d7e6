"""Printing steps as C: their constants, their kernels, and the calls that join them."""

import itertools
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sprat.arrays import Array
from sprat.compiler import HALT, Shape, Tensor
from sprat.compiler.c_names import Axis
from sprat.compiler.c_syntax import c_list, c_type
from sprat.compiler.chips import Chip
from sprat.compiler.ir import Function, Pointer, instructions
from sprat.compiler.memory import Buffer
from sprat.compiler.print_c import print_c
from sprat.compiler.thumb.printing import Assembly, assembly
from sprat.export.arena import plan_arena
from sprat.export.c.preamble import preamble, reads_flash_apart
from sprat.export.c.text import c_constant, comment, dimensions
from sprat.export.steps import Pace, Step, is_constant

_WEIGHTS = "w", "dw"
_IN_MATH_H = "exp2", "exp10", "log2", "log10", "pow10", "j1", "y1"  # such as the second layer of a class Exp


def _axes(name: str, tensor: Tensor) -> list[Axis]:
    """Of a weight `[*taps, in, out]`, or of an activation `[rows, *positions, channels, lanes]`."""
    if name in _WEIGHTS and len(tensor.shape) > 1:
        names = [*_spatial(tensor.shape[:-2], "tap", "tap_row", "tap_col"), "in", "out"]
    elif len(tensor.shape) > 2 and tensor.shape[-1] == 1:
        names = ["r", *_spatial(tensor.shape[1:-2], "t", "row", "col"), "c", ""]
    else:
        return []
    return list(map(Axis, names, tensor.shape, tensor.strides))


def _spatial(lengths: Shape, single: str, *pair: str) -> list[str]:
    names = iter({1: (single,), 2: pair}.get(sum(length > 1 for length in lengths), ()))
    return [next(names, "") if length > 1 else "" for length in lengths]


def _is_due(pace: Pace) -> str:
    conditions = [f"tick >= {pace.first}"] if pace.first else []
    conditions.append(f"tick <= {pace.last}")
    if pace.period > 1:
        conditions.append(f"(uint32_t)tick % {pace.period} == {pace.first % pace.period}")
    return " && ".join(conditions)


def _turn(pace: Pace) -> str:
    since = f"tick - {pace.first}" if pace.first else "tick"
    return since if pace.period == 1 else f"(int32_t)((uint32_t)({since}) / {pace.period})"


def halt_variable(steps: Sequence[Step]) -> str:
    """Its declaration, if any step can halt the run."""
    return "    int64_t halt = 0;\n" if any(HALT.base in step.bases() for step in steps) else ""


class Source:
    """Collects what the bodies of a file's public functions need. Equal kernels and constants appear once."""

    def __init__(self, name: str, reserved: Iterable[str], chip: Chip) -> None:
        self._section, self._chip = f"{name.upper()}_WEIGHTS_SECTION", chip
        self._routines: dict[Assembly, str] = {}
        self._taken = {*reserved, *_IN_MATH_H}
        self._constants: dict[tuple[Any, bytes], str] = {}
        self._functions: dict[str, str] = {}
        self.constants: list[str] = []
        self.functions: list[str] = []
        self.constant_bytes = self.largest_constant = 0
        self.kernels: list[Function] = []
        self.assembly_lines = self.call_count = 0

    def helpers(self) -> str:
        return preamble(self._section, self._chip, self.functions)

    def _fresh(self, stem: str) -> str:
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def constant(self, stem: str, array: Array) -> str:
        if (key := (array.dtype, array.tobytes())) not in self._constants:
            self._constants[key] = self._fresh(stem)
            self.constants.append(c_constant(self._constants[key], array, self._section))
            self.constant_bytes += array.nbytes
            self.largest_constant = max(self.largest_constant, array.nbytes)
        return self._constants[key]

    def _function(self, step: Step) -> str:
        """The name of its kernel, which is printed if it is new."""
        arrays = {p: operand for operand, p in step.arguments() if isinstance(p, Pointer)}
        in_flash = [p for p in arrays if reads_flash_apart(self._chip) and is_constant(arrays[p].base)]
        key = f"{step.call.identity(step.target)}{[p.name for p in in_flash]}"
        if key not in self._functions:
            label, kernel = step.origin.label, step.call.kernel.__name__
            layer = label.rstrip(string.digits)  # the kernel conv of the layer conv2 is conv2, not conv2_conv
            self._functions[key] = self._fresh(label + f"_{kernel}".removeprefix(f"_{layer}"))
            self._print(step, self._functions[key], arrays, in_flash)
        return self._functions[key]

    def _print(self, step: Step, name: str, arrays: dict[Pointer, Tensor], in_flash: list[Pointer]) -> None:
        nodes = list(instructions(step.function.body))
        callees = {n.detail: self._routine(n.detail, step.origin.label) for n in nodes if n.op == "call"}
        weights_first = sorted(arrays, key=lambda p: p.name not in _WEIGHTS)
        axes = {p: _axes(p.name, arrays[p]) for p in weights_first}
        shapes = ", ".join(p.name + dimensions([n for n in x.shape if n > 1]) for p, x in arrays.items())
        title = "\n".join(filter(None, [" + ".join(step.origin.parts), shapes]))
        code = print_c(replace(step.function, name=name), axes, in_flash, callees)
        self.functions.append(f"{comment(title)}KERNEL {code}")
        self.kernels.append(step.function)

    def _routine(self, function: Function, label: str) -> str:
        if (routine := assembly(function)) not in self._routines:
            name = self._routines[routine] = self._fresh(f"{label}_{function.name}")
            self.functions.append(routine.in_c(name))
            self.assembly_lines += len(routine.lines)
        return self._routines[routine]

    def body(self, steps: Sequence[Step], slots: Mapping[Any, str], on_halt: str = "") -> tuple[str, int]:
        """Statements that run the steps over `arena`, and its size. `slots` names the other arrays."""
        offsets, size = plan_arena(steps)
        names, declarations, calls = dict(slots), [], list[str]()

        def argument(step: Step, operand: Any, parameter: Any) -> str:
            if step.pace and not isinstance(operand, Tensor):
                return _turn(step.pace)
            if not isinstance(operand, Tensor):
                return str((operand.detail or (0,))[0])  # one shard, and each call is step 0
            base, stem, kind = operand.base, f"{step.origin.label}_{parameter.name}", c_type(operand.dtype)
            if base not in names and isinstance(base, Buffer):
                names[base], start = self._fresh(stem), offsets[base] // operand.dtype.itemsize
                declarations.append(f"    {kind} *const {names[base]} = ({kind} *)arena + {start};\n")
            elif base not in names:
                names[base] = self.constant(stem, base.keep)
            return f"{names[base]} + {operand.offset.fixed}" if operand.offset.fixed else names[base]

        def statements(run: list[Step], indent: str) -> Iterator[str]:
            for origin, group in itertools.groupby(run, lambda step: step.origin):
                if origin.parts:
                    yield comment(f"{' + '.join(origin.parts)}: {origin.shapes}", indent=indent)
                for step in group:
                    arguments = [argument(step, *pair) for pair in step.arguments()]
                    if step in offsets:
                        arguments.append(f"(char *)arena + {offsets[step]}")
                    if step.pace:
                        yield f"{indent}if ({_is_due(step.pace)})\n"
                    own_indent = f"{indent}    " if step.pace else indent
                    yield c_list(self._function(step), arguments, own_indent) + ";\n"
                    if HALT.base in step.bases():
                        yield f"{indent}if (halt) {on_halt}\n"
                    self.call_count += 1

        for loop, group in itertools.groupby(steps, lambda step: step.pace and step.pace.loop):
            run = list(group)
            if not loop:
                calls += statements(run, "    ")
                continue
            ticks = 1 + max(step.pace.last for step in run if step.pace)
            calls.append("    /* These layers take turns, and keep only the rows that are still needed. */\n")
            calls += [
                f"    for (int32_t tick = 0; tick < {ticks}; tick++) {{\n",
                *statements(run, 8 * " "),
                "    }\n",
            ]
        self._taken -= {name for base, name in names.items() if isinstance(base, Buffer)}  # they were local
        opening = "".join(declarations) if declarations else "    (void)arena;\n"
        return f"{opening}\n{''.join(calls)}", size
