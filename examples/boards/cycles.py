"""Estimated cycles for a block of disassembled instructions, with memory that has no wait states.

The M0+, M3 and M4 follow Arm's reference manuals. The M55 and RV32 (a plain in-order core) are rougher.
"""

import re

_M4 = {r"v(fma|fms|fnm|mla|mls|nml)": 3, r"v(div|sqrt)": 14, r"[su]div": 7, r"(ldr|str)d": 3}
_SLOW = {
    "cortex-m0": {r"ldr|str": 2},
    "cortex-m3": _M4 | {r"ml[as]": 2, r"[su]m(ull|lal)": 4},
    "cortex-m4": _M4,
    "cortex-m55": {r"v(div|sqrt)": 14, r"[su]div": 7, r"le(tp)?$": 0},
    "rv32": {r"l[bhw]u?$": 2, r"mulh": 2, r"div|rem": 20},
}


def taken_branch(core, mnemonic):
    """What refilling the pipeline adds. The M55's loop instructions need no refill."""
    return 0 if mnemonic in ("le", "letp") else 1 if core == "cortex-m0" else 2


def block_cycles(core, block):
    """`block` has the size in bytes, the mnemonic and the operands of each instruction."""
    nothing = (4, "nop", "")
    neighbours = zip([nothing, *block], block, [*block[1:], block[0]], strict=False)
    return sum(_cycles(core, *three) for three in neighbours)


def _cycles(core, before, instruction, after):
    _, mnemonic, operands = instruction
    if unit := _vector_unit(instruction):  # two beats, of which the second overlaps work in another unit
        return 1 if _vector_unit(after) not in (None, unit) or after[1] in ("le", "letp") else 2
    if re.match(r"v?(ldm|stm|push|pop)", mnemonic):
        return 1 + _words(operands) // (2 if core == "cortex-m55" else 1)
    for pattern, cycles in _SLOW[core].items():
        if re.match(pattern, mnemonic):
            return cycles
    if core not in ("cortex-m3", "cortex-m4"):
        return 1
    address = re.findall(r"\w+", operands.partition("[")[2])
    follows_load = bool(re.match(r"v?ldr(?!d)", before[1]))
    waits = before[2].partition(",")[0] in address and not re.match(r"v?str|cmp|tst", before[1])
    if re.match(r"v?ldr", mnemonic):  # neighbouring loads share a cycle
        return 1 + (not follows_load) + waits
    if re.match(r"v?str", mnemonic):
        return 1 + (not follows_load and bool(re.search(r"\[\w+, [a-z]", operands))) + waits
    return 0 if re.fullmatch(r"it[te]*", mnemonic) and before[0] == 2 else 1


def _vector_unit(instruction):
    _, mnemonic, operands = instruction
    if not (mnemonic.startswith("v") and re.search(r"\bq\d", operands)):
        return None
    return (
        "memory"
        if mnemonic[1:3] in ("ld", "st")
        else "multiply"
        if re.search("ml|mul|fm", mnemonic)
        else "add"
    )


def _words(operands):
    """In a list of registers such as {r4, r5, lr} or {d8-d11}."""
    total = 0
    for item in operands.partition("{")[2].partition("}")[0].split(", "):
        first, *last = map(int, re.findall(r"\d+", item) or [0])
        total += (last[0] - first + 1 if last else 1) * (2 if item.startswith("d") else 1)
    return total
