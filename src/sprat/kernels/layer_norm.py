"""Layer norm and RMS norm over each sample's last axis. RMS norm is the one without a bias."""

from sprat.compiler import Tensor, Value, fma, lanes, sqrt
from sprat.kernels.channels import At, by_channel, channel_sums
from sprat.kernels.reduce import total
from sprat.kernels.softmax import vectors


def layer_norm(y: Tensor, moments: Tensor, x: Tensor, w: Tensor, b: Tensor | None, eps: float) -> None:
    """`moments` has two features: the mean, and one over the standard deviation."""
    for out, kept, row in vectors(y, moments, x):
        _normalise(out, kept, row, w, b, eps)


def _normalise(y: Tensor, moments: Tensor, x: Tensor, w: Tensor, b: Tensor | None, eps: float) -> None:
    mean = total(x.size, x.__getitem__) / x.size if b else 0.0
    scale = 1.0 / sqrt(total(x.size, lambda c: (x[c] - mean) * (x[c] - mean)) / x.size + eps)
    moments[0], moments[1] = mean, scale
    for c in lanes(x.size):
        y[c] = fma((x[c] - mean) * scale, w[c], b[c] if b else 0.0)


def layer_norm_parameters(gradients: tuple[Tensor, ...], dy: Tensor, moments: Tensor, x: Tensor) -> None:
    """The weight's gradient, and the bias's if `gradients` has two."""
    dy, moments, x = by_channel(dy), by_channel(moments), by_channel(x)

    def terms(at: At) -> list[Value]:
        g, p, _, lane = at
        return [dy[at] * (x[at] - moments[g, p, 0, lane]) * moments[g, p, 1, lane], dy[at]][: len(gradients)]

    channel_sums(gradients, x.shape, terms)


def layer_norm_backward(dy: Tensor, moments: Tensor, x: Tensor, w: Tensor, centred: bool) -> None:
    """Turns dy into dx in place."""
    for d, kept, row in vectors(dy, moments, x):
        _normalise_backward(d, kept, row, w, centred)


def _normalise_backward(dy: Tensor, moments: Tensor, x: Tensor, w: Tensor, centred: bool) -> None:
    mean, scale = moments[0], moments[1]
    shift = total(x.size, lambda c: dy[c] * w[c]) / x.size if centred else 0.0
    tilt = total(x.size, lambda c: dy[c] * w[c] * (x[c] - mean)) * (scale * scale / x.size)
    for c in lanes(x.size):
        dy[c] = (dy[c] * w[c] - shift - (x[c] - mean) * tilt) * scale
