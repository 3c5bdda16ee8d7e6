"""Runs the stream of the model exported as "net" on the emulated Cortex-M4.

python stream.py FOLDER READINGS.npy
"""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
board = SimpleNamespace(**runpy.run_path(HERE / "board.py"))


class Heard(NamedTuple):
    events: list  # of (position, class, probability)
    instructions: int  # in all pushes, with their calls


def on_m4(folder, *arguments):
    return board.run_program(folder, *arguments, counted=True)


def listen(folder, readings, run=on_m4):
    """Pass the stream's self-test, and then push each reading."""
    takes_counts = "const int16_t *reading" in Path(folder, "net.h").read_text("utf-8")
    np.asarray(readings, np.int16 if takes_counts else np.float32).tofile(Path(folder, "readings.bin"))
    *lines, ticks = run(
        folder, HERE / "stream.c", "net.c", *["-DREADING=int16_t"] * takes_counts
    ).splitlines()
    core = board.CORES["cortex-m4"]
    events = [(int(position), int(label), float(chance)) for position, label, chance in map(str.split, lines)]
    return Heard(events, round(int(ticks) * core.tick_ns / 2**core.shift))


def flash_bytes(folder):
    """Of net_stream_init and net_stream_push, with all that they need."""
    keep = "-Wl,--gc-sections,--entry=net_stream_push,--undefined=net_stream_init"
    sections = "-ffunction-sections", "-fdata-sections", "-nostartfiles", keep
    board.execute(
        [*board.CORES["cortex-m4"].gcc, "-O2", *sections, "net.c", "-lm", "-o", "stream.elf"], folder
    )
    sizes = board.execute(["arm-none-eabi-size", "stream.elf"], folder)
    return sum(map(int, sizes.splitlines()[1].split()[:2]))


if __name__ == "__main__":
    heard = listen(sys.argv[1], np.load(sys.argv[2]))
    print(*heard.events, f"{heard.instructions:,} instructions", sep="\n")
