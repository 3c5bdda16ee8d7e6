"""Printing steps as C: their constants, their kernels, and the calls that join them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sprat.arrays import Array
from sprat.compiler import HALT, Shape, Tensor
from sprat.compiler.c_names import Axis
from sprat.compiler.c_syntax import HELPERS, c_list, c_type
from sprat.compiler.ir import Pointer
from sprat.compiler.memory import Buffer
from sprat.compiler.print_c import instructions, print_c
from sprat.export.c.text import c_constant, comment
from sprat.export.steps import Step, plan_arena

_WEIGHTS = "w", "dw"
_IN_MATH_H = "exp2", "exp10", "log2", "log10", "pow10", "j1", "y1"  # such as the second layer of a class Exp
_BYTES_AN_INSTRUCTION = 2.5  # of the kernel language, as GCC compiles it for a Cortex-M4 at -O2
_KERNEL = """\
/* The loops below fill a small chip's registers. Inlining, or carrying values between turns, spills them. */
#undef KERNEL
#if defined(__clang__)
#define KERNEL __attribute__((noinline))
#elif defined(__GNUC__)
#define KERNEL __attribute__((noinline, optimize("no-predictive-commoning")))
#else
#define KERNEL
#endif

"""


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


class Source:
    """Collects what the bodies of a file's public functions need. Equal kernels and constants appear once."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *_IN_MATH_H}
        self._constants: dict[tuple[Any, bytes], str] = {}
        self._functions: dict[str, str] = {}
        self.constants: list[str] = []
        self.functions: list[str] = []
        self.constant_bytes = 0
        self.code_bytes = 0  # an estimate

    def helpers(self) -> str:
        return _KERNEL + "".join(
            code for name, code in HELPERS.items() if any(f"{name}(" in f for f in self.functions)
        )

    def _fresh(self, stem: str) -> str:
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def constant(self, stem: str, array: Array) -> str:
        if (key := (array.dtype, array.tobytes())) not in self._constants:
            self._constants[key] = self._fresh(stem)
            self.constants.append(c_constant(self._constants[key], array))
            self.constant_bytes += array.nbytes
        return self._constants[key]

    def _function(self, step: Step) -> str:
        if (key := step.call.identity(step.target)) not in self._functions:
            origin, kernel = step.origin, step.call.kernel.__name__
            name = self._fresh(
                origin.label + f"_{kernel}".removeprefix(f"_{origin.label.rstrip('0123456789')}")
            )
            self._functions[key] = name
            arrays = {p: operand for operand, p in step.arguments() if isinstance(p, Pointer)}
            shapes = [
                f"{p.name}[{']['.join(str(n) for n in array.shape if n > 1) or 1}]"
                for p, array in arrays.items()
            ]
            axes = {p: _axes(p.name, arrays[p]) for p in sorted(arrays, key=lambda p: p.name not in _WEIGHTS)}
            title = "\n".join(filter(None, [" + ".join(origin.parts), ", ".join(shapes)]))
            self.functions.append(
                f"{comment(title)}KERNEL {print_c(replace(step.function, name=name), axes)}"
            )
            self.code_bytes += round(
                _BYTES_AN_INSTRUCTION
                * sum(1 + (node.op == "fma") for node in instructions(step.function.body))
            )
        return self._functions[key]

    def body(self, steps: Sequence[Step], slots: Mapping[Any, str], on_halt: str = "") -> tuple[str, int]:
        """Statements that run the steps over `arena`, and its size. `slots` names the other arrays."""
        offsets, size = plan_arena(steps)
        names, declarations, calls = dict(slots), [], []

        def argument(step: Step, operand: Any, parameter: Any) -> str:
            if not isinstance(operand, Tensor):
                return str((operand.detail or (0,))[0])  # one shard, and each call is step 0
            base, stem, kind = operand.base, f"{step.origin.label}_{parameter.name}", c_type(operand.dtype)
            if base not in names and isinstance(base, Buffer):
                names[base], start = self._fresh(stem), offsets[base] // operand.dtype.itemsize
                declarations.append(f"    {kind} *const {names[base]} = ({kind} *)arena + {start};\n")
            elif base not in names:
                names[base] = self.constant(stem, base.keep)
            return f"{names[base]} + {operand.offset.fixed}" if operand.offset.fixed else names[base]

        for origin, group in itertools.groupby(steps, lambda step: step.origin):
            if origin.parts:
                calls.append(comment(f"{' + '.join(origin.parts)}: {origin.shapes}", indent="    "))
            for step in group:
                function = self._function(step)
                arguments = [argument(step, *pair) for pair in step.arguments()]
                arguments += [f"(char *)arena + {offsets[step]}"] if step in offsets else []
                calls.append(c_list(function, arguments, "    ") + ";\n")
                calls += [f"    if (halt) {on_halt}\n"] * (HALT.base in step.bases())
                self.code_bytes += 4 + 6 * len(arguments)
        self._taken -= {name for base, name in names.items() if isinstance(base, Buffer)}  # they were local
        opening = "".join(declarations) if declarations else "    (void)arena;\n"
        return f"{opening}\n{''.join(calls)}", size
