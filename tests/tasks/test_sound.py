import base64
import io
import re

import numpy as np
import pytest
import soundfile
from export.tools import firmware
from sounds import SWEEPS, tone, word, words, write

import sprat
from sprat import nn
from sprat.data import DataLoader, TensorDataset, read_audio
from sprat.data.transforms.spectra import Rerecorded
from sprat.tasks.recipes.vibration import may_suit


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = words(tmp_path_factory.mktemp("words"), takes=8)
    return folder, sprat.fit(folder, epochs=60)


def clips(count=30):
    """Of a new speaker."""
    rng, names = np.random.default_rng(1), sorted(SWEEPS)
    x = np.zeros((count, 2400, 1), np.float32)
    for k in range(count):
        sound = word(names[k % 3], rng, 1.02)
        x[k, : len(sound), 0] = sound
    return x, np.arange(count) % 3


def test_words_of_new_speakers_are_told_at_any_loudness(trained):
    (x, y), result = clips(), trained[1]
    assert result.parts.split.kind == "group" and result.evaluation.accuracy == 1
    assert result.model.predict(x).tolist() == result.model.predict(x / 100).tolist() == y.tolist()
    np.testing.assert_allclose(result.model.forward(x / 10), result.model.forward(x), atol=0.02)


def test_a_microphones_offset_changes_nothing(trained, tmp_path):
    model, sound = trained[1].model, word("up", np.random.default_rng(3))[:1900]
    plain, raised = (
        model.forward(read_audio(write(tmp_path / "a.wav", sound + offset), seconds=0.3)[0][0][None])
        for offset in (0, 0.3)
    )
    np.testing.assert_allclose(raised, plain, atol=0.02)


def test_silence_and_steady_noise_are_no_word(trained):
    sizes = np.array([0, 1e-5, 1e-4, 3e-4, 1e-3, 1e-2, 0.2])
    noise = np.random.default_rng(0).standard_normal((len(sizes), 2400, 1)) * sizes[:, None, None]
    assert trained[1].model.predict_proba(noise).max() < 0.7


def test_the_report_draws_and_plays_the_clips(trained, tmp_path):
    trained[1].report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    played, rate = soundfile.read(
        io.BytesIO(base64.b64decode(re.search(r"audio/wav;base64,([^\"]+)", page)[1]))
    )
    test = trained[1].parts.test
    wanted = next(x for x, label in test if label == 0)[:, 0]
    assert rate == 8000 and np.corrcoef(played, wanted)[0, 1] > 0.9999
    assert page.count('class="spectrogram"') == 3 and "media-src data:" in page


def test_commands_read_other_formats_as_the_model_needs_them(trained, cli, tmp_path):
    folder, result = trained
    result.model.save("words.safetensors")
    assert cli("eval", "words.safetensors", folder, "--json").json["n_test"] == 24
    rng = np.random.default_rng(2)
    for name, ending in zip(SWEEPS, ("flac", "ogg", "mp3"), strict=True):
        sound = np.pad(word(name, rng, rate=44100), (20000, 5000))
        write(tmp_path / f"new/{name}.{ending}", np.column_stack([sound, sound / 2]), 44100)
    assert [row["prediction"] for row in cli("predict", "words.safetensors", "new").rows] == sorted(SWEEPS)
    assert cli("eval", "words.safetensors", "new", "--json").json["accuracy"] == 1
    write(tmp_path / "long.wav", tone(12, 16000, 900), 16000)
    rows = cli("predict", "words.safetensors", "long.wav").rows
    assert len(rows) == 40 and (rows[3]["second"], rows[3]["prediction"]) == ("0.9", "flat")
    facts = cli("inspect", folder, "--seconds", 0.5, "--rate", 4000, "--json").json
    assert (facts["sample_shape"], facts["sample_rate"]) == ([2000, 1], 4000)
    assert "seconds 0.032 or more" in cli("train", folder, "--seconds", 0.01, fails=True)


@pytest.mark.slow
def test_clips_that_have_been_read_get_the_same_model(trained):
    again = sprat.fit(read_audio(trained[0]), epochs=60).model
    assert np.array_equal(again.forward(clips()[0]), trained[1].model.forward(clips()[0]))


