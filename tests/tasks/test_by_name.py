"""A model uses the names of columns, categories and classes that it knows."""

import numpy as np
import pandas as pd
import pytest
from tasks.made_up import table_rows, write_csv

import sprat
from sprat import data, nn
from sprat.sklearn import Classifier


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


FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(64, 3)), columns=["a", "A", "c"])
Y = (FRAME["a"] > 0).to_numpy(int)
TURNED = FRAME[["c", "a", "A"]]


def trained_on(given):
    sprat.Trainer(model := nn.MLP([3, 2]), sprat.Adam(0.1)).fit(given, 5, progress=False)
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: trained_on((FRAME, Y)),
        lambda: trained_on(data.TensorDataset(FRAME, Y).split()[0]),
        lambda: trained_on(data.DataLoader(data.TensorDataset(FRAME, Y), 8, transform=data.Jitter(0.01))),
        lambda: sprat.fit(data.TensorDataset(FRAME, Y), epochs=5).model,
        lambda: Classifier((), learning_rate_init=0.1, tol=1, n_iter_no_change=2).fit(FRAME, Y).model_,
    ],
)
def test_the_names_of_a_frame_hold_whatever_carries_it(make, cli):
    (model := make()).save("m.safetensors")
    wanted = model.predict(FRAME.to_numpy())
    dataset = data.TensorDataset(TURNED, wanted)
    TURNED.assign(id=range(64), label=wanted).to_csv("turned.csv", index=False)
    for each in TURNED, "turned.csv", FRAME.to_numpy(), FRAME.set_axis(["x", "y", "z"], axis=1):
        assert sprat.predict(model, each).tolist() == wanted.tolist()
    assert model.accuracy(dataset) == model.accuracy(data.DataLoader(dataset, 7)) == 1
    assert cli("eval", "m.safetensors", "turned.csv", "--all", "--json").json["accuracy"] == 1
    with pytest.raises(ValueError, match="columns 'c'"):
        sprat.predict(model, FRAME.rename(columns={"c": "d"}))


def test_more_training_goes_by_name_or_stops():
    same, turned = trained_on((FRAME, Y)), trained_on((FRAME, Y))
    for model, frame in (same, FRAME), (turned, TURNED):
        sprat.Trainer(model, sprat.Adam()).fit(data.TensorDataset(frame, Y), 1, progress=False)
    np.testing.assert_allclose(same.forward(FRAME), turned.forward(FRAME), atol=1e-6)
    with pytest.raises(ValueError, match="in that order"):
        sprat.Trainer(same, sprat.Adam()).fit(data.DataLoader(data.TensorDataset(TURNED, Y), 8), 1)


def test_a_transform_of_ones_own_may_change_the_columns():
    wide = data.TensorDataset(FRAME.assign(d=0.0), Y)
    assert "columns" not in trained_on(data.DataLoader(wide, 8, transform=lambda x: x[:, :3])).metadata


def test_an_array_gets_the_names_of_its_classes():
    model = sprat.fit((FRAME.to_numpy(), Y + 1), epochs=2).model
    assert (sprat.predict(model, FRAME.to_numpy()) == model.predict(FRAME.to_numpy()) + 1).all()


def test_what_is_no_data_is_named():
    with pytest.raises(TypeError, match=r"not the path log\.csv"):
        nn.MLP([3, 2]).predict("log.csv")
    with pytest.raises(TypeError, match="TensorDataset"):
        data.DataLoader(pd.DataFrame(np.eye(3)), 2)


def test_a_regression_on_a_data_set_of_a_frame_keeps_its_names():
    model = sprat.fit(data.TensorDataset(FRAME, FRAME["a"]), epochs=1).model
    np.testing.assert_allclose(model.predict(TURNED), model.predict(FRAME.to_numpy()), atol=1e-6)
    with pytest.raises(ValueError, match="in that order"):
        sprat.fit(data.TensorDataset(FRAME, Y), test=data.TensorDataset(TURNED, Y))


def test_a_subset_of_a_table_hands_on_its_names():
    frame = FRAME.set_axis(["a", "b", "c"], axis=1)
    model = trained_on(data.Subset(data.read_table(frame.assign(label=Y), "label"), range(50)))
    assert (
        sprat.predict(model, frame[["c", "a", "b"]]).astype(int).tolist()
        == model.predict(frame.values).tolist()
    )
    assert "2: c" in sprat.export_c(model, None, name="net").header
