"""What an export to C is told of the chip."""

from typing import NamedTuple

from sprat.compiler.chips import PORTABLE, Chip


class ChipOptions(NamedTuple):
    chip: Chip = PORTABLE
    counts: tuple[float, ...] | None = None  # the units in one count: for all channels, or for each
    winograd: bool = False


PLAIN = ChipOptions()
