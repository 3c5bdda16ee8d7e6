"""How many cores this process may really use."""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cpus() -> int:
    """The cores in the affinity mask, or fewer where a container's CPU quota says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cores, cpu_quota(), performance_cores())))


@functools.cache
def performance_cores() -> float:
    """On Apple's chips. A step waits for its slowest shard, so an efficiency core would hold all up."""
    if sys.platform != "darwin":
        return math.inf
    count, size = ctypes.c_int32(), ctypes.c_size_t(4)
    name, new_size = b"hw.perflevel0.logicalcpu", ctypes.c_size_t(0)
    failed = ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(count), ctypes.byref(size), None, new_size)
    return math.inf if failed else count.value


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The tightest quota, in cores, of this process's control groups and their ancestors."""
    quotas = [math.inf]
    for folder in _control_groups(root):
        words = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():  # no limit reads "max" or "-1"
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def _control_groups(root: Path) -> Iterator[Path]:
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, name = line.partition(":")[2].partition(":")
        if controllers == "" or "cpu" in controllers.split(","):
            group = PurePosixPath(name.lstrip("/"))
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            yield from (mount / part for part in (group, *group.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8", "surrogateescape").split()
    except OSError:
        return []
