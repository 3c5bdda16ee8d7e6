"""Building the model exported as "net" for an emulated chip, and running it there.

    firmware = Firmware(folder, "cortex-m0", "-Os", compiler="clang")
    firmware.run(samples)  # outputs, labels, instructions, stack_bytes, strays
    firmware.profile(samples[0])  # instructions and estimated cycles, by function

Debian's packages: gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm for Cortex-M;
gcc-riscv64-unknown-elf, picolibc-riscv64-unknown-elf and qemu-system-misc for RISC-V; and gcc-avr, avr-libc
and simavr for AVR, which has no profile.
"""

import collections
import functools
import re
import runpy
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
_CYCLES = runpy.run_path(HERE / "cycles.py")
_FAILURES = {3: "The core faulted.", 4: "The self-test failed."}
_NOTHING = 2  # instructions of the empty function whose time is taken off


class Core(NamedTuple):
    triple: str
    flags: str
    emulator: str
    origin: int = 0x21000000
    counter: int = 0x40028018  # the address of a timer
    shift: int = 8  # an instruction lasts 2**shift ns, so that the timer sees each one
    tick_ns: float = 40

    @property
    def gcc(self):
        return [
            f"{self.triple}-gcc",
            *self.flags.split(),
            *["--specs=picolibc.specs"] * ("riscv" in self.triple),
        ]

    @property
    def tools(self):
        return self.gcc[0], self.emulator.split()[0]


_ARM, _QEMU = "arm-none-eabi", "qemu-system-arm -M"
CORES = {
    # QEMU's only M0 board has 16 kB of RAM. The M3 runs the same instructions.
    "cortex-m0": Core(_ARM, "-mcpu=cortex-m0plus -mthumb -mfloat-abi=soft", f"{_QEMU} mps2-an385"),
    "cortex-m3": Core(_ARM, "-mcpu=cortex-m3 -mthumb -mfloat-abi=soft", f"{_QEMU} mps2-an385"),
    "cortex-m4": Core(
        _ARM, "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard", f"{_QEMU} mps2-an386"
    ),
    "cortex-m55": Core(
        _ARM,
        "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard",
        f"{_QEMU} mps3-an547",
        origin=0x60000000,
        counter=0x49302018,
        tick_ns=50,
    ),
    "rv32": Core(
        "riscv64-unknown-elf",
        "-march=rv32imac -mabi=ilp32",
        "qemu-system-riscv32 -M virt -bios none",
        origin=0x80000000,
        counter=0,
        shift=0,
        tick_ns=1,
    ),
    "avr": Core("avr", "-mmcu=atmega2560", "simavr -m atmega2560 -f 16000000", shift=0, tick_ns=1),
}
_HEADLESS = "-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none", "-semihosting"


class Run(NamedTuple):
    outputs: np.ndarray
    labels: np.ndarray
    instructions: int  # of the first prediction, exactly; on AVR, its cycles
    stack_bytes: int  # the most that the first four predictions used
    strays: int  # bytes written just outside the input, the output and the arena


class Cost(NamedTuple):
    instructions: int
    cycles: int


def execute(command, folder, stderr=subprocess.PIPE):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
    done = subprocess.run(command, cwd=folder, text=True, timeout=600, **pipes)
    if done.returncode:
        cause = _FAILURES.get(done.returncode, "") * str(command[0]).startswith("qemu")
        raise RuntimeError(
            f"{command[0]} ended with status {done.returncode}: {cause}\n{done.stderr}{done.stdout}"
        )
    return done.stdout


def macros(folder):
    """The whole numbers that net.h defines, without NET_."""
    found = re.findall(r"^#define NET_(\w+) (\d+)\b", Path(folder, "net.h").read_text("utf-8"), re.MULTILINE)
    return {name: int(value) for name, value in found}


def as_inputs(folder, samples):
    """A row for each sample, in the type that net_predict takes."""
    takes_counts = "net_predict(const int16_t" in Path(folder, "net.h").read_text("utf-8")
    inputs = np.asarray(samples, np.int16 if takes_counts else np.float32)
    return inputs.reshape(len(samples), macros(folder)["INPUT_SIZE"])


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory()


