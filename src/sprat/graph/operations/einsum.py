"""Any other sum of products of two arrays."""

import math
import re
from dataclasses import dataclass

from sprat.compiler import Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import plain
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted
from sprat.kernels.matmul.product import matmul


def einsum(y: Tensor, a: Tensor, b: Tensor, subscripts: str) -> None:
    matmul(subscripts, y, a, b)


@dataclass(frozen=True)
class Einsum(Op):
    """Each letter names an axis of at least two of the three arrays, once in each. The batch has none."""

    subscripts: str  # such as "qd,kd->qk"
    stored = ("subscripts",)

    @property
    def letters(self) -> list[str]:
        return self.subscripts.replace("->", ",").split(",")

    def _lengths(self, a: Node, b: Node) -> dict[str, int]:
        return dict(zip(self.letters[0] + self.letters[1], a.shape + b.shape, strict=False))

    def shape(self, a: Node, b: Node) -> Shape:
        if not re.fullmatch("[a-z]*,[a-z]*->[a-z]*", self.subscripts):
            raise ShapeError(f"cannot read the subscripts {self.subscripts!r}.")
        letters, lengths = self.letters, self._lengths(a, b)
        shapes = [tuple(lengths.get(letter, 0) for letter in own) for own in letters]
        is_paired = all("".join(letters).count(k) > 1 and own.count(k) == 1 for own in letters for k in own)
        if not is_paired or shapes[:2] != [a.shape, b.shape]:
            raise ShapeError(f"cannot multiply the shapes {a.shape} and {b.shape} as {self.subscripts!r}.")
        return shapes[2]

    def multiply_adds(self, node: Node) -> int:
        return math.prod(self._lengths(*node.inputs).values())

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        batched = [each.batched for each in (*node.inputs, node)]
        letters = [f"G{own}L" if has else own for own, has in zip(self.letters, batched, strict=True)]

        def product(out: int, first: int, second: int, *tensors: Tensor) -> Tensor:
            roles = out, first, second
            views = [t if batched[role] else plain(t) for role, t in zip(roles, tensors, strict=True)]
            builder.call(
                einsum, views[0], views[1], views[2], f"{letters[first]},{letters[second]}->{letters[out]}"
            )
            return tensors[0]

        def backward(dy: Tensor) -> list[Tensor | None]:
            return [
                product(0, 2, 1, builder.like(a), dy, b) if wanted[0] else None,
                product(1, 0, 2, builder.like(b), a, dy) if wanted[1] else None,
            ]

        a, b = inputs
        return product(2, 0, 1, builder.empty(node.shape, batched=node.batched), a, b), backward
