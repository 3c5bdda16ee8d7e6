"""A first dense layer that reads the caller's samples where they lie, while it multiplies."""

from dataclasses import dataclass

from sprat.compiler import F32, I64, Tensor, Value, constant, scratch, when
from sprat.compiler.ir import native
from sprat.compiler.runtime import follow
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.batch import Batch, Watch, check_finite, gather
from sprat.kernels.dense import dense, dense_packed


@dataclass(frozen=True)
class _Watched(Identity):
    inner: Activation
    watch: Watch

    def apply(self, x: Value) -> Value:
        return self.inner.apply(self.watch.see(x))


def dense_in_place(
    y: Tensor,
    x: Tensor,
    source: Tensor,
    batch: Batch,
    halt: Tensor,
    w: Tensor,
    b: Tensor | None,
    activation: Activation,
) -> None:
    """Only a short batch is gathered into x. A value that is not finite shows in all its sample's sums."""
    samples, address, watch = x.reshape(-1, *source.shape[1:], 1), scratch(1, dtype=I64).at(0), Watch()
    native("store ptr {1}, ptr {0}", address.address(), source.at(batch.position(0)).address())
    with when(batch.size() - batch.first < samples.shape[0]):
        gather(samples, source, None, batch, 1.0)
        native("store ptr {1}, ptr {0}", address.address(), x.address())
    rows = Tensor(follow(address, F32).base, F32, x.shape, x.strides)
    product = dense if len(w.shape) == 2 else dense_packed
    product(y, rows, w, b, _Watched(activation, watch))
    with when(watch.has_found()):  # unless finite values have only overflowed
        check_finite(halt, rows.reshape(-1), constant(rows.size, I64))
