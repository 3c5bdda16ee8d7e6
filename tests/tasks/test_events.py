"""From files to events, by the commands and from Python."""

import numpy as np
import pytest
import soundfile
from sounds import words, write
from tasks.made_up import write_csv

import sprat
from sprat import nn
from sprat.data import TensorDataset
from sprat.data.audio.files import blocks
from sprat.tasks.events.matching import Span, match
from sprat.tasks.events.tracks import read_track
from sprat.tasks.sources.echoes import peaks_in
from sprat.tasks.sources.heard import Listener, record_of_sound

AXES = ["ax", "ay", "az"]
ORDER = "idle idle wave idle idle knock idle idle knock idle idle idle wave idle".split()  # noqa: SIM905


def clip(random, name):
    bump = (
        np.hanning(40)[:, None] * np.sin(np.arange(40) * {"idle": 0, "wave": 0.4, "knock": 2}[name])[:, None]
    )
    return (bump * random.uniform(2, 3, 3) + random.normal(0, 0.2, (40, 3))).round(3)


def write_log(path, names, seed=1, label="label", spelling=str):
    random = np.random.default_rng(seed)
    readings, labels = np.concatenate([clip(random, name) for name in names]), np.repeat(names, 40)
    rows = [[k / 50, *row, *[spelling(labels[k])] * bool(label)] for k, row in enumerate(readings.tolist())]
    write_csv(path, ["time_s", *AXES, *[label] * bool(label)], rows)
    return readings


@pytest.fixture(scope="module")
def gestures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gestures")
    for k, name in enumerate(["idle", "wave", "knock"] * 40):
        (folder / "clips" / name).mkdir(parents=True, exist_ok=True)
        write_log(folder / "clips" / name / f"{k}.csv", [name], 100 + k, label=None)
    sprat.fit(folder / "clips", background="idle", epochs=25, out=folder / "model.safetensors")
    return folder / "model.safetensors"


def test_a_trained_model_finds_the_gestures_of_a_long_log(gestures, cli, tmp_path):
    readings, model = write_log(tmp_path / "log.csv", ORDER), sprat.load(gestures)
    assert model.metadata["stream"]["background"] == ["idle"] and model.metadata["stream"]["threshold"] > 0.5
    events = sprat.Stream(model).push(readings)
    assert [event.label for event in events] == ["wave", "knock", "knock", "wave"]
    assert [each[:3] for each in sprat.predict(model, tmp_path / "log.csv", events=True)] == events
    header, *rows = (
        line.split(",") for line in cli("predict", gestures, "log.csv", "--events").out.splitlines()
    )
    first = dict(zip(header, rows[0], strict=True))
    assert (len(rows), first["label"], int(first["line"])) == (4, "wave", events[0].position + 2)
    assert float(first["second"]) == pytest.approx((events[0].position + 1) / 50)


@pytest.mark.parametrize("filler", ["idle", "", "nothing"])
def test_eval_counts_what_is_found_and_what_is_false(gestures, cli, tmp_path, filler):
    write_log(
        tmp_path / "log.csv", ORDER, spelling=lambda name: {"idle": filler, "knock": "wave"}.get(name, name)
    )
    facts = cli("eval", gestures, "log.csv", "--events", "--json").json
    assert (facts["n_events"], facts["share_found"], facts["n_false"]) == (4, 0.5, 2)
    assert facts["false_per_hour"] == pytest.approx(2 * 3600 / (len(ORDER) * 0.8))
    assert "Found 0 of 4" in cli("eval", gestures, "log.csv", "--events", "--threshold", "1").out


def test_a_log_takes_a_label_track(gestures, cli, tmp_path):
    write_log(tmp_path / "log.csv", ORDER, label=None)
    assert "has no labels" in cli("eval", gestures, "log.csv", "--events", fails=True)
    (tmp_path / "marks.txt").write_text('1.6\t2.4\t"wave"\n4,0\t4,8\tknock\n\\\t10\t20\n')
    facts = sprat.score_events(sprat.load(gestures), tmp_path / "log.csv", labels=tmp_path / "marks.txt")
    assert (facts["n_events"], facts["n_found"], facts["n_false"]) == (2, 2, 2)


