import numpy as np
import pandas as pd
import pytest
from tasks.made_up import AXES, table_rows, write_csv, write_log

import sprat
from sprat.tasks.recipes import signals


@pytest.mark.slow
def test_raw_adc_counts_are_not_turned_about_zero(cli, monkeypatch):
    frame = pd.read_csv(write_log("log.csv", range(10)))
    frame[AXES] = (frame[AXES] * 100 + 32768).round()
    frame.to_csv("counts.csv", index=False)
    options = "--group", "subject", "--window", 16, "--json", "--epochs"
    facts = cli("train", "counts.csv", *options, 20).json
    assert facts["accuracy"] > 0.95
    assert facts["recipe"]["rotation"] == 0
    assert cli("train", "log.csv", *options, 1).json["recipe"]["rotation"] == 30
    monkeypatch.setattr(signals, "_MOST_OFFSET", np.inf)
    assert cli("train", "counts.csv", *options, 20).json["accuracy"] < 0.7


def test_copies_among_arrays_stay_on_one_side(cli):
    x = np.random.default_rng(0).normal(size=(50, 3))
    np.savez("a.npz", x=np.tile(x, (4, 1)), y=np.arange(200) % 2)
    facts = cli("inspect", "a.npz", "--json").json
    assert facts["split"] == "at random, stratified by class, with 150 copies kept beside their originals"
    assert facts["class_counts"]["test"] == [20, 20]


def test_a_given_test_part_that_was_trained_on_gets_a_note(cli):
    header = ["size", "colour", "class"]
    write_csv("a.csv", header, table_rows())
    write_csv("b.csv", header, table_rows(20))
    assert "20 of 20 test samples equal" in cli("inspect", "a.csv", "--test", "b.csv").out


def test_nan_in_an_array_is_named_by_its_place_in_the_file(cli):
    x = np.ones((50, 3))
    x[37, 2] = np.nan
    np.savez("a.npz", x=x, y=np.arange(50) % 2)
    assert "Sample 37 of a.npz has NaN or an infinite value at [2]" in cli("train", "a.npz", fails=True)


def test_notes_in_json_name_flags(cli):
    write_csv("a.csv", ["size", "colour", "kind"], table_rows())
    assert "--label" in cli("inspect", "a.csv", "--json").json["notes"][0]


def test_nothing_counts_as_held_out_after_more_training(cli):
    x = np.random.default_rng(0).normal(size=(2, 200, 3))
    for name, own in zip(("old.npz", "new.npz"), x, strict=True):
        np.savez(name, x=own, y=(own[:, 0] > 0).astype(int))
    model = sprat.fit("old.npz", epochs=1).model
    sprat.Trainer(model, sprat.Adam()).fit((x[0], x[0, :, 0] > 0), 1, progress=False)
    model.save("m")
    assert "would be too high" in cli("eval", "m", "old.npz", fails=True)
    assert "trained the model further" in cli("eval", "m", "new.npz").err


def test_more_training_at_another_rate_reaches_the_header(tmp_path):
    def log(rate):
        rows = np.column_stack([np.arange(400) / rate, np.random.default_rng(0).normal(size=400)])
        lines = [f"{time},{value},{'ab'[k // 200]}" for k, (time, value) in enumerate(rows)]
        (path := tmp_path / f"{rate}.csv").write_text("\n".join(["time (s),x,label", *lines]))
        return sprat.data.read_recordings(path, window=16)

    model = sprat.fit(log(50), epochs=1).model
    sprat.Trainer(model, sprat.Adam()).fit(log(100), 1, progress=False)
    header = sprat.export_c(model, None, name="net").header
    assert "NET_SAMPLE_RATE_HZ 100 " in header and "50 Hz" not in header
