"""A whole layer in one file, as a user or a maintainer would write it."""

from sprat.compiler import each, loop
from sprat.kernels.dense import by_row
from sprat.kernels.reduce import across_lanes
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter, Weight, zeros


def bend(y, x, curve):
    y, x = by_row(y), by_row(x)
    for r, c, lane in each(y.shape):
        y[r, c, lane] = x[r, c, lane] + curve[c] * x[r, c, lane] * x[r, c, lane]


def bend_curve_gradient(dcurve, dy, x):
    dy, x = by_row(dy), by_row(x)
    for c in loop(dcurve.size):
        dcurve[c] = 0.0
        for r, lane in each((x.shape[0], x.shape[2])):
            dcurve[c] += across_lanes(dy[r, c, lane] * x[r, c, lane] * x[r, c, lane])


def bend_backward(dy, x, curve):
    dy, x = by_row(dy), by_row(x)
    for r, c, lane in each(dy.shape):
        dy[r, c, lane] *= 1.0 + 2.0 * curve[c] * x[r, c, lane]


class Bend(Layer):
    """y = x + curve * x^2, with a learned `curve` for each channel."""

    curve = Weight()

    def __init__(self, channels):
        self.channels = channels
        self._declared = {"curve": Parameter((channels,), zeros)}

    def lower(self, graph, x):
        y, curve = graph.like(x), graph.weight(self._declared["curve"])
        graph.call(bend, y, x, curve)

        def backward(dy, wants_dx):
            if dcurve := graph.gradient(self._declared["curve"]):
                graph.call(bend_curve_gradient, dcurve, dy, x)
            graph.call(bend_backward, dy, x, curve)
            return dy

        return y, backward
