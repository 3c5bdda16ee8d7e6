"""Adding up the gradients that reach one value, in place wherever nothing else needs the memory."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from sprat.compiler import ALL, Program, Shape, Tensor
from sprat.compiler.memory import Buffer
from sprat.graph.lowering.layout import framed, is_dense
from sprat.kernels.copy import add, copy, fill
from sprat.kernels.dense import dense_weight_gradient


class Product(NamedTuple):
    """A dense weight's gradient that is still to be summed over the rows of x and dy."""

    dy: Tensor
    x: Tensor

    def summed(self, program: Program) -> Tensor:
        """One shard's share."""
        dw = program.empty((self.x.shape[-2], self.dy.shape[-2]))
        for part in program.helped(dw.shape[0]):
            program.call(dense_weight_gradient, dw.at(part), self.x.at(..., part, ALL), self.dy)
        return framed(dw)


class Part(NamedTuple):
    """A gradient that is zero but for `dy` in one view of the whole."""

    dy: Tensor
    view: Callable[[Tensor], Tensor]
    whole: Shape


Gradient = Tensor | Product | Part


class Sums:
    """The gradients that wait, each under a node or a variable. Several may lie in the same memory."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.waiting: dict[Any, Tensor | Product] = {}
        self._holders: Counter[Any] = Counter()

    def hold(self, gradient: Gradient, count: int = 1) -> None:
        """Keep it from being overwritten."""
        self._holders[(gradient if isinstance(gradient, Tensor) else gradient.dy).base] += count

    def is_free(self, dy: Tensor) -> bool:
        return isinstance(dy.base, Buffer) and not self._holders[dy.base] and is_dense(dy)

    def writable(self, dy: Tensor) -> Tensor:
        """dy itself, or a copy if someone else will read it."""
        if self.is_free(dy):
            return dy
        self._program.call(copy, own := self._program.empty(dy.shape), dy)
        return own

    def take(self, key: Hashable) -> Tensor | None:
        gradient = self.waiting.pop(key, None)
        return None if gradient is None else self._released(gradient)

    def add(self, gradients: Sequence[tuple[Hashable, Gradient]]) -> None:
        for _, gradient in gradients:  # all of them first, since they may be the same tensor
            self.hold(gradient)
        for key, new in gradients:
            if key not in self.waiting and not isinstance(new, Part):
                self.waiting[key] = new
                continue
            old = self.take(key)
            if isinstance(new, Part):
                total = self._with_part(old, new)
            else:
                assert old
                total = self._total(old, self._released(new))
            self.hold(total)
            self.waiting[key] = total

    def _released(self, gradient: Tensor | Product) -> Tensor:
        self.hold(gradient, -1)
        return gradient.summed(self._program) if isinstance(gradient, Product) else gradient

    def _total(self, old: Tensor, new: Tensor) -> Tensor:
        free = [term for term in (old, new) if self.is_free(term) and old.base is not new.base]
        total = free[0] if free else self._program.empty(old.shape)
        self._program.call(add, total, old, new)
        return total

    def _with_part(self, old: Tensor | None, part: Part) -> Tensor:
        if old is None:
            self._program.call(fill, total := self._program.empty(part.whole))
            self._program.call(copy, part.view(total), part.dy)
        else:
            total = self.writable(old)
            self._program.call(add, part.view(total), part.view(total), part.dy)
        self.hold(part, -1)
        return total
