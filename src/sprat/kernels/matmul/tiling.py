"""Choosing how a product is cut into register tiles, by an estimate of its cycles."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sprat.compiler import Target, even_size

_PRODUCTS_A_TURN = 48  # at most, on a chip: more would cost flash and gain little


class Axis(NamedTuple):
    """One loop of a product, with its stride in both factors and in the result."""

    extent: int
    a: int
    b: int
    out: int

    @property
    def summed(self) -> bool:
        return self.out == 0


@dataclass(frozen=True)
class Tiling:
    vector: int  # the axis in the lanes; if it is summed, the lanes are added up at the end
    sizes: dict[int, int]  # elements of a tile along the result's axes; one along the others
    cycles: float
    unroll: int = 1  # terms in one turn of the innermost loop


def best_tiling(axes: list[Axis], target: Target) -> Tiling:
    tilings = (tiling for vector in _vector_axes(axes, target) for tiling in _tilings(axes, vector, target))
    return min(tilings, key=lambda tiling: tiling.cycles)


def _vector_axes(axes: list[Axis], target: Target) -> list[int]:
    kept = [k for k, axis in enumerate(axes) if not axis.summed]
    choices = [min(kept, key=lambda k: axes[k].out)]
    if target.lanes > 1:
        choices += [k for k, axis in enumerate(axes) if axis.summed and axis.a == axis.b == 1][:1]
    return choices


def _tilings(axes: list[Axis], vector: int, target: Target) -> Iterator[Tiling]:
    dot = axes[vector].summed
    # From here on the vector axis is counted in vectors.
    counts = [-(-axis.extent // target.lanes) if k == vector else axis.extent for k, axis in enumerate(axes)]
    steps = math.prod(count for count, axis in zip(counts, axes, strict=True) if axis.summed)
    cells = math.prod(count for count, axis in zip(counts, axes, strict=True) if not axis.summed)
    turns = max(
        (count for count, axis in zip(counts, axes, strict=True) if axis.summed and count > 1), default=1
    )
    transposed = sum(
        math.prod(count for count, stride in zip(counts, strides, strict=True) if stride)
        for strides in ([axis.a for axis in axes], [axis.b for axis in axes])
        if strides[vector] > 1 and target.lanes > 1
    )
    kept = [k for k, axis in enumerate(axes) if not axis.summed and counts[k] > 1]
    kept = sorted(kept, key=lambda k: -axes[k].out) or [
        next(k for k, axis in enumerate(axes) if not axis.summed)
    ]

    innermost = next((axis.extent for axis in reversed(axes) if axis.summed), 1)
    unroll = even_size(innermost, _PRODUCTS_A_TURN // target.registers, least=2) if target.is_chip else 1

    def loads(m: int, n: int, rows: int, columns: int) -> tuple[int, int]:
        first, second = axes[m], axes[n]
        return (
            (rows if first.a else 1) * (columns if second.a else 1),
            (rows if first.b else 1) * (columns if second.b else 1),
        )

    def tile_cycles(m: int, n: int, rows: int, columns: int) -> float:
        products, loaded = rows * columns, sum(loads(m, n, rows, columns))
        if target.is_chip:  # an instruction each, and four for a turn of the loop
            return steps * (products + loaded + 4 / unroll) + 12
        # Two multiply-adds and two loads a cycle, and four cycles until a sum can be added to again.
        step = max(products / 2, loaded / 1.8, 4) + 0.05 * loaded + 0.25 + 2 / turns
        finish = rows * (8 if axes[n].out == 1 else 8 + columns) if dot else 0.8 * products
        return steps * step + finish + 6

    for m, n in itertools.combinations(kept, 2) if len(kept) > 1 else [(kept[0], kept[0])]:
        tall = counts[m] if m != n else 1
        for columns in range(1, min(counts[n], 4 if dot else target.registers - 2) + 1):
            fitting = [
                rows
                for rows in range(1, min(tall, 16, target.registers // columns) + 1)
                if rows * columns + min(loads(m, n, rows, columns)) < target.registers
            ]
            for rows in fitting[len(fitting) // 3 :]:
                kinds = list(itertools.product(_cuts(tall, rows), _cuts(counts[n], columns)))
                cycles = sum(i * j * tile_cycles(m, n, r, c) for (i, r), (j, c) in kinds)
                # Each kind of tile is more code to compile.
                cycles *= cells / (tall * counts[n]) * (1 + 0.015 * len(kinds))
                sizes = {m: rows, n: columns}
                if not dot:
                    sizes[vector] = sizes.get(vector, 1) * target.lanes
                yield Tiling(vector, sizes, cycles + 5 * transposed, unroll)


def _cuts(count: int, size: int) -> list[tuple[int, int]]:
    """How many tiles there are of each size."""
    whole, rest = divmod(count, size)
    return [(whole, size), (1, rest)] if rest else [(whole, size)]
