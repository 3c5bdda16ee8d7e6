"""The CPUs that kernels are compiled for."""

import functools
import os
from dataclasses import dataclass, replace

from llvmlite import binding as llvm

from sprat.compiler.chips import PORTABLE, Chip


@dataclass(frozen=True)
class Target:
    """What kernels may assume of a CPU, and how LLVM names it."""

    name: str
    lanes: int  # float32 values in a vector register
    registers: int
    triple: str = ""
    cpu: str = "generic"
    features: str = ""
    cache_bytes: int = 512 << 10  # the cache that a core has to itself
    chip: Chip = PORTABLE
    has_masks: bool = False  # whether it loads a part of a register as quickly as the whole

    @property
    def is_chip(self) -> bool:
        """A microcontroller has no cache to plan for, runs one instruction at a time, and is short of RAM."""
        return not self.cache_bytes


AVX512 = Target("avx512", 16, 32, "x86_64-unknown-linux-gnu", "x86-64-v4", has_masks=True)
AVX2 = Target("avx2", 8, 16, "x86_64-unknown-linux-gnu", "x86-64-v3")
NEON = Target("neon", 4, 32, "aarch64-unknown-linux-gnu", features="+neon")
SCALAR = Target("scalar", 1, 16)  # the C printer takes any target with one lane
CHIP = Target("chip", 1, 16, cache_bytes=0)
INTEGER_CHIP = Target("integer-chip", 1, 11, cache_bytes=0)  # a Cortex-M's 14, less pointers and counters


@functools.cache
def runnable_targets() -> dict[str, Target]:
    """The targets that this CPU can run, fastest first."""
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features()
    targets = []
    if all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq")):
        targets.append(replace(AVX512, cpu=cpu, features=features.flatten()))
    if features.get("avx2") and features.get("fma"):
        targets.append(AVX2 if targets else replace(AVX2, cpu=cpu, features=features.flatten()))
    if triple.startswith(("aarch64", "arm64")):
        targets.append(replace(NEON, cpu=cpu))
    targets += [Target("plain", 4, 16), SCALAR]
    return {target.name: replace(target, triple=triple) for target in targets}


def host_target() -> Target:
    """The fastest target of this CPU, or the one that SPRAT_TARGET names."""
    targets = runnable_targets()
    name = os.environ.get("SPRAT_TARGET") or next(iter(targets))
    if name not in targets:
        raise ValueError(f"SPRAT_TARGET is {name!r}, but this CPU runs only {', '.join(targets)}.")
    return targets[name]
