"""What an export to C is told of the chip."""

from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array, real_number
from sprat.compiler.chips import CHIPS, PORTABLE, Chip
from sprat.export.ports import Ports

COUNT_RANGE = -(1 << 15), (1 << 15) - 1
_ALIASES = {  # cores with the same instructions, as far as the kernels use them
    "cortex-m0": ("cortex-m0+", "cortex-m0plus", "cortex-m1", "cortex-m23"),
    "cortex-m4": ("cortex-m4f", "cortex-m7", "cortex-m33", "cortex-m35p"),
    "cortex-m55": ("cortex-m52", "cortex-m85"),
    "rv32": ("riscv32",),
}


class ChipOptions(NamedTuple):
    chip: Chip = PORTABLE
    counts: tuple[float, ...] | None = None  # the units in one count: for all channels, or for each
    winograd: bool = False

    @staticmethod
    def checked(target: str | None, counts: Any, winograd: bool, inputs: Ports) -> "ChipOptions":
        if not isinstance(winograd, bool | np.bool_):
            raise TypeError(f"winograd must be True or False, not {winograd!r}.")
        return ChipOptions(
            chip_of(target), None if counts is None else _counts(counts, inputs), bool(winograd)
        )

    def as_given(self, values: Array) -> Array:
        """Samples in the model's units, as firmware gives them."""
        if self.counts is None:
            return values
        return np.asarray(np.rint(values / np.array(self.counts)).clip(*COUNT_RANGE), np.int16)


PLAIN = ChipOptions()


def chip_of(target: str | None) -> Chip:
    if target is None:
        return PORTABLE
    for name, chip in CHIPS.items():
        if str(target).lower() in (name, *_ALIASES.get(name, ())):
            return chip
    raise ValueError(
        f"The target {target!r} is unknown. Choose one of {', '.join(CHIPS)}, or leave it out for portable "
        "C, which runs on any other core."
    )


def _counts(given: Any, inputs: Ports) -> tuple[float, ...]:
    values = list(given) if np.ndim(given) == 1 else [given]
    counts = tuple(real_number(value, "counts", 1e-30) for value in values)
    channels = inputs.shape[-1] if inputs.shape else 1
    if inputs.are_several:
        raise ValueError(
            "counts= is for a model with one input. Leave it out, and give the inputs as floats."
        )
    if len(counts) not in (1, channels):
        raise ValueError(
            f"counts= has {len(counts)} numbers, but a sample has {channels} channels. Give the units in one "
            "count for all channels, or for each."
        )
    return counts
