"""C's words for types, numbers and lists, and what printed kernels need above them."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from sprat.compiler.ir import BOOL, F32, DType

WIDTH = 108
INCLUDES = "#include <math.h>\n#include <stdint.h>\n#include <string.h>\n"
HELPERS = {
    # In strict C99, GCC fuses no multiply-add unless it is asked to.
    "MUL_ADD": """\
#ifdef __FP_FAST_FMAF
#define MUL_ADD(a, b, c) __builtin_fmaf(a, b, c)
#else
#define MUL_ADD(a, b, c) ((a) * (b) + (c))
#endif
""",
    "AT_LEAST": "#define AT_LEAST(x, low) ((x) < (low) ? (low) : (x))\n",
    "AT_MOST": "#define AT_MOST(x, high) ((x) > (high) ? (high) : (x))\n",
    "as_float": "static inline float as_float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }\n",
    "as_bits": "static inline uint32_t as_bits(float x) { uint32_t u; memcpy(&u, &x, 4); return u; }\n",
    "byte_product": """\
/* GCC would call a routine for wider numbers. */
static inline __attribute__((always_inline)) int32_t byte_product(int32_t a, int32_t b)
{
#ifdef __AVR_HAVE_MUL__
    int16_t product;
    __asm__("muls %1, %2\\n movw %0, r0\\n clr r1" : "=r"(product) : "d"((int8_t)a), "d"((int8_t)b));
    return product;
#else
    return (int8_t)a * (int8_t)b;
#endif
}
""",
    "saturated": """\
static inline int32_t saturated(int32_t x)
{
#if defined(__GNUC__) && defined(__ARM_FEATURE_SAT)
    __asm__("ssat %0, #8, %1" : "=r"(x) : "r"(x));
    return x;
#else
    return x < -128 ? -128 : x > 127 ? 127 : x;
#endif
}
""",
    "to_byte": """\
/* The whole part, from 0 to 255. NaN gives 0. */
#if defined(__GNUC__) && defined(__ARM_FP) && defined(__thumb2__)
static inline __attribute__((always_inline, unused)) int32_t to_byte(float x)
{
    int32_t whole;
    __asm__("vcvt.s32.f32 %1, %1\\n vmov %0, %1\\n usat %0, #8, %0" : "=r"(whole), "+t"(x));
    return whole;
}
#else
static inline int32_t to_byte(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, 4);
    if (bits < 0x3f800000u || bits > 0x7f800000u)
        return 0;
    return bits >= 0x43800000u ? 255 : (int32_t)((bits << 8 | 0x80000000u) >> (158 - (bits >> 23)));
}
#endif
""",
}


def c_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype == F32 else "double"
    return "int" if dtype == BOOL else f"{dtype.name}_t"


def c_literal(number: float, dtype: DType) -> str:
    if dtype.kind == "u":
        return f"{int(number):{'#x' if number >= 1 << 16 else ''}}u"
    if dtype.kind != "f":
        return str(int(number))
    if not math.isfinite(number):
        return "INFINITY" if number > 0 else "-INFINITY" if number < 0 else "NAN"
    return f"{np.float32(number)!s}f" if dtype == F32 else repr(float(number))


def c_list(head: str, items: Sequence[str], indent: str = "", ends: str = "()") -> str:
    """`head(items)`, broken between items where it is long."""
    joined = ", ".join(item.replace(" ", "\0") for item in items)
    line = f"{head.replace(' ', chr(0))}{ends[0]}{joined}{ends[1]}"
    lines = textwrap.wrap(
        line, WIDTH, initial_indent=indent, subsequent_indent=indent + 8 * " ", break_long_words=False
    )
    return "\n".join(lines).replace("\0", " ")
