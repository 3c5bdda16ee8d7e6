"""Multi-head self-attention."""

from sprat.arrays import whole_number
from sprat.compiler import Shape, Tensor
from sprat.kernels.activation import Identity
from sprat.kernels.attention import attention, attention_backward, by_head
from sprat.nn.dense_product import lower_dense
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.parameter import Parameter, Weight, glorot, zeros
from sprat.nn.shapes import check_size


class Attention(Layer):
    """Self-attention on `(batch, tokens, embed_dim)`, as PyTorch's MultiheadAttention.

    `qkv_weight` is `(embed_dim, 3 * embed_dim)`: queries, keys and values side by side, each cut
    into heads. `out_weight` is `(embed_dim, embed_dim)`. Both are Glorot-uniform at first.
    """

    qkv_weight = Weight()
    qkv_bias = Weight()
    out_weight = Weight()
    out_bias = Weight()

    def __init__(self, embed_dim: int, num_heads: int) -> None:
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

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 2 or shape[1] != self.embed_dim:
            raise ShapeError(f"takes samples of (tokens, {self.embed_dim}) but receives the shape {shape}.")
        check_size((shape[0], shape[0]), "gives each head scores")
        return shape

    def multiply_adds(self, output_shape: Shape) -> int:
        tokens, dim = output_shape
        return tokens * dim * (4 * dim + 2 * tokens)

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        params, heads, tokens = self._declared, self.num_heads, x.shape[1]
        qkv, projection_backward = lower_dense(graph, x, params["qkv_weight"], params["qkv_bias"], Identity())
        mixed, weights = graph.like(x), graph.empty((heads, tokens, tokens)) if graph.taped else None
        for part in graph.program.helped(heads):
            own = slice(None), part
            views = (
                by_head(mixed, 1, heads).at(*own),
                weights and weights.at(*own),
                by_head(qkv, 3, heads).at(*own),
            )
            graph.call(attention, *views)
        y, output_backward = lower_dense(graph, mixed, params["out_weight"], params["out_bias"], Identity())

        def backward(dy: Tensor, wants_dx: bool) -> Tensor | None:
            dmixed, dqkv = output_backward(dy, True), graph.like(qkv)
            assert dmixed and weights
            tensors = by_head(dqkv, 3, heads), by_head(dmixed, 1, heads), weights, by_head(qkv, 3, heads)
            for part in graph.program.helped(heads):
                graph.call(attention_backward, *[tensor.at(slice(None), part) for tensor in tensors])
            return projection_backward(dqkv, wants_dx)

        return y, backward