@functools.cache
def _harness(core):
    path = Path(_scratch().name, f"{core.emulator.split()[2]}-{core.flags.split()[0]}.o")
    flags = (
        "-O1",
        "-ffreestanding",
        f"-DCOUNTER={core.counter}",
        *["-march=rv32imac_zicsr"] * (not core.counter),
    )
    execute([*core.gcc, *flags, "-c", HERE / "qemu.c", "-o", path], HERE)
    return path


@functools.cache
def _clang(core):
    """Clang, with the C library that GCC has."""
    found = execute([*core.gcc, "-include", "math.h", "-M", "-xc", "/dev/null"], HERE)
    headers = Path(next(word for word in found.split() if word.endswith("/math.h"))).parent
    triple = core.triple.replace("riscv64", "riscv32")
    matching = ["-fshort-enums"] if triple == _ARM else ["-mno-relax"]
    return [
        "clang",
        f"--target={triple}",
        *core.flags.split(),
        "-isystem",
        headers,
        "-fomit-frame-pointer",
        *matching,
    ]


class Firmware:
    """net.c of a folder, compiled for a core. `flags` follow -O2, and so may replace it."""

    def __init__(self, folder, core="cortex-m4", *flags, compiler="gcc"):
        self.folder, self.name, self.core = Path(folder), core, CORES[core]
        self._stem = f"net-{core}-{compiler}"
        command = {"gcc": lambda core: core.gcc, "clang": _clang}[compiler](self.core)
        sections = "-ffunction-sections", "-fdata-sections"
        execute([*command, "-O2", *sections, "-I.", *flags, "-c", "net.c", "-o", f"{self._stem}.o"], folder)

    def _link(self, kind, *arguments):
        path, origin = f"{self._stem}-{kind}.elf", f"-Wl,--defsym=board_origin={self.core.origin}"
        layout = [] if self.name == "avr" else ["-nostartfiles", origin, "-T", HERE / "link.ld"]
        objects = *arguments, f"{self._stem}.o", "-lm"
        execute([*self.core.gcc, *layout, "-Wl,--gc-sections", *objects, "-o", path], self.folder)
        return path

    def _inspect(self, tool, *arguments):
        return execute([f"{self.core.triple}-{tool}", *arguments], self.folder)

    @functools.cached_property
    def program(self):
        return self._link("program", _harness(self.core))

    def _alone(self, *functions):
        return self._link("alone", "-nostartfiles", "-Wl,--entry=net_predict", *[f"-u{f}" for f in functions])

    def _sizes(self, path):
        """Of the code and constants, the data, and the data that starts as zero."""
        return [int(size) for size in self._inspect("size", path).splitlines()[1].split()[:3]]

    @property
    def flash_bytes(self):
        """Of net_predict with all that it needs: constants, kernels, and routines of the libraries."""
        return sum(self._sizes(self._alone())[:2])

    @property
    def static_bytes(self):
        """The RAM that net_predict and net_selftest hold for good. On AVR a plain constant takes some."""
        return sum(self._sizes(self._alone("net_selftest"))[1:])

    @property
    def symbols(self):
        """What net_predict and net_selftest link."""
        return {line.split()[-1] for line in self._inspect("nm", self._alone("net_selftest")).splitlines()}

    def _emulation(self, samples, checks):
        inputs, sizes = as_inputs(self.folder, samples), macros(self.folder)
        lengths = inputs[0].nbytes, 4 * sizes["OUTPUT_SIZE"], sizes["ARENA_BYTES"]
        job = np.array([len(inputs), inputs.itemsize, *lengths, checks], "<u4")
        (self.folder / "job.bin").write_bytes(job.tobytes() + inputs.tobytes())
        return [*self.core.emulator.split(), *_HEADLESS, "-kernel", self.program]

    def _on_qemu(self, samples):
        execute([*self._emulation(samples, True), "-icount", f"shift={self.core.shift}"], self.folder)
        return (self.folder / "results.bin").read_bytes()

    def _on_simavr(self, samples):
        (inputs := as_inputs(self.folder, samples)).tofile(self.folder / "inputs.bin")
        sizes = f"-DSAMPLES={len(inputs)}", f"-DINPUT_BYTES={inputs[0].nbytes}"
        program = self._link("program", "-Os", "-I.", *sizes, HERE / "simavr.c")
        printed = execute([*self.core.emulator.split(), program], self.folder, stderr=subprocess.STDOUT)
        if "!" in printed:
            raise RuntimeError(_FAILURES[4])
        return bytes.fromhex("".join(re.findall(r"=([0-9a-f]{2})", printed)))

    def run(self, samples):
        """Pass the self-test, if it was compiled, and then predict each sample."""
        results = self._on_simavr(samples) if self.name == "avr" else self._on_qemu(samples)
        rows = np.frombuffer(results, "<u4").reshape(len(samples), -1).copy()
        labels, ticks, stack, strays = rows[:, :4].T
        instructions = round(int(ticks[0]) * self.core.tick_ns / 2**self.core.shift) + _NOTHING
        outputs = rows[:, 4:].view("<f4")
        return Run(outputs, labels.view("<i4"), instructions, int(stack.max()), int(strays.max()))

    def profile(self, sample):
        """The Cost of one prediction in each function, dearest first, from QEMU's log of blocks."""
        code, totals = self._disassembly(), collections.defaultdict(lambda: np.zeros(2, int))
        for (block, following), count in self._trace(sample).items():
            if block[0] not in code or (function := code[block[0]][0]).startswith("board_"):
                continue
            instructions = [code[address][1:] for address in block]
            cycles = _CYCLES["block_cycles"](self.name, instructions)
            if following != block[-1] + instructions[-1][0]:
                cycles += _CYCLES["taken_branch"](self.name, instructions[-1][1])
            totals[function] += count * len(block), count * cycles
        return {
            name: Cost(*cost.tolist()) for name, cost in sorted(totals.items(), key=lambda item: -item[1][1])
        }

    def _disassembly(self):
        """For each address: the function, the size, the mnemonic and the operands."""
        code, function, helium = {}, "", ["-marmv8.1-m.main"] * (self.name == "cortex-m55")
        for line in self._inspect("objdump", "-d", *helium, self.program).splitlines():
            if label := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
                function = label[1]
            elif found := re.match(r" *([0-9a-f]+):\t([0-9a-f ]+)\t(\S*)\s*([^\t]*)", line):
                code[int(found[1], 16)] = function, len(found[2].replace(" ", "")) // 2, found[3], found[4]
        return code

    def _trace(self, sample):
        """How often each block, as its instructions' addresses, led to each address."""
        command = [*self._emulation([sample], False), "-d", "op,exec,nochain", "-D", "/dev/stdout"]
        blocks, translated, steps, previous = {}, [], collections.Counter(), None
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=self.folder, **pipes) as qemu:
            for line in qemu.stdout:
                if line.startswith(b"Trace"):
                    if translated:  # for Arm, the addresses are those within a page
                        page = int(line.split(b"/")[1], 16) - translated[0]
                        blocks[line], translated = tuple(page + address for address in translated), []
                    steps[previous, line] += 1
                    previous = line
                elif line.startswith(b" ---- "):
                    translated.append(int(line.split()[1], 16))
        if qemu.returncode:
            raise RuntimeError(
                f"QEMU ended with status {qemu.returncode}. {_FAILURES.get(qemu.returncode, '')}"
            )
        edges = collections.Counter()
        for (source, target), count in steps.items():
            if source:
                edges[blocks[source], blocks[target][0]] += count
        return edges


def run_program(folder, *arguments, counted=False):
    """Run these sources on the Cortex-M4, with a C library whose files are the folder's.

    If `counted`, the board's timer goes by instructions.
    """
    core = CORES["cortex-m4"]
    link = "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", HERE / "newlib_start.c", "-lm"
    execute([*core.gcc, "-O2", "-I.", *arguments, *link, "-o", "firmware.elf"], folder)
    clock = ["-icount", f"shift={core.shift}"] * counted
    return execute([*core.emulator.split(), *_HEADLESS, *clock, "-kernel", "firmware.elf"], folder)
