"""Multi-head self-attention."""

from typing import Any

from sprat.arrays import whole_number
from sprat.graph.node import ShapeError
from sprat.graph.operations import attention
from sprat.graph.operations.dense import Dense
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, glorot, zeros


class Attention(Layer):
    """Self-attention on `(batch, tokens, embed_dim)`, as PyTorch's MultiheadAttention.

    `qkv_weight` is `(embed_dim, 3 * embed_dim)`: queries, keys and values side by side, each cut
    into heads. `out_weight` is `(embed_dim, embed_dim)`. Both are Glorot-uniform at first.
    With `causal`, a token sees none after it. `mask` is `(batch, tokens)`, and true for those that count.
    """

    qkv_weight = Weight()
    qkv_bias = Weight()
    out_weight = Weight()
    out_bias = Weight()

    def __init__(self, embed_dim: int, num_heads: int, *, causal: bool = False) -> None:
        self.causal = bool(causal)
        self.embed_dim = dim = whole_number(embed_dim, "embed_dim")
        self.num_heads = whole_number(num_heads, "num_heads")
        if dim % self.num_heads:
            raise ValueError(f"num_heads ({num_heads}) must divide embed_dim ({embed_dim}).")
        self._declared = {
            "qkv_weight": Parameter((dim, 3 * dim), glorot),
            "qkv_bias": Parameter((3 * dim,), zeros),
            "out_weight": Parameter((dim, dim), glorot),
            "out_bias": Parameter((dim,), zeros),
        }

    def settings(self) -> dict[str, Any]:
        """`causal` is named only if it is set, so that a checkpoint from before it still matches."""
        return {name: value for name, value in super().settings().items() if value is not False}

    def call(self, x: Any, mask: Any = None) -> Any:
        if x.ndim != 3 or x.shape[2] != self.embed_dim:
            raise ShapeError(
                f"takes samples of (tokens, {self.embed_dim}) but receives the shape {x.shape[1:]}."
            )
        qkv = x.through(Dense(), self.qkv_weight, self.qkv_bias)
        masks = [] if mask is None else [mask]
        mixed = qkv.through(attention.Attention(self.num_heads, self.causal), *masks)
        return mixed.through(Dense(), self.out_weight, self.out_bias)
