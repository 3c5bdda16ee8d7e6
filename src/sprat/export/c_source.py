"""Printing steps as C: their constants, their kernels, and the calls that join them."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler import HALT, Tensor
from sprat.compiler.memory import Buffer
from sprat.compiler.print_c import HELPERS, c_list, c_literal, c_type, instructions, print_c
from sprat.export.steps import Step, plan_arena

WIDTH = 108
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


def c_string(text: str) -> str:
    """A literal with the text's UTF-8 bytes. `?` is escaped, as two of them may start a trigraph."""
    escapes = {code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))}
    escapes |= {ord(character): f"\\{character}" for character in '"\\?'}
    return f'"{text.encode(errors="replace").decode("latin-1").translate(escapes)}"'


def comment(*paragraphs: str, indent: str = "") -> str:
    """A comment that no text can end, extend or hide. Each line of a paragraph is wrapped on its own."""
    lines: list[str] = []
    for line in "\n\n".join(filter(None, paragraphs)).split("\n"):
        line = "".join(character if character.isprintable() else " " for character in line)
        for risky, safe in (("*/", "* /"), ("/*", "/ *"), ("??", "? ?"), ("??", "? ?")):
            line = line.replace(risky, safe)
        hanging = " " * (len(line) - len(line.lstrip())) * 2
        lines += textwrap.wrap(line, WIDTH - 6 - len(indent), subsequent_indent=hanging) or [""]
    lines = [f"{line}." if line.endswith("\\") else line for line in lines]
    if len(lines) == 1:
        return f"{indent}/* {lines[0]} */\n"
    return "".join(f"{indent}{line}".rstrip() + "\n" for line in ["/*", *[f" * {s}" for s in lines], " */"])


def c_array(declaration: str, items: Iterable[str]) -> str:
    rows, row = [], "   "
    for item in items:
        if len(row) + len(item) + 2 > WIDTH:
            rows.append(row)
            row = "   "
        row += f" {item},"
    return "\n".join([f"{declaration} = {{", *rows, row, "};\n"])


def c_constant(name: str, array: Array) -> str:
    if not np.isfinite(array).all():
        raise ValueError(f"The constants of {name} overflow float32. Are the model's weights sound?")
    size = " * ".join(str(length) for length in array.shape if length > 1) or "1"
    items = (c_literal(number, array.dtype) for number in array.ravel().tolist())
    return c_array(f"static const {c_type(array.dtype)} {name}[{size}]", items)


class Source:
    """Collects what the bodies of a file's public functions need. Equal kernels and constants appear once."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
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
        if (key := step.call.signature) not in self._functions:
            origin, kernel = step.origin, step.call.kernel.__name__
            name = self._fresh(
                origin.label + f"_{kernel}".removeprefix(f"_{origin.label.rstrip('0123456789')}")
            )
            self._functions[key] = name
            shapes = [
                f"{parameter.name}[{']['.join(str(n) for n in operand.shape if n > 1) or 1}]"
                for operand, parameter in step.arguments()
                if isinstance(operand, Tensor) and hasattr(parameter, "name")
            ]
            title = " + ".join(origin.parts)
            self.functions.append(
                comment("\n".join(filter(None, [title, ", ".join(shapes)])))
                + "KERNEL "
                + print_c(replace(step.function, name=name))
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
