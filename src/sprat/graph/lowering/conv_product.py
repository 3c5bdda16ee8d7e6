"""Lowering a convolution and its gradients, shared among helpers where there are any."""

from dataclasses import dataclass, replace

from sprat.compiler import ALL, Program, Tensor, round_up
from sprat.compiler.tensor import LINE_FLOATS
from sprat.graph.lowering.layout import is_dense
from sprat.kernels.activation import Activation, Identity
from sprat.kernels.batch_norm import Norm
from sprat.kernels.conv.forms import Direct, Form
from sprat.kernels.conv.passes import conv, conv_backward, form_weights, mirror
from sprat.kernels.conv.plan import ConvPlan, plan_conv
from sprat.kernels.pool import Pair


@dataclass(frozen=True)
class Convolution:
    program: Program
    direct: Direct
    margins: tuple[Pair, Pair]  # the zeros before and after the rows, and the columns
    pool: Pair = (1, 1)
    exact: bool = False  # whether Winograd's form is ruled out
    norm: Norm | None = None  # that x is still to pass through

    def forward(
        self,
        y: Tensor,
        winner: Tensor | None,
        x: Tensor,
        w: Tensor,
        b: Tensor | None,
        activation: Activation,
        ahead: Program | None = None,
    ) -> None:
        """Given `ahead`, the weights are brought into the plan's form there."""
        formed: dict[tuple[int | None, Form], Tensor] = {}  # by their first channel; helpers may share them
        program, (_, height, _, width, _) = self.program, y.shape
        threads = program.helpers + 1
        is_even = round_up(width, LINE_FLOATS * threads) / width <= round_up(height, threads) / height + 0.1
        # Helpers share the rows or, where the weights outweigh the output, its channels.
        by_channels = self.direct.groups == 1 and w.size > 2 * y.size and is_even
        for part in program.helped(width, LINE_FLOATS) if by_channels else program.helped(height):
            rows, channels = (ALL, part) if by_channels else (part, ALL)
            key = ALL, rows, ALL, channels
            own, places = y.at(*key), winner and winner.at(*key)
            weights, bias = w.at(..., channels), b and b.at(channels)
            source, top = self._rows(x, rows.start or 0, own.shape[1])
            plan = self.plan(own, weights, top, is_formed=bool(ahead))
            if ahead:
                if (kind := (channels.start, plan.form)) not in formed:
                    formed[kind] = _formed(ahead, weights, plan.form)
                weights = formed[kind]
            program.call(conv, own, places, source, weights, bias, plan, activation, self.norm)

    def backward(
        self, dx: Tensor | None, dw: Tensor | None, dz: Tensor, winner: Tensor | None, x: Tensor, w: Tensor
    ) -> None:
        # Where nothing changes size, dx is itself a convolution, which stores each value once.
        keeps_size = self.pool == self.direct.window.stride == (1, 1) and dz.shape[1:3] == x.shape[1:3]
        added = None if keeps_size else dx
        if dw or added:
            for part in self.program.helped(w.shape[2], LINE_FLOATS) if self.direct.groups == 1 else [ALL]:
                own = ..., part, ALL
                plan = self.plan(dz, w.at(*own), self.margins[0][0])
                gradients = added and added.at(*own), dw and dw.at(*own)
                self.program.call(
                    conv_backward, *gradients, dz, winner, x.at(*own), w.at(*own), plan, self.norm
                )
        if dx and keeps_size:
            mirrored = self.program.empty((*w.shape[:2], dz.shape[3] // self.direct.groups, x.shape[3]))
            self.program.call(mirror, mirrored, w, self.direct.groups)
            (top, bottom), (left, right) = self.margins
            turned = replace(self, margins=((bottom, top), (right, left)), norm=None)
            turned.forward(dx, None, dz, mirrored, None, Identity())

    def _rows(self, x: Tensor, first: int, count: int) -> tuple[Tensor, int]:
        """What some rows of y read of x, and the zeros above. Most helpers' are alike, so they share code."""
        if not self.program.helpers:
            return x, self.margins[0][0]
        window = self.direct.window
        start = first * self.pool[0] * window.stride[0] - self.margins[0][0]
        stop = start + window.span(0, count * self.pool[0])
        return x.at(ALL, slice(max(start, 0), max(stop, 0))), max(-start, 0)

    def plan(self, y: Tensor, w: Tensor, top: int, *, is_formed: bool = False) -> ConvPlan:
        rows, columns = self.margins
        is_padded, target = any(rows + columns), self.program.target
        plan = plan_conv(
            y.shape, w.shape, self.direct, self.pool, is_padded, target, exact=self.exact, is_formed=is_formed
        )
        return replace(plan, margins=(top, columns[0]), is_formed=is_formed)


def _formed(ahead: Program, w: Tensor, form: Form) -> Tensor:
    if isinstance(form, Direct) and is_dense(w):
        return w
    ahead.call(form_weights, formed := ahead.empty(form.shape_of(w.shape)), w, form)
    return formed
