"""Spectra and sound: python -m benchmarks.sound [host] [chip] [keywords] [command] [fsdd] [esc10]

All but `host` and `chip` read audio/fsdd.tar.xz and audio/esc10.tar from the folder that SPRAT_DATA names.
"""

import os
import re
import runpy
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import sprat
from benchmarks.firmware import board, row
from sprat import data, nn

stream = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples/boards/stream.py"))

RATE, BANDS = 16_000, 40
HOST_CASES = (1, 1, 512, 320), (1, 60, 512, 320), (256, 1, 512, 320), (256, 1, 400, 160), (32, 5, 1024, 512)
ARCHIVES = {"fsdd": "fsdd.tar.xz", "esc10": "esc10.tar"}


def peers(x, frame, hop):
    """Each library in its quickest forms, with the window and the filters made beforehand."""
    import librosa
    import torch

    mel = librosa.filters.mel(sr=RATE, n_fft=frame, n_mels=BANDS, fmin=20, htk=True, norm=None)
    signal, window, filters = torch.from_numpy(x), torch.hann_window(frame), torch.from_numpy(mel.T.copy())

    def with_librosa():
        bins = librosa.stft(x, n_fft=frame, hop_length=hop, window=window.numpy(), center=False).swapaxes(
            1, 2
        )
        return np.log((bins.real**2 + bins.imag**2) @ mel.T + 1e-6)

    def with_torch(threads, transform):
        def run():
            bins = transform()
            return torch.log((bins.real.square() + bins.imag.square()) @ filters + 1e-6).numpy()

        torch.set_num_threads(threads)
        return run

    yield "librosa", with_librosa
    for threads in 1, os.cpu_count():
        for transform in (
            lambda: torch.stft(signal, frame, hop, window=window, center=False, return_complex=True).mT,
            lambda: torch.fft.rfft(signal.unfold(1, frame, hop) * window),
        ):
            yield "PyTorch", with_torch(threads, transform)


def milliseconds(run):
    run()
    calls = max(int(0.02 / timeit.timeit(run, number=1)), 1)
    return 1000 * min(timeit.repeat(run, number=calls, repeat=7)) / calls


def host(folder):
    row("Clips", "Frame, hop", "Sprat, ms", "librosa", "PyTorch", "Times as fast")
    for count, seconds, frame, hop in HOST_CASES:
        x = np.random.default_rng(0).uniform(-1, 1, (count, seconds * RATE)).astype(np.float32)
        layer, best = nn.LogMel(RATE, BANDS, frame, hop), {}
        own = milliseconds(lambda: layer.forward(x))  # noqa: B023
        for name, run in peers(x, frame, hop):
            np.testing.assert_allclose(layer.forward(x), run(), atol=1e-3)
            best[name] = min(milliseconds(run), best.get(name, np.inf))
        times = [f"{each:.3g}" for each in (own, *best.values())]
        row(f"{count} of {seconds} s", f"{frame}, {hop}", *times, f"{min(best.values()) / own:.1f}")


def chip(folder):
    row("Frame", "Instructions", "Flash", "Arena")
    for frame in 256, 400, 512, 1024:
        model = nn.Sequential(nn.LogMel(RATE, BANDS, frame), input_shape=(frame, 1))
        model.task, x = "values", np.random.default_rng(0).uniform(-1, 1, (1, frame, 1)).astype(np.float32)
        export, firmware = sprat.export_c(model, folder, name="net"), board.Firmware(folder)
        run = firmware.run(x)
        np.testing.assert_allclose(run.outputs, model.predict(x)[0], atol=1e-5)
        row(frame, run.instructions, firmware.flash_bytes, export.arena_bytes)


def unpacked(name, folder):
    with tarfile.open(Path(os.environ["SPRAT_DATA"], "audio", ARCHIVES[name])) as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def keywords(folder):
    """Spoken digits as a model of 1 s at 16 kHz, on a stream of held-out ones with a second between them."""
    result = sprat.fit(unpacked("fsdd", folder), seconds=1, rate=RATE)
    spoken = [result.parts.test[k] for k in range(0, len(result.parts.test), 50)]
    readings = np.concatenate([np.pad(x, [(0, RATE), (0, 0)]) for x, _ in spoken])
    readings += np.random.default_rng(0).normal(0, 1e-4, readings.shape)
    print("Spoken:", *[label for _, label in spoken])
    row("Form", "Instructions a second", "Flash", "State and arena", "Events")
    for int8 in None, result.parts.train:
        export = sprat.export_c(result.model, folder, name="net", int8=int8, target="cortex-m4")
        heard = stream.listen(folder, readings)
        assert [event[0] for event in heard.events] == [e.position for e in export.stream().push(readings)]
        sizes = re.search(r"Stream: ([\d,]+) bytes of RAM and ([\d,]+)", str(export)).groups()
        ram = sum(int(size.replace(",", "")) for size in sizes)
        events = " ".join(str(label) for _, label, _ in heard.events)
        row(export.form, heard.instructions * RATE // len(readings), stream.flash_bytes(folder), ram, events)
    print(export)


def command(folder):
    words = [sys.executable, "-m", "sprat", "train", unpacked("fsdd", folder), "--out", folder / "model"]
    for cache in "empty", "filled":
        began = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True, env=os.environ | {"SPRAT_CACHE": str(folder)})
        print(f"sprat train on FSDD, with the cache {cache}: {time.perf_counter() - began:.1f} s")


def each_left_out(name, folder):
    """The groups that Sprat finds are FSDD's speakers and ESC-10's folds."""
    clips, scores = data.read_audio(unpacked(name, folder)), []
    row("Left out", "Float, %", "Int8, %")
    for group in np.unique(clips.groups):
        train, test = (data.Subset(clips, np.flatnonzero((clips.groups == group) == side)) for side in (0, 1))
        result = sprat.fit(train, test=test)
        export = sprat.export_c(result.model, None, name="net", int8=train)
        found = export.outputs(np.array([x for x, _ in test])).argmax(1)
        scores.append([100 * result.evaluation.accuracy, 100 * np.mean(found == test.class_labels())])
        row(group, *[f"{score:.1f}" for score in scores[-1]])
    row("Mean", *[f"{score:.1f}" for score in np.mean(scores, 0)])
    print(f"The export's form is {export.form}.")


def fsdd(folder):
    each_left_out("fsdd", folder)


def esc10(folder):
    each_left_out("esc10", folder)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (host, chip, keywords, command, fsdd, esc10)}
    for name in sys.argv[1:] or list(parts)[: None if "SPRAT_DATA" in os.environ else 2]:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
