"""`sprat.fit` is the command, from Python."""

import numpy as np
import pytest

import sprat
from sprat import data

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).round(3)
Y = np.where(X[:, 0] + X[:, 1] > 0, "up", "down")
COLUMNS = {**{name: X[:, k] for k, name in enumerate("abcd")}, "subject": RNG.choice(list("pqrstuvw"), 300)}


@pytest.fixture
def table(tmp_path):
    rows = zip(*COLUMNS.values(), Y, strict=True)
    (tmp_path / "t.csv").write_text("a,b,c,d,subject,way\n" + "\n".join(",".join(map(str, r)) for r in rows))
    return tmp_path / "t.csv"


def assert_same(model, other):
    np.testing.assert_equal(model.state_dict(), other.state_dict())
    assert model.metadata["seen"] == other.metadata["seen"]


def test_a_path_gives_the_model_and_the_scores_of_the_command(cli, table, tmp_path):
    printed = cli("train", table, "--label", "way", "--group", "subject", "--epochs", 2, "--json").json
    result = sprat.fit(str(table), label="way", group="subject", epochs=2, out="own.safetensors")
    assert_same(sprat.load("own.safetensors"), sprat.load(printed["model"]))
    assert result.evaluation.accuracy == printed["accuracy"] and "by group (subject)" in repr(result)
    result.report("page.html")
    assert "<h1>t.csv</h1>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_is_read_as_its_file(table, library):
    make, options = pytest.importorskip(library).DataFrame, {"group": "subject", "epochs": 2}
    frame = make(COLUMNS | {"way": Y})
    wanted = sprat.fit(table, label="way", **options).model
    assert_same(sprat.fit(frame, label="way", **options).model, wanted)
    assert_same(sprat.fit((make(COLUMNS), frame["way"]), **options).model, wanted)
    assert len(sprat.fit(frame[:250], test=frame[250:], label="way", **options).evaluation.targets) == 50


def test_arrays_are_read_as_their_file(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    assert_same(sprat.fit((X, Y), epochs=2).model, sprat.fit(tmp_path / "a.npz", epochs=2).model)
    result = sprat.fit((X[:250], X[:250, 0] > 0), test=(X[250:], X[250:, 0] > 0), task="values", epochs=2)
    assert result.model.task == "values" and len(result.evaluation.targets) == 50


def test_the_sides_of_a_split_keep_their_rule(table):
    train, test = data.read_table(table, "way", group="subject").split()
    assert sprat.fit(train, test=test, epochs=1).parts.test is test
    parts = sprat.fit(train, epochs=1).parts
    assert parts.split.kind == "group" and not set(parts.train.groups) & set(parts.test.groups)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (X, {}, "a path, a frame"),
        ((X, Y[:5]), {}, "300 samples"),
        ((X, Y), {"label": "a"}, "label= does not apply"),
        ((X, Y), {"lable": "a"}, "lable"),
        ((X[:, 0], Y), {}, "samples that are arrays"),
    ],
)
def test_bad_input_is_named(given, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sprat.fit(given, **options)


def test_a_tilde_is_the_home_folder_for_reading_and_writing(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(home))
    x = np.random.default_rng(0).normal(size=(40, 2))
    np.savez(home / "d.npz", x=x, y=x[:, 0] > 0)
    sprat.fit("~/d.npz", epochs=1, out="~/m.safetensors")
    sprat.export_c(sprat.load("~/m.safetensors"), "~/firmware", name="m")
    assert (home / "firmware" / "m.c").exists() and not (tmp_path / "~").exists()
    with pytest.raises(FileNotFoundError):
        sprat.fit("~nobody-has-this-name.csv")
