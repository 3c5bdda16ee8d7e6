"""A sensor log is cut into windows without being asked, and a table that only resembles one is not."""

import numpy as np
import pandas as pd
import pytest

from sprat.data.tables import read_samples


def frame(kind, run=600, runs=8, columns="abc"):
    rng, rows = np.random.default_rng(0), np.arange(run * runs)
    classes = rows // run % 2
    x = rng.normal(size=(len(rows), len(columns)))
    if kind == "waves":
        x = np.sin(rows[:, None] * (0.3 + 0.2 * classes[:, None]) + np.arange(len(columns))) + 0.2 * x
    if kind == "drift":
        x = x.cumsum(0)
    return pd.DataFrame(x.round(3), columns=list(columns)).assign(label=np.array(["walk", "run"])[classes])


def clocked(data, step, name="time_ms"):
    return data.assign(**{name: step * np.arange(len(data))})


LOGS = {
    "waves without a clock": (frame("waves"), 128),
    "a fast clock": (clocked(frame("noise"), 20), 128),
    "10 Hz": (clocked(frame("drift"), 100), 32),
    "100 Hz": (clocked(frame("drift"), 10), 256),
    "short runs": (clocked(frame("noise", 100, 20), 20), 32),
    "axes, and a clock without a unit": (clocked(frame("drift", columns="xyz"), 10, "timestamp"), 128),
    "a mistyped label": (
        frame("waves").assign(label=lambda own: own.label.mask(own.index == 7, "wlak")),
        128,
    ),
    "text that lasts": (frame("waves").assign(device="left wrist"), 128),
}
TABLES = {
    "sorted by label": frame("noise", 2400, 2, "xyz"),
    "sorted by label and input": frame("noise").sort_values(["label", "a"]),
    "drift": frame("drift"),
    "dates": frame("waves").assign(date=pd.date_range("2001-01-01", periods=4800)),
    "a calendar": frame("waves").assign(hour=np.arange(4800) % 24),
    "a minute a row": clocked(frame("waves"), 60_000),
    "labels that flicker": clocked(frame("waves", 5, 900), 20),
    "events at odd times": frame("noise").assign(
        time_ms=np.random.default_rng(0).exponential(20, 4800).cumsum().round(2)
    ),
    "a category": frame("waves").assign(colour=np.random.default_rng(0).choice(["red", "blue"], 4800)),
    "many holes": frame("waves").assign(a=lambda own: own.a.where(own.index % 9 > 0)),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gets_a_window(name):
    data, window = LOGS[name]
    samples = read_samples(data)
    assert samples.schema["sample_shape"] == [window, 3]
    assert any(f"a window of {window} rows" in note for note in samples.notes)
    assert samples.schema == read_samples(data, window=window).schema


@pytest.mark.parametrize("name", TABLES)
def test_a_table_stays_a_table(name):
    samples = read_samples(TABLES[name])
    assert (samples.schema["kind"], len(samples)) == ("table", len(TABLES[name]))


def test_single_rows_can_be_asked_for():
    samples = read_samples(frame("waves"), window=1)
    assert (samples.schema["sample_shape"], len(samples)) == ([1, 3], 4800)
