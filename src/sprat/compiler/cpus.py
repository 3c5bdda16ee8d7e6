"""How many cores this process may really use."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cpus() -> int:
    """The cores in the affinity mask, or fewer where a container's CPU quota says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cores, cpu_quota())))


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
        return path.read_text().split()
    except OSError:
        return []
