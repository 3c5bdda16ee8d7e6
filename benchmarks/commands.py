"""Every command but search beside a script that does its job, from start to exit, on inputs of three sizes.

    python -m benchmarks.commands [CASE ...] [--sizes small tenfold]

"Cold" runs start with Sprat's cache empty. It fails if a warm run is slower than the peer, or if growth is
not linear.
"""

import sys
import tempfile

from benchmarks.inputs import SIZES
from benchmarks.processes import SPRAT, grows_linearly, row, run, session, store_dense, store_models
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


def model_file(inputs, size):
    model, path = nn.MLP(WIDTHS[size]), inputs.folder / f"model-{size}.safetensors"
    model.input_shape = WIDTHS[size][:1]
    model.save(path)
    store_dense(model, path.with_suffix(".npz"))
    return path


def compare(name, inputs, sizes, repeats):
    kind, command, peer = CASES[name]
    store_models(inputs)
    met, figures = True, {}
    for size in sizes:
        path = model_file(inputs, size) if kind == "model" else inputs.get(kind, size)
        facts = {
            "data": path,
            "models": inputs.folder,
            "epochs": EPOCHS[size],
            "test": inputs.get("test", "small"),
        }
        ours = [*SPRAT, *(word.format(**facts) for word in command.split())]
        script = [
            sys.executable,
            "-m",
            "benchmarks.file_jobs",
            peer,
            path,
            *[EPOCHS[size]] * ("train" in name),
        ]
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            cold = min(run(ours, folder, empty) for empty in [cache, *[None] * (repeats - 1)])
            pairs = [(run(ours, folder, cache), run(script, folder)) for _ in range(repeats)]
        warm, theirs = map(min, zip(*pairs, strict=True))
        ratios = [f"{theirs.seconds / each.seconds:.2f}" for each in (cold, warm)]
        times = [f"{each.seconds:.2f}" for each in (cold, warm, theirs)]
        row(
            name,
            size,
            peer.split("_")[0],
            *times,
            *ratios,
            f"{warm.peak / 1e6:,.0f} / {theirs.peak / 1e6:,.0f}",
        )
        met &= warm.seconds <= theirs.seconds
        figures[size] = warm[:2]
    return grows_linearly(name, figures) and met


if __name__ == "__main__":
    with session(__doc__, CASES) as (given, inputs):
        row("Case", "Size", "Peer", "Cold s", "Warm", "Peer's", "Cold ratio", "Warm ratio", "MB / peer's")
        met = [compare(name, inputs, given.sizes, given.repeats) for name in given.cases]
    sys.exit(0 if all(met) else "A target was missed.")
