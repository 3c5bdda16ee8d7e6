"""Numbers in instructions, which have room for only some."""

from sprat.compiler.chips import Chip


def loading(number: int, chip: Chip) -> str:
    """Instructions that put a number into {out}. They need no table, which a long routine could not reach."""
    bits = number % 2**32
    if chip.thumb == 2:
        if is_pattern(bits):
            return f"mov {{out}}, #{bits}"
        return f"movw {{out}}, #{bits % 2**16}" + f"; movt {{out}}, #{bits >> 16}" * (bits >= 2**16)
    if bits < 256:
        return f"movs {{out}}, #{bits}"
    if -(2**16) < number < 0:
        return f"{loading(-number, chip)}; negs {{out}}, {{out}}"
    rest = f"; adds {{out}}, #{bits % 256}" * (bits % 256 > 0)
    return f"{loading(bits >> 8, chip)}; lsls {{out}}, {{out}}, #8{rest}"


def is_pattern(number: int) -> bool:
    """Whether it is one byte, alone or repeated, which Thumb-2's arithmetic takes as it is."""
    bits = number % 2**32
    byte = bits & 0xFF or bits >> 8 & 0xFF
    return bits in (byte, byte * 0x00010001, byte * 0x01000100, byte * 0x01010101)


def adding(number: int, chip: Chip) -> str | None:
    """An instruction that adds a number to {out}, if there is one."""
    name = "add" if number >= 0 else "sub"
    if chip.thumb == 2:
        return f"{name} {{out}}, {{0}}, #{abs(number)}" if abs(number) < 4096 else None
    return f"{name}s {{out}}, #{abs(number)}" if abs(number) < 256 else None
