"""Made-up sound files."""

import numpy as np
import soundfile

SWEEPS = {"up": (400, 1600), "down": (1600, 400), "flat": (900, 900)}
VOICES = {"anna": 1.0, "ben": 0.93, "cleo": 1.08, "dan": 0.97, "eva": 1.04}


def tone(seconds, rate, hertz=440, level=0.5):
    return level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def write(path, sound, rate=8000, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, subtype)
    return path


def word(name, rng, pitch=1.0, rate=8000):
    """A whistle of about 0.3 s."""
    hertz = pitch * np.linspace(*SWEEPS[name], round(rate * rng.uniform(0.24, 0.3)))
    whistle = np.sin(2 * np.pi * hertz.cumsum() / rate) * np.hanning(len(hertz))
    return rng.uniform(0.1, 0.6) * (whistle + 0.01 * rng.standard_normal(len(hertz)))


def words(folder, takes=4):
    """As WORD_SPEAKER_TAKE.wav."""
    rng = np.random.default_rng(0)
    for name in SWEEPS:
        for speaker, pitch in VOICES.items():
            for take in range(takes):
                write(folder / f"{name}_{speaker}_{take}.wav", word(name, rng, pitch))
    return folder
