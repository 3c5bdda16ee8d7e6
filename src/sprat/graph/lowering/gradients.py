"""The phase that sums each variable's gradient over the shards and hands it to an update rule."""

from collections.abc import Mapping

from sprat.compiler import Program, Tensor, wrap
from sprat.compiler.memory import Buffer
from sprat.compiler.tensor import LINE_FLOATS
from sprat.graph.lowering.sums import Product
from sprat.graph.variable import Variable
from sprat.kernels.update import Rule, update_from_product, update_from_sums

Gradients = Mapping[Variable, Tensor | Product]


def reduce_gradient(
    program: Program,
    slots: tuple[Tensor, ...],
    gradient: Tensor | Product,
    factors: Tensor | None = None,
    rule: Rule | None = None,
    scale: Tensor | None = None,
) -> None:
    """`slots` are a weight and its moments or, without a rule, the place for the summed gradient."""
    if isinstance(gradient, Product):
        x, dy = program.all_shards(gradient.x), program.all_shards(gradient.dy)
        for rows in program.parts(x.shape[2]):
            own = tuple(slot.at(rows) for slot in slots)
            program.call(update_from_product, own, x.at(..., rows, slice(None)), dy, factors, rule)
        return
    shares = program.all_shards(gradient) if isinstance(gradient.base, Buffer) else gradient.at(None)
    shares = shares.reshape(shares.shape[0], -1)
    for part in program.parts(shares.shape[1], LINE_FLOATS):
        own = tuple(slot.reshape(-1).at(part) for slot in slots)
        program.call(update_from_sums, own, shares.at(..., part), scale, factors, rule)


def store_gradients(program: Program, gradients: Gradients) -> dict[Variable, Tensor]:
    """Sum every gradient into its variable's `grad`, or on a chip into the arena. Returns those places."""
    program.barrier()
    places = {}
    for variable, gradient in gradients.items():
        if isinstance(gradient, Tensor) and (program.target.is_chip or not isinstance(gradient.base, Buffer)):
            places[variable] = gradient
            continue
        places[variable] = program.empty(variable.shape) if program.target.is_chip else wrap(variable.grad)
        reduce_gradient(program, (places[variable],), gradient)
    return places
