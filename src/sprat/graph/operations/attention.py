"""Scaled dot-product attention."""

from dataclasses import dataclass

from sprat.compiler import ALL, Shape, Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Lowered, Node, Op, ShapeError, Tensors, Wanted, check_size
from sprat.kernels.attention import attention, attention_backward, by_head


@dataclass(frozen=True)
class Attention(Op):
    """Takes queries, keys and values side by side, and perhaps a mask that is 0 for hidden keys."""

    heads: int
    causal: bool = False
    needs_batch = is_shared = True

    def shape(self, qkv: Node, mask: Node | None = None) -> Shape:
        tokens, width = qkv.shape
        check_size((tokens, tokens), "gives each head scores")
        if mask and not (mask.batched and mask.shape == (tokens,)):
            raise ShapeError(
                f"needs a mask of the shape (batch, {tokens}), which is true for the tokens that count."
            )
        return tokens, width // 3

    def multiply_adds(self, node: Node) -> int:
        return 2 * node.shape[0] * node.size

    def lower(self, builder: Builder, node: Node, inputs: Tensors, wanted: Wanted) -> Lowered:
        heads, tokens, mask = self.heads, node.shape[0], inputs[1] if len(inputs) > 1 else None
        y, qkv = builder.empty(node.shape), by_head(inputs[0], 3, heads)
        weights = builder.empty((heads, tokens, tokens)) if builder.taped else None
        for part in builder.program.helped(heads):
            own = by_head(y, 1, heads).at(ALL, part), weights and weights.at(ALL, part), qkv.at(ALL, part)
            builder.call(attention, *own, mask, self.causal)

        def backward(dy: Tensor) -> list[Tensor]:
            assert weights
            dqkv = builder.like(inputs[0])
            tensors = by_head(dqkv, 3, heads), by_head(dy, 1, heads), by_head(y, 1, heads), weights, qkv
            for part in builder.program.helped(heads):
                dx, d, out, p, x = (tensor.at(ALL, part) for tensor in tensors)
                builder.call(attention_backward, dx, d, out, p, x, self.causal)
            return [dqkv]

        return y, backward