@pytest.mark.slow
def test_classes_that_differ_in_loudness_alone(trained, tmp_path):
    def take(name, rng):
        sound = word("up" if name == "up" else "flat", rng)[:1900]
        level = {"soft": 0.1, "loud": 0.4, "up": rng.uniform(0.1, 0.4)}[name] * rng.uniform(0.8, 1.2)
        return sound * level / abs(sound).max()

    rng, names = np.random.default_rng(0), ["loud", "soft", "up"]
    for k in range(90):
        write(tmp_path / names[k % 3] / f"{k}.wav", take(names[k % 3], rng))
    result = sprat.fit(tmp_path, epochs=120)
    x = np.zeros((60, 2400, 1), np.float32)
    x[:, 250:2150, 0] = [take(name, rng) for name in names * 20]
    assert result.model.predict(x).tolist() == [0, 1, 2] * 20 and "loudness" in str(result.recipe)
    assert not trained[1].recipe.peaks


@pytest.mark.slow
def test_loudness_is_not_used_where_the_sounds_differ_too(tmp_path):
    rng = np.random.default_rng(0)
    for k in range(40):
        name, level = [("up", 0.5), ("flat", 0.02)][k % 2]
        write(tmp_path / name / f"{k}.wav", level * (sound := word(name, rng)) / abs(sound).max())
    assert not sprat.fit(tmp_path, epochs=120).recipe.peaks


def test_rerecording_adds_only_noise_where_nothing_else_is_asked():
    x = np.random.default_rng(0).uniform(-3, 0, (200, 20, 19)).astype(np.float32)

    def drawn(**wanted):
        nothing = {"pitch": 0, "gain": 0, "colour": 0, "mask": 0}
        loader = DataLoader(TensorDataset(x), 200, transform=Rerecorded(1e-6, **nothing | wanted))
        return next(iter(loader))[0]

    added = np.exp(drawn()) - np.exp(x)
    assert added.min() > -1e-6 and np.exp(-6) < added.max() < 2.01 * np.exp(-5)
    gains = drawn(gain=4) - drawn()
    assert np.ptp(gains, (1, 2)).max() < 0.01 and 3.8 < np.abs(gains).max() < 4.01
    assert 0.05 < np.mean(drawn(mask=0.1) < -4) < 0.15


def vibrations(hertz, count=150, length=256):
    """Faint tones of any phase in noise."""
    rng = np.random.default_rng(0)
    y = np.arange(count) % len(hertz)
    phases = 2 * np.pi * (np.array(hertz)[y, None] * np.arange(length) + rng.random((count, 1)))
    return (np.sin(phases) + rng.normal(0, 1.5, phases.shape))[..., None].astype(np.float32), y


@pytest.mark.slow
def test_validation_picks_spectra_for_tones_and_the_raw_signal_for_shapes(tmp_path):
    result = sprat.fit(vibrations(np.linspace(0.1, 0.45, 24), 360), report=tmp_path / "report.html")
    assert isinstance(result.model[0], nn.BandPower) and result.evaluation.accuracy > 0.7
    x, y = vibrations([0.3, 0.3], 300)
    x[:, ::16, 0] += 8 * (2 * y[:, None] - 1)  # knocks in either direction have one spectrum
    result = sprat.fit((x, y), epochs=20)
    assert not result.recipe.spectra and result.evaluation.accuracy > 0.95


def test_slow_signals_get_no_trial_of_spectra():
    x = np.random.default_rng(0).standard_normal((40, 128, 3)).cumsum(1)
    assert not may_suit(TensorDataset(x), {"kind": "signals", "sample_shape": [128, 3]})
    assert may_suit(TensorDataset(*vibrations([0.2])), {"kind": "signals", "sample_shape": [256, 1]})


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--int8"]])
def test_the_emulated_chip_hears_what_python_does(flags, trained, cli, tmp_path):
    (folder, result), (x, y) = trained, clips(3)
    result.model.save("net.safetensors")
    report = cli("export", "net.safetensors", "--out", ".", *flags, *[folder] * len(flags))
    assert ("in int8" if flags else "in float") in report.out + report.err
    assert "#define NET_SAMPLE_RATE_HZ 8000" in (tmp_path / "net.h").read_text()
    x = np.concatenate([x, np.zeros_like(x[:1]), (20 * x[:1]).clip(-1, 1)])  # also silent, and clipped
    run = firmware(tmp_path, "cortex-m4").run(x)
    np.testing.assert_allclose(run.outputs, result.model.predict_proba(x), atol=0.1 if flags else 1e-4)
    assert run.labels[:3].tolist() == y.tolist()
