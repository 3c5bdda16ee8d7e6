"""The microcontroller cores that C can be tuned for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    """A family of cores with one instruction set."""

    name: str
    test: str  # holds in the preprocessor where the compiler builds for such a core
    has_fpu: bool  # as a rule
    thumb: int = 0  # the version of Arm's instruction set, where there is assembly for it
    has_dsp: bool = False
    has_helium: bool = False
    word_bytes: int = 4  # of an int and of a pointer

    @property
    def has_long_product(self) -> bool:
        """Whether one instruction multiplies two words into 64 bits."""
        return self.name not in ("cortex-m0", "avr")


_THUMB = "defined(__GNUC__) && defined(__thumb__) && !defined(__ARM_BIG_ENDIAN) && __ARM_ARCH_PROFILE == 'M'"
_THUMB_2 = "__ARM_ARCH_ISA_THUMB == 2"

PORTABLE = Chip("portable", "1", has_fpu=True)
CHIPS = {
    chip.name: chip
    for chip in (
        Chip("cortex-m0", f"{_THUMB} && __ARM_ARCH_ISA_THUMB == 1", False, 1),
        Chip("cortex-m3", f"{_THUMB} && {_THUMB_2} && !defined(__ARM_FEATURE_DSP)", False, 2),
        Chip(
            "cortex-m4",
            f"{_THUMB} && defined(__ARM_FEATURE_DSP) && !defined(__ARM_FEATURE_MVE)",
            True,
            2,
            True,
        ),
        Chip("cortex-m55", f"{_THUMB} && defined(__ARM_FEATURE_MVE)", True, 2, True, True),
        Chip("rv32", "defined(__riscv) && __riscv_xlen == 32", False),
        Chip("avr", "defined(__AVR__)", False, word_bytes=2),
    )
}
