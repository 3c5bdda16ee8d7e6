"""A model uses the names of columns, categories and classes that it knows."""

import numpy as np
import pandas as pd
import pytest
from tasks.made_up import table_rows, write_csv

import sprat
from sprat import data, nn


def test_frames_and_tables_in_another_order(cli):
    cli("train", write_csv("a.csv", ["size", "colour", "kind"], table_rows()), "--label", "kind")
    model = sprat.load("model.safetensors")
    trainer = sprat.Trainer(model, sprat.Adam())
    frame = pd.read_csv("a.csv").query("colour == 'red'")[["kind", "colour", "size"]]
    x = np.column_stack([frame["size"], np.zeros(len(frame)), np.ones(len(frame))])
    for each in frame, frame[["colour", "size"]]:
        assert model.predict(each).tolist() == (frame["kind"] == "low").tolist()
        np.testing.assert_allclose(model.predict_proba(each), model.predict_proba(x), atol=1e-6)
        np.testing.assert_allclose(model.forward(each), model.forward(x), atol=1e-6)
    table = data.read_table(frame, "kind")
    for each in frame, (frame, frame["kind"]), table, table.split()[1], data.DataLoader(table, 7):
        assert model.accuracy(each) == trainer.evaluate(each).accuracy == 1
    for each in frame[["colour", "kind"]], data.read_table(frame, "kind", columns=["colour"]):
        with pytest.raises(ValueError, match="size"):
            model.predict(each)


def test_codes_that_a_table_read_as_numbers():
    frame = pd.DataFrame({"code": np.arange(60) % 3 + 7, "size": np.random.default_rng(0).normal(size=60)})
    frame["kind"] = np.where(frame["size"] > 0, "big", "small")
    table, model = data.read_table(frame, "kind", categories=["code"]), nn.MLP([4, 2])
    sprat.Trainer(model, sprat.Adam()).fit(table, 1, progress=False)
    other = data.read_table(frame.rename(columns={"size": "SIZE"}), "kind", columns=["SIZE", "code"])
    np.testing.assert_allclose(model.predict_proba(other), model.predict_proba(table), atol=1e-6)


def test_training_on_a_frame_remembers_its_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(64, 3)), columns=["a", "b", "c"])
    model = nn.MLP([3, 2])
    sprat.Trainer(model, sprat.Adam()).fit((frame, frame["a"] > 0), 1, progress=False)
    assert (model.predict_proba(frame[["c", "a", "b"]]) == model.predict_proba(frame.to_numpy())).all()
    with pytest.raises(ValueError, match=r"columns \['c'\]"):
        model.predict(frame.rename(columns={"c": "d"}))


class Sum(nn.Layer):
    def forward(self, x, training=False):
        return x.sum(1, keepdims=True)


@pytest.mark.parametrize("last", [lambda: nn.Dense(2, 1), lambda: nn.Sequential(nn.Dense(2, 1)), Sum])
def test_one_output_without_a_trainer_is_a_value(last):
    model, x = nn.Sequential(nn.Dense(3, 2), last(), nn.Tanh()), np.float32([[1, 2, 3], [4, 0, -1]])
    np.testing.assert_allclose(model.predict(x), model.forward(x), atol=1e-6)
