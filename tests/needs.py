"""What tests need of the machine. Where a tool is missing or unusable its tests skip, but in CI they fail."""

import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# A trap, in place of a report, nearly halves the time to compile. Without that flag a failure names its line.
SANITIZERS = "-fsanitize=address,undefined", "-fsanitize-undefined-trap-on-error"
OWN_MOUNTS = "unshare", "--map-root-user", "--mount"
# A network with nothing but loopback, and processes that all end with the first.
OWN_NETWORK = (
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
)
LARGE_PACKAGES = {"ai_edge_litert", "flatbuffers", "jax", "lightning", "onnx", "onnxruntime", "ray", "torch"}
"""Tests import these plainly, and conftest.py calls `lack` if one is missing."""
posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs forks, signals or links of POSIX.")

EMPTY_PROGRAM = "#include <math.h>\n#include <stdio.h>\nint main(void) { return 0; }\n"
TRIALS = {  # each runs in a folder that holds empty.c
    **{compiler: f"{compiler} empty.c -lm && ./a.out" for compiler in ("cc", "gcc", "g++", "clang")},
    **{
        f"{compiler} with sanitizers": f"{compiler} {shlex.join(SANITIZERS)} empty.c && ./a.out"
        for compiler in ("gcc", "clang")
    },
    "arm-none-eabi-gcc": "arm-none-eabi-gcc --specs=rdimon.specs empty.c -lm",
    "avr-gcc": "avr-gcc -mmcu=atmega2560 empty.c -lm",
    "riscv64-unknown-elf-gcc": "riscv64-unknown-elf-gcc --specs=picolibc.specs empty.c -lm",
    "simavr": "simavr --list-cores | grep -q atmega2560",
    "arduino-builder": "arduino-builder -version",
    "own mounts": shlex.join([*OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", "."]),
    "own network": shlex.join([*OWN_NETWORK, "true"]),
}


def need(*tools):
    """Each is a key of TRIALS, a program that answers to --version, or the Path of a package's files."""
    for tool in tools:
        if fault := _fault(tool):
            lack(f"{tool} cannot be used: {fault}")


def lack(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


@functools.cache
def _fault(tool):
    if isinstance(tool, Path):
        return None if tool.exists() else "it is not installed"
    if not shutil.which("sh"):
        return "there is no POSIX shell"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.c").write_text(EMPTY_PROGRAM)
        trial = ["sh", "-c", TRIALS.get(tool, f"{tool} --version")]
        done = subprocess.run(trial, cwd=folder, input="", capture_output=True, text=True, errors="replace")
    return done.returncode and (done.stderr.strip().partition("\n")[0] or f"status {done.returncode}")
