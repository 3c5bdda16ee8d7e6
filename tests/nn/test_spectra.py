"""Spectra against float64 NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from stacks import force

from sprat import nn
from sprat.compiler.target import host_target


def power(x, frame, hop):
    """As `[sample, frame, bin, channel]`."""
    frames = sliding_window_view(x.astype(np.float64), frame, 1)[:, ::hop]
    return np.abs(np.fft.rfft(frames * np.hanning(frame + 1)[:-1])).swapaxes(2, 3) ** 2


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize(
    "frame",
    [2, 74, 400, 512]
    + [pytest.param(n, marks=pytest.mark.slow) for n in (3, 31, 125, 127, 256, 441, 1024, 1102, 16000)],
)
def test_a_spectrogram_of_any_length_is_numpys(frame):
    x = noise(3, frame + 40, 2)
    wanted = power(x, frame, 7)
    found = nn.Spectrogram(frame, 7).forward(x)
    np.testing.assert_allclose(found, wanted.reshape(3, 6, -1), rtol=0, atol=2e-6 * wanted.max())


def test_threads_share_the_frames_of_one_recording(monkeypatch):
    force(monkeypatch, host_target(), False, 1, 2)
    x = noise(1, 500, 1)
    np.testing.assert_allclose(nn.Spectrogram(8, 3).forward(x), power(x, 8, 3)[..., 0], rtol=0, atol=1e-5)


def test_a_tone_is_in_its_band_whatever_the_offset():
    tone = np.sin(2 * np.pi * 0.28 * np.arange(125))
    found = nn.BandPower(8).forward(np.stack([tone, 1000 + 10 * tone], -1)[None]).reshape(8, 2)
    assert found.argmax(0).tolist() == [4, 4]
    assert found[4, 1] - found[4, 0] == pytest.approx(np.log(100), abs=1e-4)


def test_silence_gives_the_floor():
    found = nn.LogMel(16000).forward(np.zeros((1, 16000)))
    assert found.shape == (1, 49, 40)
    np.testing.assert_allclose(found, np.log(1e-6), rtol=1e-6)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: nn.LogMel(0), "above 0"),
        (lambda: nn.LogMel(8000, high=5000), "4000 Hz"),
        (lambda: nn.MFCC(8000, 41), "at most 40"),
        (lambda: nn.Spectrogram(64, 0), "hop must be at least 1"),
        (lambda: nn.LogMel(16000).forward(np.zeros((1, 1, 16000))), "frames of 512"),
        (lambda: nn.BandPower().forward(np.zeros((1, 31, 3))), "at least 32 readings"),
    ],
)
def test_bad_settings_and_shapes_are_named(run, message):
    with pytest.raises(ValueError, match=message):
        run()
