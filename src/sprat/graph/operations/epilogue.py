"""The bias and the activation that a product applies as it stores its sums."""

from sprat.compiler import Tensor
from sprat.graph.lowering.builder import Builder
from sprat.graph.lowering.layout import plain
from sprat.graph.node import Node, ShapeError
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.channels import epilogue_backward


def check_weights(w: Node, rank: int, bias: Node | None) -> None:
    if w.batched or len(w.shape) != rank or (bias and (bias.batched or bias.shape != w.shape[-1:])):
        raise ShapeError(f"cannot take the weight {w!r} with the bias {bias!r}.")


def before_epilogue(
    builder: Builder, dy: Tensor, y: Tensor, activation: Activation, *, wants_bias: bool
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the sums and of the bias."""
    db = builder.empty(y.shape[-2:-1], batched=False) if wants_bias else None
    if activation != Identity():
        dy = builder.sums.writable(dy)
        builder.call(epilogue_backward, dy, db and plain(db), y, activation)
    elif db:  # a linear layer's y is not needed, and may be long gone
        builder.call(epilogue_backward, dy, plain(db), dy, activation)
    return dy, db
