"""The instruction for each load and store, and the offsets that it can hold."""

from typing import NamedTuple

from sprat.compiler.chips import Chip
from sprat.compiler.ir import Pointer, Value
from sprat.compiler.tensor import Tensor
from sprat.compiler.thumb.language import WORD, alignment


class Access(NamedTuple):
    mnemonic: str
    nodes: tuple[Value, ...]  # two where one instruction moves both words
    least: int
    most: int
    step: int = 1  # that divides the offset

    @property
    def pointer(self) -> Pointer:
        pointer: Pointer = self.nodes[0].detail[0]
        return pointer

    @property
    def offset(self) -> int:
        """In bytes, in the first turn of all loops."""
        fixed: int = self.nodes[0].detail[1].fixed
        return fixed * self.pointer.dtype.itemsize

    def reaches(self, cursor: int) -> bool:
        return self.least <= self.offset - cursor <= self.most and (self.offset - cursor) % self.step == 0


def access(node: Value, following: Value | None, chip: Chip) -> Access:
    pointer, index = node.detail
    verb, size = "ldr" if node.op == "load" else "str", node.dtype.itemsize
    is_aligned = alignment(Tensor(pointer, pointer.dtype, (), (), index)) == WORD
    if node.width * size == 16 and is_aligned:
        return Access(f"v{verb}w.32", (node,), -508, 508, WORD)
    if node.width > 1:
        lanes = "8" if node.width == 16 else "s32" if verb == "ldr" else "32"
        return Access(f"v{verb}b.{lanes}", (node,), -127, 127)
    letter = {1: "b", 2: "h", 4: ""}[size]
    if chip.thumb == 1:
        if size == WORD and not is_aligned:
            return Access("bytes", (node,), 0, 31 - 3)
        return Access(verb + letter, (node,), 0, 31 * size, size)
    if size == WORD and is_aligned and following is not None and _is_next_word(node, following):
        return Access(f"{verb}d", (node, following), -1020, 1020, WORD)
    return Access(verb + "s" * (verb == "ldr" and size < WORD) + letter, (node,), -255, 4095)


def _is_next_word(node: Value, other: Value) -> bool:
    if (other.op, other.dtype, other.width) != (node.op, node.dtype, 1):
        return False
    (pointer, first), (other_pointer, second) = node.detail, other.detail
    distance = (second.fixed - first.fixed) * pointer.dtype.itemsize
    return pointer is other_pointer and first.terms == second.terms and distance == WORD


def best_cursor(upcoming: list[Access]) -> int:
    """The place that reaches the longest run of these."""
    low, high, first = -(2**31), 2**31, upcoming[0]
    step = max(each.step for each in upcoming)
    for each in upcoming:
        narrowed = max(low, each.offset - each.most), min(high, each.offset - each.least)
        if narrowed[1] // step * step < narrowed[0]:
            break
        low, high = narrowed
    return high // step * step if first.reaches(high // step * step) else first.offset
