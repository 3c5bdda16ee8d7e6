"""The kernel language and what runs it. Nothing here knows of neural nets."""

from sprat.compiler.executable import Executable
from sprat.compiler.flow import blocks, each, grid, lanes, loop, repeat, vector_width, when
from sprat.compiler.index import Index, Position, Span
from sprat.compiler.ir import (
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    DType,
    Operand,
    Value,
    Var,
    constant,
    current,
    fma,
    maximum,
    minimum,
    shuffle,
    sqrt,
    to_byte,
    where,
)
from sprat.compiler.kernel import STEP, Call, integer
from sprat.compiler.memory import aligned_zeros
from sprat.compiler.program import HALT, Program, slot, wrap
from sprat.compiler.routine import Routine
from sprat.compiler.target import Target
from sprat.compiler.tensor import ANY, Shape, Tensor, merged, round_up, scratch

__all__ = [
    "ANY",
    "F32",
    "F64",
    "HALT",
    "I32",
    "I64",
    "STEP",
    "U8",
    "U32",
    "U64",
    "Call",
    "DType",
    "Executable",
    "Index",
    "Operand",
    "Position",
    "Program",
    "Routine",
    "Shape",
    "Span",
    "Target",
    "Tensor",
    "Value",
    "Var",
    "aligned_zeros",
    "blocks",
    "constant",
    "current",
    "each",
    "fma",
    "grid",
    "integer",
    "lanes",
    "loop",
    "maximum",
    "merged",
    "minimum",
    "repeat",
    "round_up",
    "scratch",
    "shuffle",
    "slot",
    "sqrt",
    "to_byte",
    "vector_width",
    "when",
    "where",
    "wrap",
]
