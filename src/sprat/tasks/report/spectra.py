"""Sound and vibration in a report: spectrograms, and clips to play."""

import base64
import io
import wave

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.tasks.report import drawing

_SPAN = 14.0  # 60 dB
_SHADES = np.array([(8, 8, 40), (90, 30, 120), (200, 60, 90), (250, 160, 50), (252, 250, 190)]) / 255
_MOST_SECONDS, _FAINTEST = 10, 1e-3


def of_sound(mel: nn.LogMel, clip: Array) -> str:
    return _drawn(mel.forward(clip[None])[0], nn.RelativeLevel().least_peak)


def of_vibration(window: Array) -> str:
    """Of all channels together, each with the same power."""
    window = window.reshape(len(window), -1).astype(np.float64)
    window = (window - window.mean(0)) / np.maximum(window.std(0), 1e-30)
    frame = min(len(window) // 4, 128)
    (power,) = nn.Spectrogram(frame, max(len(window) // 128, 1)).forward(window[None])
    return _drawn(np.log(power.reshape(len(power), -1, window.shape[1]).sum(2) + 1e-9), 0)


def _drawn(levels: Array, least_peak: float) -> str:
    """Time runs to the right, and frequency up."""
    levels = levels[:: len(levels) // 512 + 1].T[::-1] - max(levels.max(), least_peak)
    steps = np.linspace(-_SPAN, 0, len(_SHADES))
    pixels = np.stack([np.interp(levels, steps, shades) for shades in _SHADES.T], -1)
    return drawing.picture(pixels, "spectrogram")


def player(clip: Array, rate: float) -> str:
    """At full loudness, so that a faint clip is heard too."""
    clip, file = clip[: round(_MOST_SECONDS * rate)], io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, round(rate), len(clip), "NONE", ""))
        sound.writeframes(
            np.rint(clip * (30000 / max(np.abs(clip).max(), _FAINTEST))).astype(np.int16).tobytes()
        )
    return (
        f'<audio controls src="data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"></audio>'
    )
