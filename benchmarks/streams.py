"""Streams, from files to the emulated Cortex-M4.

    python -m benchmarks.streams [wand] [hops] [words] [state] [host]

All but `hops` and `host` read the folder that SPRAT_DATA names. It fails if a target is missed.
"""

import copy
import re
import runpy
import shutil
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile

import sprat
from benchmarks.firmware import board, row
from benchmarks.inputs import Inputs, data_root
from sprat import nn

device = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/boards/stream.py"))
SEEDS = range(5)


def arrays(dataset):
    return np.stack([dataset[k][0] for k in range(len(dataset))]), dataset.class_labels()


def spliced(dataset, quiet, background, between, rate, track, seed=0):
    """Each clip of an event, after quiet clips of which the first is cut short. Writes their track."""
    (x, y), classes, random = arrays(dataset), dataset.classes, np.random.default_rng(seed)
    fillers, parts, lines = np.flatnonzero(y == classes.index(quiet)), [], []
    for k in random.permutation([k for k, label in enumerate(y) if classes[label] not in background])[:100]:
        parts.append(np.concatenate(x[random.choice(fillers, between)])[random.integers(x.shape[1] // 2) :])
        start = sum(map(len, parts))
        lines.append(f"{start / rate}\t{(start + x.shape[1]) / rate}\t{classes[y[k]]}\n")
        parts.append(x[k])
    track.write_text("".join(lines))
    return np.concatenate([*parts, x[fillers[0]]])


def on_m4(export, folder, readings):
    """The instructions of all pushes, once the chip is seen to give Python's events."""
    heard, classes = device.listen(folder, readings), export.stream().classes
    wanted = [event[:2] for event in export.stream().push(readings)]
    assert [(position, classes[label]) for position, label, _ in heard.events] == wanted
    return heard.instructions


def stream_bytes(export):
    return sum(
        int(n.replace(",", "")) for n in re.search(r"Stream: (\S+) .* and (\S+) ", str(export)).groups()
    )


def wand(folder):
    clips, met = Inputs(folder).unpacked("imu/magic-wand-edge-impulse.tar.xz", "magic-wand"), []
    row("Seed", "Hop", "Smoothing", "Threshold", "Minutes", "Gestures", "Found", "False", "In int8", "False")
    for seed in SEEDS:
        result = sprat.fit(clips, background=["_idle", "_unknown"], seed=seed)
        model, log, track = result.model, folder / "log.csv", folder / "log.txt"
        readings = spliced(result.parts.test, "_idle", ["_idle", "_unknown"], 3, 100, track, seed)
        np.savetxt(log, readings, "%.9g", ",", header=",".join(result.parts.schema["columns"]), comments="")
        plain, int8 = (sprat.score_events(model, log, int8=data) for data in (None, clips))
        settings = [plain["stream"][name] for name in ("hop", "smoothing", "threshold")]
        counts = [facts[name] for facts in (plain, int8) for name in ("n_found", "n_false")]
        row(seed, *settings, f"{plain['hours'] * 60:.1f}", plain["n_events"], *counts)
        met.append((plain["share_found"], plain["false_per_hour"] * 8 / 60))
    export = sprat.export_c(model, folder, name="net", int8=result.parts.train, target="cortex-m4")
    work = on_m4(export, folder, readings[:6000]) // 60
    flash, ram = device.flash_bytes(folder), stream_bytes(export) + export.stack_bytes
    print(f"M4: {work:,} instructions a second, {flash:,} bytes of flash, {ram:,} of RAM")
    found, false = np.mean(met, 0)
    print(f"Mean: {found:.1%} found, {false:.1f} false events in 8 minutes")
    return found >= 0.95 and false <= 2


def nets():
    def convolutions(padding, stride=2):
        widths = (6, 24, stride), (24, 32, stride), (32, 48, stride), (48, 48, 1)
        return [
            own for a, b, s in widths for own in (nn.Conv1D(a, b, 5, stride=s, padding=padding), nn.ReLU())
        ]

    blocks = [nn.Residual(nn.Conv1D(24, 24, 3, dilation=2**k, padding="causal"), nn.ReLU()) for k in range(5)]
    bodies = {
        "4 convolutions, unpadded": [*convolutions("valid"), nn.GlobalAvgPool()],
        "4 convolutions, padded": [*convolutions("same"), nn.GlobalAvgPool()],
        "`CNN1D`": copy.deepcopy(nn.CNN1D((128, 6), 6)[:-1]),
        "5 causal blocks, last step": [nn.Conv1D(6, 24, 1), *blocks, nn.Lambda(lambda x: x[:, -1])],
        "`GRU(6, 32)`": [nn.GRU(6, 32)],
    }
    for name, layers in bodies.items():
        model = nn.Sequential(*layers, input_shape=(128, 6))
        yield name, model.add(nn.Dense(model.output_shape((128, 6))[-1], 6))


def hops(folder):
    readings, met = np.random.default_rng(0).standard_normal((128 * 4, 6), np.float32), True
    row("Net", "Form", "A window", "A hop", "Share", "RAM of the stream")
    for name, model in nets():
        for int8 in None, readings.reshape(4, 128, 6):
            options = {"int8": int8, "max_drop": 1, "target": "cortex-m4", "stream": {"hop": 16}}
            export = sprat.export_c(model, folder, name="net", **options)
            whole = board.Firmware(folder).run(readings[None, :128]).instructions
            hop = on_m4(export, folder, readings) // (len(readings) // 16)
            row(name, export.form, whole, hop, f"{hop / whole:.0%}", stream_bytes(export))
            met &= 3 * hop <= whole or name.endswith(", padded")
    return met


def words(folder):
    """Spoken digits at 16 kHz, with a class of noise."""
    clips, random = (
        shutil.copytree(Inputs(folder).unpacked("audio/fsdd.tar.xz", "fsdd"), folder / "words"),
        np.random.default_rng(0),
    )
    for path in list(clips.rglob("0_*.wav")):
        noise = random.normal(0, 10 ** random.uniform(-4, -2), 8000)
        soundfile.write(path.with_name("noise" + path.name[1:]), noise, 8000)
    result = sprat.fit(clips, rate=16000, seconds=1, background="noise", pattern="{label}_{group}_{take}.wav")
    readings = spliced(result.parts.test, "noise", ["noise"], 2, 16000, folder / "talk.txt")
    soundfile.write(folder / "talk.wav", readings, 16000, "FLOAT")
    facts = sprat.score_events(result.model, folder / "talk.wav")
    print(
        f"Clips: {result.evaluation.accuracy:.1%}. Stream: {facts['share_found']:.0%} of the words found, "
        f"{facts['n_false']} false events in {facts['hours'] * 60:.1f} minutes, with {facts['stream']}"
    )
    row("Readings", "Instructions a second", "Flash", "RAM with the stack")
    met = True
    for counts in None, 1 / 32768:
        export = sprat.export_c(
            result.model, folder, name="net", int8=result.parts.train, target="cortex-m4", counts=counts
        )
        some = (
            readings[:192_000] if counts is None else np.rint(readings[:192_000] / counts).clip(-32768, 32767)
        )
        costs = (
            on_m4(export, folder, some) // 12,
            device.flash_bytes(folder),
            stream_bytes(export) + export.stack_bytes,
        )
        row("`int16_t`" if counts else "`float`", *costs)
        met &= all(np.less(costs, (5e6, 64_000, 24_000)))
    return met


def state(folder):
    """Test windows one after the other, each judged where it ends."""
    options = {"label": "activity", "window": 128}
    (x, y), (x_test, y_test) = (
        arrays(sprat.data.read_recordings(data_root() / f"imu/hapt_{part}.csv.xz", **options))
        for part in ("train", "test")
    )
    order = np.random.default_rng(0).permutation(len(x_test))
    row("Net", "On windows", "On a stream", "With one state for ever")
    for cell in nn.GRU, nn.LSTM:
        layers = nn.Standardize(x.mean((0, 1)), x.std((0, 1))), cell(6, 32), nn.Dense(32, 6)
        model = nn.Sequential(*layers)
        sprat.Trainer(model, sprat.Adam(sprat.Cosine(8e-3, 0.1)), clip_norm=1).fit(
            (x, y), 10, 32, progress=False
        )
        stream, answers = sprat.Stream(model, hop=16), []
        for k in order:  # the extra hop takes the states through all their ages
            stream.push(np.concatenate([x_test[k, :16], x_test[k]]))
            answers.append(stream.latest.argmax())
        steps = nn.Sequential(copy.deepcopy(layers[0]), cell(6, 32, sequence=True), nn.Dense(32, 6))
        steps.load_state_dict(model.state_dict())
        endless = steps.predict(x_test[order].reshape(1, -1, 6))[0, 127::128]
        shares = (
            np.mean(found == y_test[order]) for found in (model.predict(x_test[order]), answers, endless)
        )
        row(cell.__name__, *[f"{share:.1%}" for share in shares])
    return True


def host(folder):
    readings = np.random.default_rng(0).standard_normal((400_000, 6), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(readings, 128, 0)[::16].transpose(0, 2, 1)
    row("Net", "`Stream`, million readings a second", "`predict_proba` on the same windows")
    for name, model in nets():
        rates = []
        for run, data in (sprat.Stream(model, hop=16).push, readings), (model.predict_proba, windows):
            run(data)
            start = time.perf_counter()
            run(data)
            rates.append(f"{len(readings) / (time.perf_counter() - start) / 1e6:.1f}")
        row(name, *rates)
    return True


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (wand, hops, words, state, host)}
    missed = []
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            missed += [] if jobs[name](Path(scratch)) else [name]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