def test_each_file_is_a_stream_of_its_own(gestures, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in "ab":
        write_log(tmp_path / "logs" / f"{name}.csv", ORDER[:4])
    first, second = sprat.predict(sprat.load(gestures), tmp_path / "logs", events=True)
    assert first[:4] == second[:4] and (first.file[-5:], second.file[-5:]) == ("a.csv", "b.csv")


@pytest.mark.slow
def test_of_its_own_log_only_the_held_out_part_is_scored(cli, tmp_path):
    write_log(tmp_path / "log.csv", np.repeat(["idle", "wave", "knock"] * 10, 4))
    cli("train", "log.csv", "--window", "40", "--epochs", "30")
    held, whole = (
        cli("eval", "model.safetensors", "log.csv", "--events", "--json", *more).json
        for more in ([], ["--all"])
    )
    assert 0 < held["n_events"] < 7 < whole["n_events"] == 30
    assert whole["share_found"] > 0.9
    write_log(tmp_path / "part.csv", np.repeat(["idle", "wave", "knock"] * 5, 4))
    assert "too high" in cli("eval", "model.safetensors", "part.csv", "--events", fails=True)
    write_log(tmp_path / "bare.csv", np.repeat(["idle", "wave", "knock"] * 10, 4), label=None)
    (tmp_path / "marks.txt").write_text("3.2\t6.4\twave\n")
    assert "too high" in cli(
        "eval", "model.safetensors", "bare.csv", "--events", "--labels", "marks.txt", fails=True
    )


def test_a_recording_that_holds_training_clips_is_refused(tmp_path):
    result = sprat.fit(words(tmp_path / "words", takes=2), epochs=1, model="linear")

    def scored(part, **options):
        random = np.random.default_rng(0)  # no clip starts where a window does
        pieces = [[random.normal(0, 1e-3, random.integers(99, 999)), part[k][0][:, 0]] for k in range(3)]
        write(tmp_path / "day.wav", np.hstack(list(map(np.hstack, pieces))), subtype="FLOAT")
        (tmp_path / "day.txt").write_text("0.1\t0.4\tdown\n")
        return sprat.score_events(result.model, tmp_path / "day.wav", **options)["n_events"]

    assert scored(result.parts.test) == scored(result.parts.train, everything=True) == 1
    with pytest.raises(ValueError, match="trained on about 3 of the clips"):
        scored(result.parts.train)


def rustle(rng):
    """Half a second of noise below about 1 kHz, which fades."""
    noise = np.convolve(rng.normal(size=4007), np.hanning(8), "valid")
    return 0.1 * noise * np.exp(-np.arange(4000) / 1500)


def hum(rng):
    return 0.3 * np.sin(rng.uniform(0.1, 0.11) * np.arange(4000)) + rng.normal(0, 0.01, 4000)


@pytest.mark.parametrize("name", ["day.wav", "day.ogg"])
def test_training_clips_are_known_after_resampling_and_lossy_saving(tmp_path, name):
    rng = np.random.default_rng(0)
    clips = np.float32([make(rng) for make in (rustle, hum) for _ in range(10)])
    record = record_of_sound(TensorDataset(clips[..., None], np.repeat([0, 1], 10)))

    def heard(sounds):
        spectrum = np.fft.rfft(np.hstack([np.zeros(1001), *sounds, np.zeros(999)]))
        soundfile.write(tmp_path / name, np.fft.irfft(spectrum, 2 * (2 * len(spectrum) - 2)), 16000)
        listener = Listener(record)
        list(listener.passed(np.array_split(np.hstack(list(blocks(str(tmp_path / name), 8000))), 50)))
        return listener.clips

    assert heard(clips[:5]) == 10  # half of those that can be known, as an estimate for all 20
    assert heard([make(rng) for make in (rustle, hum) for _ in range(20)]) == 0


@pytest.mark.parametrize("count", [0, 31, 2048, 5000])
def test_peaks_are_those_that_a_plain_search_finds(count):
    readings = np.random.default_rng(0).integers(-9, 10, count).astype(np.float32) ** 3
    sizes = [0, *abs(readings)]
    expected = [
        at
        for at in range(count - 31)
        if sizes[at + 1] >= max(sizes[at], sizes[at + 2], 0.5 * max(sizes[at + 1 : at + 33]), 1)
    ]
    assert peaks_in(readings, 32, 0.5).tolist() == expected


def loudness(path):
    """A model of sound that was made by hand, and hears a tone."""
    model = nn.Sequential(
        nn.LogMel(8000, 4, 128, 80), nn.GlobalAvgPool(), nn.Dense(4, 2), input_shape=(2000, 1)
    )
    model[-1].weight[...], model[-1].bias[...] = [[0, 0], [0, 1], [0, 0], [0, 0]], [0, 6]
    model.classes = ["quiet", "tone"]
    model.save(path)


def test_a_recording_has_its_label_track_beside_it(cli, tmp_path):
    loudness(tmp_path / "ear.safetensors")
    time = np.arange(6 * 22050) / 22050
    soundfile.write(tmp_path / "day.flac", 0.5 * np.sin(6000 * time) * (time % 3 > 2), 22050)
    (tmp_path / "day.txt").write_text("2.000000\t3.000000\ttone\r\n4.000000\t4.000000\ttone\r\n")
    facts = cli("eval", "ear.safetensors", "day.flac", "--events", "--background", "quiet", "--json").json
    assert (facts["n_events"], facts["n_found"], facts["n_false"]) == (2, 1, 1)
    assert 0 < facts["median_delay"] < 0.3
    (tmp_path / "day.txt").write_text("2\t3\ttone\n44100\t66150\ttone\n")
    facts = cli("eval", "ear.safetensors", "day.flac", "--events", "--background", "quiet", "--json").json
    assert facts["n_events"] == 1 and "1 of 2 labels start after the end" in facts["notes"][0]


def test_a_model_that_was_trained_on_arrays_reads_a_log_or_an_array(tmp_path):
    model = nn.Sequential(nn.GlobalAvgPool(), input_shape=(10, 3))
    readings = write_log(tmp_path / "log.csv", ORDER)
    np.save(tmp_path / "log.npy", readings)
    wanted = sprat.Stream(model, threshold=0).push(readings)
    for source in tmp_path / "log.csv", tmp_path / "log.npy", readings:
        assert [each[:3] for each in sprat.predict(model, source, events=True, threshold=0)] == wanted != []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "log.csv", "--window", "40", "--background", "rest"], "--background names ['rest']"),
        (["train", "table.csv", "--hop", "4"], "--hop is for a model on signals"),
        (["predict", None, "log.csv", "--hop", "4"], "Add --events"),
        (["predict", None, "short.csv", "--events"], "needs 40 readings without a pause"),
    ],
)
def test_mistakes_are_named(gestures, cli, tmp_path, words, message):
    write_log(tmp_path / "log.csv", np.repeat(ORDER, 2))
    (tmp_path / "short.csv").write_text("ax,ay,az\n1,2,3\n2,3,4\n")
    (tmp_path / "table.csv").write_text("a,label\n" + "".join(f"{k * k % 17},{k % 2}\n" for k in range(40)))
    assert message in cli(*[word or gestures for word in words], fails=True)


@pytest.mark.parametrize("line", ["1\t2", "2\t1\tup", "nan\t3\tup", "one\ttwo\tup"])
def test_a_bad_line_of_a_track_is_named(line, tmp_path):
    (tmp_path / "track.txt").write_text(f"0\t1\tup\n{line}\n")
    with pytest.raises(ValueError, match="Line 2 of"):
        read_track(tmp_path / "track.txt", 100, 10)


def test_a_report_counts_once_and_only_while_its_window_overlaps():
    spans = [Span(10, 20, "a"), Span(40, 50, "a"), Span(70, 80, "b")]
    found, false = match([(9, "a"), (10, "a"), (15, "a"), (53, "a"), (75, "a"), (84, "b")], spans, 5)
    assert found == [(spans[0], 10), (spans[1], 53)]
    assert false == [(9, "a"), (15, "a"), (75, "a"), (84, "b")]
