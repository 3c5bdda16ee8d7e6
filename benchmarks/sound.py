"""Spectra and sound: python -m benchmarks.sound [host] [chip] [accuracy]

`accuracy` reads audio/fsdd.tar.xz and audio/esc10.tar from the folder that SPRAT_DATA names.
"""

import os
import timeit
from functools import partial

import numpy as np

import sprat
from benchmarks.boards import board
from benchmarks.folders import unpacked
from benchmarks.report import row, run_parts, table
from sprat import data, nn

RATE, BANDS = 16_000, 40
HOST_CASES = (1, 1, 512, 320), (1, 60, 512, 320), (256, 1, 512, 320), (256, 1, 400, 160), (32, 5, 1024, 512)
SETS = {
    "fsdd": ("FSDD, each speaker left out in turn", "audio/fsdd.tar.xz"),
    "esc10": ("ESC-10, over its five folds", "audio/esc10.tar"),
}


def peers(x, frame, hop):
    """Each library in its quickest forms, with the window and the filters made beforehand."""
    import librosa
    import torch

    mel = librosa.filters.mel(sr=RATE, n_fft=frame, n_mels=BANDS, fmin=20, htk=True, norm=None)
    signal, window, filters = torch.from_numpy(x), torch.hann_window(frame), torch.from_numpy(mel.T.copy())

    def with_librosa():
        bins = librosa.stft(x, n_fft=frame, hop_length=hop, window=window.numpy(), center=False).mT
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


def host(_):
    with table("spectra", "Clips", "Frame, hop", "Sprat", "librosa", "PyTorch", "Ratio"):
        for count, seconds, frame, hop in HOST_CASES:
            x = np.random.default_rng(0).uniform(-1, 1, (count, seconds * RATE)).astype(np.float32)
            layer, best = nn.LogMel(RATE, BANDS, frame, hop), {}
            own = milliseconds(partial(layer.forward, x))
            for name, run in peers(x, frame, hop):
                np.testing.assert_allclose(layer.forward(x), run(), atol=1e-3)
                best[name] = min(milliseconds(run), best.get(name, np.inf))
            times = [f"{each:.3g}" for each in (own, *best.values())]
            row(f"{count} of {seconds} s", f"{frame}, {hop}", *times, min(best.values()) / own)


def chip(folder):
    with table("spectra-chip", "Frame", "Instructions", "Flash", "Arena"):
        for frame in 256, 400, 512, 1024:
            model = nn.Sequential(nn.LogMel(RATE, BANDS, frame), input_shape=(frame, 1))
            model.task = "values"
            x = np.random.default_rng(0).uniform(-1, 1, (1, frame, 1)).astype(np.float32)
            export, firmware = sprat.export_c(model, folder, name="net"), board.Firmware(folder)
            run = firmware.run(x)
            np.testing.assert_allclose(run.outputs, model.predict(x)[0], atol=1e-5)
            row(frame, run.instructions, firmware.flash_bytes, export.arena_bytes)


def each_left_out(clips):
    """Percent in float and in int8. The groups that Sprat finds are FSDD's speakers and ESC-10's folds."""
    for group in np.unique(clips.groups):
        train, test = (data.Subset(clips, np.flatnonzero((clips.groups == group) == side)) for side in (0, 1))
        result = sprat.fit(train, test=test)
        export = sprat.export_c(result.model, None, name="net", int8=train)
        found = export.outputs(np.array([x for x, _ in test])).argmax(1)
        scores = 100 * result.evaluation.accuracy, 100 * np.mean(found == test.class_labels())
        print(f"Without {group}: {scores[0]:.1f}, and in {export.form} {scores[1]:.1f}", flush=True)
        yield scores


def accuracy(_):
    with table("sound", "Data", "Float, %", "Int8, %", "Lowest and highest in float"):
        for name, (title, archive) in SETS.items():
            plain, int8 = np.transpose(list(each_left_out(data.read_audio(unpacked(archive, name)))))
            row(title, f"{plain.mean():.1f}", f"{int8.mean():.1f}", f"{plain.min():.1f}, {plain.max():.1f}")


if __name__ == "__main__":
    run_parts(host, chip, accuracy)
