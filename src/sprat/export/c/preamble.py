"""What a C file says before its kernels, and how its constants are placed and read."""

from sprat.compiler.c_syntax import HELPERS
from sprat.compiler.chips import Chip

_KERNEL = """\
/* The loops below fill a small chip's registers. Inlining, or carrying values between turns, spills them. */
#undef KERNEL
#if defined(__clang__) && defined(__riscv)
#define KERNEL __attribute__((noinline, used)) /* or it copies a small layer's weights to the stack */
#elif defined(__clang__)
#define KERNEL __attribute__((noinline))
#elif defined(__GNUC__)
#define KERNEL __attribute__((noinline, optimize("no-predictive-commoning")))
#else
#define KERNEL
#endif
"""
_ASSEMBLY = """\
/* The compiler must add nothing to these functions. */
#undef ASSEMBLY
#ifdef __clang__
#define ASSEMBLY __attribute__((naked, noinline, no_instrument_function))
#else
#define ASSEMBLY __attribute__((naked, noinline, no_instrument_function, optimize("no-stack-protector")))
#endif
#undef UNUSED
#define UNUSED __attribute__((unused))
"""
_AVR = """\
#include <avr/pgmspace.h>
#define READ_INT8(address) ((int8_t)pgm_read_byte(address))
#define READ_INT32(address) ((int32_t)pgm_read_dword(address))
#define READ_FLOAT(address) pgm_read_float(address)
"""


def reads_flash_apart(chip: Chip) -> bool:
    """An AVR copies plain constants to its RAM, and reads its flash with other instructions."""
    return chip.name == "avr"


def preamble(macro: str, chip: Chip, functions: list[str]) -> str:
    """`macro` follows the name of each constant."""
    section = f"""\
/* To place the weights, define this as something like __attribute__((section(".weights"))). */
#ifndef {macro}
#define {macro}{" PROGMEM" * reads_flash_apart(chip)}
#endif
"""
    parts = [
        _AVR * reads_flash_apart(chip),
        section,
        _KERNEL + _ASSEMBLY if any("ASSEMBLY" in text for text in functions) else _KERNEL,
    ]
    helpers = "".join(code for name, code in HELPERS.items() if any(f"{name}(" in f for f in functions))
    return "\n".join(filter(None, [*parts, helpers]))
