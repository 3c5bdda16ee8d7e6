"""Streams, from files to the emulated Cortex-M4.

    python -m benchmarks.streams [wand] [hops] [words] [state] [host]

All but `hops` and `host` read the folder that SPRAT_DATA names.
"""

import copy
import shutil
import timeit
from functools import partial

import numpy as np
import soundfile

import sprat
from benchmarks.boards import board, device, stream_bytes
from benchmarks.folders import hapt_files, unpacked
from benchmarks.report import at_least, at_most, row, run_parts, table
from sprat import nn

SEEDS = range(5)
COSTS = "Instructions a second", "Flash", "RAM, with arena and stack"
MOST_FOR_WORDS = 5_000_000, 64_000, 24_000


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


def costs(export, folder, readings, rate):
    """Instructions a second, flash, and RAM with the stack."""
    work = on_m4(export, folder, readings) * rate // len(readings)
    return work, device.flash_bytes(folder), stream_bytes(export) + export.stack_bytes


def wand(folder):
    clips, scores = unpacked("imu/magic-wand-edge-impulse.tar.xz", "magic-wand"), []
    for seed in SEEDS:
        result = sprat.fit(clips, background=["_idle", "_unknown"], seed=seed)
        model, log, track = result.model, folder / "log.csv", folder / "log.txt"
        readings = spliced(result.parts.test, "_idle", ["_idle", "_unknown"], 3, 100, track, seed)
        np.savetxt(log, readings, "%.9g", ",", header=",".join(result.parts.schema["columns"]), comments="")
        both = [sprat.score_events(model, log, int8=data) for data in (None, clips)]
        scores.append([(facts["share_found"], facts["false_per_hour"]) for facts in both])
        print(f"Seed {seed}, with {both[0]['stream']}: {scores[-1]}", flush=True)
    means = np.mean(scores, 0)
    with table("gestures", "Form", "Gestures found", "False events an hour"):
        for form, (found, false) in zip(("float", "int8"), means, strict=True):
            row(form, f"{found:.1%}", f"{false:.1f}")
    at_least(0.95, means[0, 0], "the share of gestures found")
    at_most(15, means[0, 1], "the number of false gestures an hour")
    export = sprat.export_c(model, folder, name="net", int8=result.parts.train, target="cortex-m4")
    with table("gestures-chip", *COSTS):
        row(*costs(export, folder, readings[:6000], 100))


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
    readings = np.random.default_rng(0).standard_normal((128 * 4, 6), np.float32)
    with table("hops", "Net", "A window, float", "A hop", "A window, int8", "A hop"):
        for name, model in nets():
            cells = []
            for int8 in None, readings.reshape(4, 128, 6):
                options = {"int8": int8, "max_drop": 1, "target": "cortex-m4", "stream": {"hop": 16}}
                export = sprat.export_c(model, folder, name="net", **options)
                whole = board.Firmware(folder).run(readings[None, :128]).instructions
                hop = on_m4(export, folder, readings) // (len(readings) // 16)
                cells += [whole, f"{hop / whole:.0%}"]
                if not name.endswith(", padded"):
                    at_most(whole // 3, hop, f"a hop of {name} in {export.form}")
            row(name, *cells)


def words(folder):
    """Spoken digits at 16 kHz, with a class of noise."""
    clips = shutil.copytree(unpacked("audio/fsdd.tar.xz", "fsdd"), folder / "words")
    random = np.random.default_rng(0)
    for path in sorted(clips.rglob("0_*.wav")):
        noise = random.normal(0, 10 ** random.uniform(-4, -2), 8000)
        soundfile.write(path.with_name("noise" + path.name[1:]), noise, 8000)
    result = sprat.fit(clips, rate=16000, seconds=1, background="noise", pattern="{label}_{group}_{take}.wav")
    readings = spliced(result.parts.test, "noise", ["noise"], 2, 16000, folder / "talk.txt")
    soundfile.write(folder / "talk.wav", readings, 16000, "FLOAT")
    facts = sprat.score_events(result.model, folder / "talk.wav")
    with table("words", "Clips known", "Words found in the stream", "False events", "Minutes"):
        shares = result.evaluation.accuracy, facts["share_found"]
        row(*(f"{share:.0%}" for share in shares), facts["n_false"], f"{facts['hours'] * 60:.1f}")
    some, train = readings[:192_000], result.parts.train
    forms = {
        "float": (some, {}),
        "int8": (some, {"int8": train}),
        "int8, from `int16_t`": (
            np.rint(some * 32768).clip(-32768, 32767),
            {"int8": train, "counts": 1 / 32768},
        ),
    }
    with table("words-chip", "Form", *COSTS):
        for form, (pushed, options) in forms.items():
            export = sprat.export_c(result.model, folder, name="net", target="cortex-m4", **options)
            found = costs(export, folder, pushed, 16000)
            row(form, *found)
            for title, cost, most in zip(COSTS, found, MOST_FOR_WORDS, strict=True) if options else ():
                at_most(most, cost, f"'{title}' of words in {form}")


def with_state(cell, train, x, y):
    """The accuracy on windows, on a stream of them, and with one state over them all."""
    scaling = nn.Standardize(train[0].mean((0, 1)), train[0].std((0, 1)))
    model = nn.Sequential(scaling, cell(6, 32), nn.Dense(32, 6))
    sprat.Trainer(model, sprat.Adam(sprat.Cosine(8e-3, 0.1)), clip_norm=1).fit(train, 10, 32, progress=False)
    stream, answers = sprat.Stream(model, hop=16), []
    for window in x:  # the extra hop takes the states through all their ages
        stream.push(np.concatenate([window[:16], window]))
        answers.append(stream.latest.argmax())
    steps = nn.Sequential(copy.deepcopy(scaling), cell(6, 32, sequence=True), nn.Dense(32, 6))
    steps.load_state_dict(model.state_dict())
    endless = steps.predict(x.reshape(1, -1, 6))[0, 127::128]
    return [np.mean(found == y) for found in (model.predict(x), answers, endless)]


def state(_):
    """Test windows one after the other, each judged where it ends."""
    train, (x, y) = (
        arrays(sprat.data.read_recordings(f, label="activity", window=128)) for f in hapt_files()
    )
    order = np.random.default_rng(0).permutation(len(x))
    with table("state", "Net", "On windows", "On a stream", "With one state for ever"):
        for cell in nn.GRU, nn.LSTM:
            row(cell.__name__, *(f"{share:.1%}" for share in with_state(cell, train, x[order], y[order])))


def host(_):
    readings = np.random.default_rng(0).standard_normal((400_000, 6), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(readings, 128, 0)[::16].transpose(0, 2, 1)
    with table("stream-host", "Net", "`Stream`", "`predict_proba` on the same windows"):
        for name, model in nets():
            calls = partial(sprat.Stream(model, hop=16).push, readings), partial(model.predict_proba, windows)
            seconds = (min(timeit.repeat(call, number=1, repeat=2)) for call in calls)
            row(name, *(f"{len(readings) / each / 1e6:.1f}" for each in seconds))


if __name__ == "__main__":
    run_parts(hops, host, wand, words, state)
