"""Learning from normal data alone: the commands, and what strangers bring."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tasks.made_up import AXES, write_csv

import sprat
from sprat.tasks.anomalies.folds import folds_of

RATE, WINDOW = 100, 64
TIME = np.arange(WINDOW) / RATE


def rows(count, seed=0):
    """The second column follows the first."""
    x = np.random.default_rng(seed).normal(size=(count, 4))
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    return x


def changed(x, channel, by):
    x = x.copy()
    x[..., channel] += by
    return x


def hum(count, seed=0, hertz=10):
    random = np.random.default_rng(seed)
    waves = np.sin(2 * np.pi * hertz * TIME[:, None] + random.uniform(0, 7, (count, 1, 3)))
    return waves + random.normal((0, 0, 9.8), 0.2, (count, WINDOW, 3))


def whine(count, seed=1):
    return changed(hum(count, seed), 1, np.sin(2 * np.pi * 37 * TIME))


def write_log(path, windows):
    readings = windows.reshape(-1, 3).round(4)
    return write_csv(path, ["time (s)", *AXES], np.column_stack([np.arange(len(readings)) / RATE, readings]))


def detector(x, **options):
    return sprat.fit(x, task="anomaly", **options).model


def commonest(model, x):
    return Counter((found.channel, found.trait) for found in sprat.explain(model, x)).most_common(1)[0][0]


@pytest.fixture(scope="module")
def on_hum():
    return detector(hum(300), rate=RATE)


def test_from_logs_to_scores_findings_and_a_report(cli):
    write_log("logs/idle.csv", hum(100))
    write_log("logs/fast.csv", hum(100, 2, hertz=25))
    write_log("logs/&whine.csv", whine(20))
    options = "--task", "anomaly", "--normal", "idle,fast", "--window", WINDOW
    shown = cli("inspect", "logs", *options, "--json").json
    assert dict(zip(shown["classes"], shown["class_counts"]["train"], strict=True))["&whine"] == 0
    facts = cli("train", "logs", *options, "--out", "m", "--report", "m.html", "--json").json
    assert facts["auc"] == facts["detection_rate"] == 1 and facts["false_alarm_rate"] < 0.05
    assert facts["n_anomalies"] == 39 and facts["split_kind"] == "time"
    page = Path("m.html").read_text("utf-8")
    assert "&amp;whine" in page and "&whine" not in page and "acc_y, 3" in page
    again = cli("eval", "m", "logs", "--json").json
    assert all(again[name] == facts[name] for name in ("n_test", "auc", "false_alarm_rate"))
    found = cli("predict", "m", "logs/&whine.csv").rows
    assert {(row["prediction"], row["channel"]) for row in found} == {("1", "acc_y")}
    assert all(float(row["low_hz"]) - 2 < 37 < float(row["high_hz"]) + 2 for row in found)
    assert sprat.predict(sprat.load("m"), "logs/&whine.csv").tolist() == [1] * 39


def test_one_unlabelled_log_and_then_classes_that_are_new(cli):
    write_log("fan.csv", np.concatenate([hum(60), hum(60, 2, 25), hum(60, 3, 15), hum(60, 4)]))
    facts = cli("train", "fan.csv", "--task", "anomaly", "--window", WINDOW, "--out", "m", "--json").json
    assert facts["auc"] is None and facts["false_alarm_rate"] < 0.05
    write_log("later/fan.csv", hum(20, 5, 25))
    write_log("later/fan_loose.csv", whine(20))
    facts = cli("eval", "m", "later", "--json").json
    assert facts["normal"] == ["fan"] and facts["detection_rate"] == 1 and facts["false_alarm_rate"] < 0.1
    assert cli("eval", "m", "later/fan_loose.csv", "--json").json["detection_rate"] is None
    assert cli("eval", "m", "later", "--normal", "fan_loose", "--json").json["auc"] == 0


def test_a_table_names_the_column_and_a_new_category_is_unusual(cli):
    def table(path, x, kinds, labels=None):
        columns = [*x.T.round(3), np.resize(kinds, len(x)), *([] if labels is None else [labels])]
        write_csv(
            path, ["a", "b", "c", "=d", "kind", "is_anomaly"][: len(columns)], zip(*columns, strict=True)
        )

    table("train.csv", rows(400), ["old", "new", "old"])
    table("test.csv", np.vstack([rows(100, 1), changed(rows(20, 2), 3, 9)]), ["old"], [0] * 100 + [1] * 20)
    facts = cli("train", "train.csv", "--test", "test.csv", "--task", "anomaly", "--out", "m", "--json").json
    assert facts["detection_rate"] == 1 and facts["false_alarm_rate"] < 0.05
    assert {row["channel"] for row in cli("predict", "m", "test.csv").rows[100:]} == {"'=d"}
    table("odd.csv", rows(20, 3), ["other"])
    assert {(row["prediction"], row["channel"]) for row in cli("predict", "m", "odd.csv").rows} == {
        ("1", "kind")
    }


@pytest.mark.slow
def test_sound_whose_test_folder_alone_has_faults(cli):
    random, time = np.random.default_rng(0), np.arange(2000) / 8000
    for part, name, count in ("train", "normal", 40), ("test", "normal", 10), ("test", "anomaly", 10):
        Path("pump", part).mkdir(parents=True, exist_ok=True)
        for k in range(count):
            clip = random.normal(0, 0.05, 2000) + 0.1 * (name == "anomaly") * np.sin(2 * np.pi * 1500 * time)
            soundfile.write(f"pump/{part}/{name}_{k:04}.wav", clip, 8000)
    facts = cli("train", "pump", "--task", "anomaly", "--out", "m", "--report", "m.html", "--json").json
    assert facts["auc"] == facts["detection_rate"] == 1 and facts["n_anomalies"] == 10
    assert cli("eval", "m", "pump", "--json").json["auc"] == 1
    cli("train", "pump/train", "--task", "anomaly", "--out", "alone")
    assert cli("eval", "alone", "pump/train", "--json").json["n_test"] == 8
    (found,) = sprat.explain(sprat.load("m"), "pump/test/anomaly_0000.wav")
    assert found.low_hz < 1500 < found.high_hz


@pytest.mark.parametrize("aim", [0.01, 0.1])
def test_the_share_of_false_alarms_is_the_one_asked_for(aim):
    model, fresh = detector(rows(3000), false_alarms=aim), rows(10_000, 1)
    assert 0.6 * aim < model.predict(fresh).mean() < 1.5 * aim
    assert np.array_equal(model.predict(fresh), model.forward(fresh)[:, 0] > 1)


def test_few_samples_raise_few_false_alarms():
    models = [detector(rows(30, seed)) for seed in range(4)]
    assert np.mean([model.predict(rows(500, 9)) for model in models]) < 0.04
    assert np.mean([model.predict(changed(rows(500, 9), 2, 12)) for model in models]) > 0.9


def test_values_that_are_each_usual_but_not_together():
    model, x = detector(rows(1000)), rows(100, 1)
    x[:, 1] -= np.sign(x[:, 0])
    assert model.predict(x).all() and commonest(model, x)[1] == "relation"


def test_modes_far_apart_stay_sharp_and_the_gap_is_not_normal():
    def modes(count, seed):
        return rows(count, seed) + np.repeat([0, 1000, 300], count // 3)[:, None] * [0, 0, 1, 1]

    model = detector(modes(1500, 0))
    assert model.predict(modes(900, 1)).mean() < 0.03
    assert model.predict(changed(modes(90, 2), 2, 9)).all() and model.predict([[0, 0, 600, 600]]) == 1


def test_a_rare_class_that_is_named_is_normal():
    x, y = np.vstack([rows(2000), rows(30, 1) + 20]), ["busy"] * 2000 + ["idle"] * 30
    assert detector((x, y), normal=["busy", "idle"]).predict(rows(100, 2) + 20).mean() < 0.1
    assert detector((x, y)).predict(rows(100, 2) + 20).mean() < 0.1
    assert detector((x, [int(name == "idle") for name in y])).predict(rows(100, 2) + 20).all()


def hum_with_whines(tmp_path, whining):
    """The model of a log of 1,000 windows, of which these whine, and its notes."""
    x = hum(1000)
    x[whining] = whine(len(whining))
    result = sprat.fit(write_log(tmp_path / "log.csv", x), task="anomaly", window=WINDOW, step=WINDOW)
    assert result.model.predict(hum(300, 5)).mean() < 0.04
    return result.model.predict(whine(100, 6)).mean(), " ".join(result.facts()["notes"])


def test_a_rare_mode_that_lasts_and_comes_back_is_normal(tmp_path):
    alarms, notes = hum_with_whines(tmp_path, np.add.outer([90, 250, 530, 700], range(5)).ravel())
    assert alarms < 0.15 and "20 of 799 training samples are unlike the others, but last" in notes
    assert f"log.csv line {90 * WINDOW + 2} to line {94 * WINDOW + 2};" in notes


def test_brief_events_at_odd_times_are_anomalies_however_alike(tmp_path):
    alarms, notes = hum_with_whines(tmp_path, np.random.default_rng(0).choice(780, 80, replace=False))
    assert alarms == 1 and "80 of 799 training samples are brief events" in notes


@pytest.mark.parametrize(
    ("whining", "told"),
    [
        (
            range(300, 316),
            f"as anomalies: [^ ]*log.csv line {300 * WINDOW + 2} to line {315 * WINDOW + 2}. If",
        ),
        (range(300, 400), f"as normal: [^ ]*log.csv line {300 * WINDOW + 2} to line {399 * WINDOW + 2}. If"),
        (range(5, 780, 10), "as normal: .* and 73 more"),  # as the strokes of a press
    ],
)
def test_where_time_cannot_tell_the_share_decides_and_the_stretches_are_named(tmp_path, whining, told):
    alarms, notes = hum_with_whines(tmp_path, np.array(whining))
    assert re.search(told, notes) and (alarms == 1 if "anomalies" in told else alarms < 0.15)


@pytest.mark.slow
def test_the_changes_between_two_ways_of_running_stay_normal(tmp_path):
    def switching(count, seed):
        is_on = np.arange(count).repeat(np.random.default_rng(seed).integers(4, 14, count))[:count] % 2
        return hum(count, seed) + 20 * is_on[:, None, None]

    model = detector(write_log(tmp_path / "log.csv", switching(800, 0)), window=WINDOW)
    assert sprat.predict(model, write_log(tmp_path / "new.csv", switching(300, 1))).mean() < 0.03


@pytest.mark.slow
def test_a_machine_that_keeps_changing_has_no_brief_events(tmp_path):
    def hopping(count, seed):
        return hum(count, seed) + 20 * np.random.default_rng(seed).choice(
            4, (count, 1, 1), p=[0.7, 0.1, 0.1, 0.1]
        )

    model = detector(write_log(tmp_path / "log.csv", hopping(600, 0)), window=WINDOW, step=WINDOW)
    assert model.predict(hopping(300, 1)).mean() < 0.04


def test_rows_have_no_times_and_a_plain_cloud_gets_no_note():
    x = rows(2000)
    assert not sprat.fit(x, task="anomaly").facts()["notes"]
    x[np.random.default_rng(0).choice(2000, 200, replace=False), 2] += 30
    result = sprat.fit(x, task="anomaly")
    assert result.model.predict(changed(rows(100, 1), 2, 30)).mean() < 0.15
    assert "but not rare" in str(result.facts()["notes"])


@pytest.mark.parametrize("size", [12, 1e30])
def test_anomalies_that_slipped_into_the_normal_data(size):
    x = rows(2000)
    x[::50, 2] += size
    result = sprat.fit(x, task="anomaly")
    assert "lie far from all others" in str(result.facts()["notes"])
    assert result.model.predict(changed(rows(100, 1), 2, 12)).all()
    assert result.model.predict(rows(2000, 2)).mean() < 0.03


def test_a_constant_column_that_changes():
    def steady(count, seed):
        return rows(count, seed) * [1, 1, 0, 0] + [0, 0, 101325, 0]

    model = detector(steady(500, 0))
    assert model.predict(steady(1000, 1)).mean() < 0.03
    for column, step in (2, 200), (3, 1):
        x = changed(steady(20, 2), column, step)
        assert model.predict(x).all() and commonest(model, x) == (str(column), "level")


@pytest.mark.parametrize(
    ("x", "finding"),
    [
        (whine(20), ("1", "band")),
        (changed(hum(20, 1), 2, 1), ("2", "level")),
        (hum(20, 1) * [0, 1, 1], ("0", "swing")),
        (changed(hum(20, 1), 2, 6.0 * (TIME == 0)), ("2", "peak")),
    ],
    ids=["tone", "shift", "stuck", "knock"],
)
def test_faults_of_a_signal(on_hum, x, finding):
    assert on_hum.predict(x).all() and commonest(on_hum, x) == finding


def test_the_score_is_the_documented_formula(on_hum):
    (scaling, traits, relations, modes), samples = on_hum, np.vstack([hum(3, 7), whine(3)])
    x = (samples - scaling.mean) / scaling.std
    centred = x - (level := x.mean(1))[:, None]
    frames = np.stack([centred[:, start : start + 32] for start in (0, 16, 32)])
    power = abs(np.fft.rfft(frames * np.hanning(33)[:-1, None], axis=2)[:, :, 1:]) ** 2
    bands = np.log(power.mean(0).reshape(6, 8, 2, 3).mean(2) + 12 * traits.noise).reshape(6, -1)
    swing, peak = (np.log(f(centred**2, 1) + traits.noise) for f in (np.mean, np.max))
    all_traits = np.hstack([level, swing, peak, bands, level @ relations.weight])
    squared = (((all_traits[:, None] - modes.mean) * modes.scale) ** 2).mean(2)[:, modes.absent == 0]
    np.testing.assert_allclose(on_hum.forward(samples)[:, 0], squared.min(1) ** 0.5 / modes.threshold, 1e-3)


def test_no_fold_learns_from_a_window_that_overlaps_a_held_one(tmp_path):
    parts = sprat.fit(write_log(tmp_path / "log.csv", hum(60)), task="anomaly", window=WINDOW, step=8).parts
    everyone = np.arange(len(parts.train))
    folds = folds_of(parts.train, parts.schema, everyone, everyone * 0, 0)
    lines = np.array(parts.train.locate(everyone)[1])
    for is_held in [folds.is_late, *(folds.numbers == k for k in range(5))]:
        assert abs(lines[is_held][:, None] - lines[folds.clear_of(is_held)]).min() == WINDOW


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (rows(5), {}, "at least 12"),
        (rows(50), {"normal": "ok"}, "the classes are 'normal'"),
        (rows(50), {"false_alarms": 5}, "such as 0.01 for 1%"),
        (rows(50), {"model": "mlp"}, "model= does not apply"),
        (np.zeros((50, 8, 8, 3)), {}, "read as images"),
        ((rows(50), [0, 1] * 25), {"task": None, "normal": 0}, "Add task='anomaly'"),
        ((rows(50), [0, 1] * 25), {"task": None, "false_alarms": 0.1}, "Add task='anomaly'"),
    ],
)
def test_errors(data, options, message):
    with pytest.raises(ValueError, match=message):
        sprat.fit(data, **{"task": "anomaly"} | options)


@pytest.mark.parametrize("name", ["{k:04}", "take_{word}"])
def test_a_folder_of_captures_without_labels(cli, name):
    for k, window in enumerate(hum(40)):
        write_log(f"healthy/{name.format(k=k, word=chr(97 + k % 26) * (2 + k // 26))}.csv", window)
    facts = cli("train", "healthy", "--task", "anomaly", "--out", "m", "--json").json
    assert facts["normal"] == ["healthy"] and facts["n_anomalies"] == 0
    assert cli("eval", "m", "healthy", "--json").json["n_test"] == facts["n_test"]


def test_folders_for_training_and_testing(cli):
    for name, windows in ("train/idle", hum(60)), ("test/idle", hum(10, 2)), ("test/loose", whine(10)):
        write_log(f"logs/{name}.csv", windows)
    options = "logs", "--task", "anomaly", "--window", WINDOW, "--out", "m", "--json"
    facts = cli("train", *options).json
    assert (facts["n_train"], facts["n_test"], facts["n_anomalies"], facts["auc"]) == (119, 38, 19, 1)
    assert cli("eval", "m", "logs", "--json").json["auc"] == 1
    assert "names 'idel'" in cli("train", *options, "--normal", "idel", fails=True)


def test_the_names_of_plain_tables_are_their_classes(cli):
    write_csv("pump/normal.csv", list("abcd"), rows(300).round(3))
    write_csv("pump/faulty.csv", list("abcd"), changed(rows(40, 1), 3, 12).round(3))
    for data in ["pump", "--normal", "normal"], ["pump/normal.csv", "--test", "pump/faulty.csv"]:
        facts = cli("train", *data, "--task", "anomaly", "--out", "m", "--json").json
        assert (facts["n_anomalies"], facts["detection_rate"]) == (40, 1)
    assert cli("eval", "m", "pump/faulty.csv", "--json").json["detection_rate"] == 1
    assert sprat.load("m").input_shape == (4,)


def test_a_few_numbered_captures_take_the_name_of_a_folder_of_faults(cli):
    for k, window in enumerate(hum(24)):
        write_log(f"healthy/run {k}.csv", window)
    for k, window in enumerate(whine(3)):
        write_log(f"broken/run {k}.csv", window)
    cli("train", "healthy", "--task", "anomaly", "--out", "m")
    facts = cli("eval", "m", "broken", "--json").json
    assert (facts["n_anomalies"], facts["detection_rate"]) == (3, 1)
    for k, window in enumerate(hum(3, 5)):
        write_log(f"later/healthy/run {k}.csv", window)
    assert list(cli("eval", "m", "later/healthy", "--json").json["per_class"]) == ["healthy"]
