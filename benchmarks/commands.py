"""Every command but search beside a script that does its job, from start to exit, on inputs of three sizes.

    python -m benchmarks.commands [CASE ...] [--sizes small tenfold]

"Cold" runs start with Sprat's cache empty. The targets are a warm run as fast as the peer, and linear
growth.
"""

import sys
import tempfile

from benchmarks.folders import INPUTS
from benchmarks.inputs import SIZES, made
from benchmarks.processes import SPRAT, check_growth, choices, library_of, run, store_dense, store_models
from benchmarks.report import at_least, row, table
from sprat import nn

LOG = "--label activity --group subject --window 128"
CASES = {  # the kind of input, the command, and the peer's job in file_jobs.py. Both get the same epochs.
    "train-table": ("table", "train {data} --label income --epochs {epochs} --out m", "sklearn_train"),
    "train-log": (
        "log",
        f"train {{data}} {LOG} --test {{test}} --epochs {{epochs}} --out m",
        "pytorch_train",
    ),
    "eval-table": ("table", "eval {models}/table.safetensors {data} --all", "polars_eval"),
    "eval-log": ("log", "eval {models}/log.safetensors {data} --all", "onnx_eval"),
    "predict": ("table", "predict {models}/table.safetensors {data}", "polars_print_predictions"),
    "inspect-table": ("table", "inspect {data} --label income", "polars_inspect"),
    "inspect-log": ("log", f"inspect {{data}} {LOG}", "polars_inspect"),
    "export-c": ("model", "export {data} --out net.c", "emlearn_export"),
    "export-onnx": ("model", "export {data} --out net.onnx", "pytorch_export"),
    "pack": ("photos", "pack {data} --size 64 --patch 4 --out records", "pillow_pack"),
    "profile": ("table", "profile {data} --label income", "pytorch_profile"),
}
EPOCHS = dict(zip(SIZES, (20, 2, 2), strict=True))
WIDTHS = dict(zip(SIZES, ([4, 16, 8, 3], [108, 128, 64, 2], [108, 512, 328, 2]), strict=True))


def model_file(size):
    model, path = nn.MLP(WIDTHS[size]), INPUTS / f"model-{size}.safetensors"
    model.input_shape = WIDTHS[size][:1]
    model.save(path)
    store_dense(model, path.with_suffix(".npz"))
    return path


def compare(name, size, cache, repeats):
    """Sprat's run with an empty cache, its warm one, and the peer's."""
    kind, command, peer = CASES[name]
    store_models()
    path = model_file(size) if kind == "model" else made(kind, size)
    facts = {"data": path, "models": INPUTS, "epochs": EPOCHS[size], "test": made("test", "small")}
    ours = [*SPRAT, *(word.format(**facts) for word in command.split())]
    script = [sys.executable, "-m", "benchmarks.file_jobs", peer, path, *[EPOCHS[size]] * ("train" in name)]
    with tempfile.TemporaryDirectory() as folder:
        cold = run(ours, folder, cache) if size != "tenfold" else None
        pairs = [(run(ours, folder, cache), run(script, folder)) for _ in range(repeats)]
    warm, theirs = map(min, zip(*pairs, strict=True))
    print(f"{name}, {size}: {warm.seconds:.2f} s, and the peer {theirs.seconds:.2f} s")
    at_least(1, theirs.seconds / warm.seconds, f"the ratio on {name}, {size},")
    return cold, warm, theirs


def summarise(name, sizes, repeats):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        # The tenfold input finds the cache that the usual one has filled.
        found = {size: compare(name, size, first if size == "small" else second, repeats) for size in sizes}
    cold, warm, _ = found.get("usual") or found[sizes[0]]
    ratios = (theirs.seconds / ours.seconds for _, ours, theirs in found.values())
    _, largest, largest_peer = found[sizes[-1]]
    memory = f"{largest.peak / 1e6:,.0f} / {largest_peer.peak / 1e6:,.0f}"
    row(name, library_of(CASES[name][2]), cold.seconds if cold else "", warm.seconds, *ratios, memory)
    if {"usual", "tenfold"} <= found.keys():
        check_growth(name, (warm.seconds, warm.peak), (largest.seconds, largest.peak))


if __name__ == "__main__":
    given = choices(__doc__, CASES)
    ratios = (f"Ratio, {size}" for size in given.sizes)
    with table("commands", "Case", "Peer", "Cold, s", "Warm, s", *ratios, "Peak MB / peer's"):
        for case in given.cases:
            summarise(case, given.sizes, given.repeats)
