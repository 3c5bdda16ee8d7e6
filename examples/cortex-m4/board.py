"""Building C for an emulated Cortex-M4, and running it there.

Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm, or their like.
"""

import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
TOOLS = "arm-none-eabi-gcc", "qemu-system-arm"
COMPILE = [TOOLS[0], "-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-O2"]
LINK = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", HERE / "start.c", "-lm"]
EMULATE = [TOOLS[1], "-M", "mps2-an386", "-nographic", "-nic", "none", "-semihosting", "-icount", "shift=0"]


def execute(command, folder):
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}{done.stdout}")
    return done.stdout


def run(folder, *arguments):
    """Compile with these sources and flags, run in the folder, and return what was printed."""
    execute([*COMPILE, "-I.", *arguments, *LINK, "-o", "firmware.elf"], folder)
    return execute([*EMULATE, "-kernel", "firmware.elf"], folder)


def classify(folder, samples, *flags, runner=run):
    """Outputs, labels and one prediction's instructions, for the model exported there as "net"."""
    np.asarray(samples, np.float32).tofile(folder / "inputs.bin")
    instructions = int(runner(folder, HERE / "classify.c", "net.c", *flags))
    outputs = np.fromfile(folder / "outputs.bin", np.float32).reshape(len(samples), -1)
    return outputs, np.fromfile(folder / "labels.bin", np.int32), instructions


def flash_bytes(folder, *flags):
    """The code and constants of net.c."""
    execute([*COMPILE, *flags, "-c", "net.c"], folder)
    return sum(map(int, execute(["arm-none-eabi-size", "net.o"], folder).splitlines()[1].split()[:2]))
