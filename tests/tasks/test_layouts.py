"""Images, arrays and tables as people lay them out."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from tasks.made_up import table_rows, write_csv, write_images

import sprat
from sprat import data
from sprat.data.images import near_copies
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

QUICK = "--epochs", 30, "--json"
SIDES = ["bottom", "top"]


def write_halves(paths):
    """Bright at the bottom and at the top, in turn."""
    random = np.random.default_rng(0)
    for k, path in enumerate(map(Path, paths)):
        pixels = random.integers(0, 60, (8, 8, 3), np.uint8)
        pixels[slice(0, 4) if k % 2 else slice(4, 8)] += 190
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)


def variants(random, count):
    source = Image.fromarray(random.integers(0, 255, (7, 7, 3), np.uint8)).resize((64, 64))
    for k in range(count):
        left, top, right, bottom = random.integers(0, 6, 4).tolist()
        picture, file = source.crop((left, top, 64 - right, 64 - bottom)), io.BytesIO()
        (ImageOps.mirror(picture) if k % 2 else picture).save(file, "JPEG", quality=60)
        yield Image.open(file).resize((40, 40))


def test_the_variants_of_a_picture_stay_on_one_side(tmp_path):
    random, sources = np.random.default_rng(0), {}
    for source in range(30):
        for picture in variants(random, 2 + source % 3):
            path = tmp_path / "ab"[source % 2] / f"{random.integers(10**9)}.png"
            path.parent.mkdir(exist_ok=True)
            picture.save(path)
            sources[path.name] = source
    parts = read_and_split(tmp_path, DataOptions())
    train, test = (
        {sources[Path(part.dataset.paths[k]).name] for k in part.indices}
        for part in (parts.train, parts.test)
    )
    assert (parts.split.kind, train & test) == ("group", set())
    assert 4 <= len(test) <= 8
    assert read_and_split(tmp_path, DataOptions(split="random")).split.kind == "random"
    assert data.ImageFolder(tmp_path, 40).split()[1].indices.tolist() == parts.test.indices.tolist()


def test_only_variants_that_stand_apart_are_groups():
    random, y = np.random.default_rng(0), np.arange(200) // 100
    scene = random.normal(size=(16, 16))
    clips = (scene + random.normal(0, 0.3, (10, 16, 16))).repeat(20, 0) + random.normal(
        0, 0.02, (200, 16, 16)
    )
    assert (
        near_copies.sources_of(data.TensorDataset(clips, y)).tolist() == (np.arange(200) // 20 * 20).tolist()
    )
    assert near_copies.sources_of(data.TensorDataset(scene + random.normal(0, 0.1, (200, 16, 16)), y)) is None


def test_variants_are_found_in_a_class_that_is_cut_into_leaves(monkeypatch):
    monkeypatch.setattr(near_copies, "_LEAF", 80)
    x = np.random.default_rng(0).normal(size=(100, 12, 12)).repeat(3, 0)
    x[::3] = np.rot90(x[::3], axes=(1, 2))
    x += np.random.default_rng(1).normal(0, 0.1, x.shape)
    assert (near_copies.sources_of(data.TensorDataset(x)) == np.arange(300) // 3 * 3).mean() > 0.97


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("d/{side}/{k}.png", "random"),
        ("d/{side}.{k}.png", "random"),
        ("d/{part}_set/{side}/{k}.png", "given"),
        ("d/seg_{part}/seg_{part}/{side}/{k}.png", "given"),
        ("d/{part}ing/{side}_{k}.png", "given"),
        ("d/{side}/person{person}_{k}.png", "group"),
    ],
)
def test_images_are_labelled_by_their_paths(cli, form, kind):
    write_halves(
        form.format(side=SIDES[k % 2], k=k, part="train" if k < 32 else "test", person=k // 8)
        for k in range(40)
    )
    facts = cli("train", "d", *QUICK).json
    assert (facts["classes"], facts["n_test"], facts["split_kind"]) == (SIDES, 8, kind)
    again = cli("eval", "model.safetensors", "d", "--json").json
    assert (again["n_test"], again["loss"]) == (8, pytest.approx(facts["loss"], 1e-4))
    assert cli("predict", "model.safetensors", "d").rows[0]["file"].startswith("d")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["file", "side"], lambda k: [f"{k:03}.png", SIDES[k % 2]]),
        (None, lambda k: [f"train/{k:03}.png", SIDES[k % 2]]),
        (["", "id", "width", "class"], lambda k: [39 - k, f"{k:03}", k % 3, SIDES[k % 2]]),
        (["filename", " bottom", " top"], lambda k: [f"C:\\data\\{k:03}.png", 1 - k % 2, k % 2]),
    ],
)
def test_images_are_labelled_by_a_table(cli, header, row):
    write_halves([*(f"d/train/{k:03}.png" for k in range(40)), *(f"d/test/{k:03}.png" for k in range(4))])
    write_csv("d/train.csv", header, [row(k) for k in range(40)][::-1])
    write_csv("d/sample_submission.csv", ["file", "side"], [[f"{k:03}.png", "top"] for k in range(4)])
    facts = cli("train", "d", *QUICK).json
    assert (facts["classes"], facts["n_train"], facts["accuracy"]) == (SIDES, 32, 1)
    assert cli("eval", "model.safetensors", "d", "--json").json["n_test"] == 8
    assert [row["prediction"] for row in cli("predict", "model.safetensors", "d").rows] == SIDES * 2


@pytest.mark.parametrize("form", ["d/train/{side}.{k}.png", "d/train/{side}/{k}.png"])
def test_a_test_folder_without_labels_is_for_predicting(cli, form):
    write_halves(form.format(side=SIDES[k % 2], k=k) for k in range(40))
    write_halves(f"d/test1/{k}.png" for k in range(4))
    assert cli("train", "d", *QUICK).json["n_train"] == 32
    assert cli("eval", "model.safetensors", "d", "--json").json["n_test"] == 8
    assert sprat.predict(sprat.load("model.safetensors"), "d").tolist() == SIDES * 2


def test_a_table_of_images_with_people_and_values(cli):
    write_halves(f"d/images/{k}.png" for k in range(40))
    rows = [[f"{k}.png", f"x{k % 10}", k % 2 * 3 + k % 10 / 8, SIDES[k % 2]] for k in range(40)]
    write_csv("d/about.csv", ["file", "who", "height", "side"], rows)
    assert "--label" in cli("inspect", "d", fails=True)
    assert cli("inspect", "d", "--label", "side", "--json").json["split_kind"] == "group"
    facts = cli("train", "d", "--label", "height", "--group", "who", "--report", "r.html", *QUICK).json
    assert (facts["group"], facts["n_groups"], facts["classes"]) == ("who", 2, None)
    assert all(f"<th>{name}</th>" in Path("r.html").read_text() for name in facts["per_group"])
    assert cli("eval", "model.safetensors", "d", "--json").json["interval"] == pytest.approx(
        facts["interval"], 1e-3
    )


def test_a_list_of_credits_does_not_replace_class_folders(cli, tmp_path):
    write_images(tmp_path / "d", {"red": 0, "green": 1}, 5)
    write_csv(
        "d/credits.csv",
        ["file", "by"],
        [[f"{c}/{k}.png", "ab"[k % 2]] for c in ("red", "green") for k in range(5)],
    )
    assert cli("inspect", "d", "--json").json["classes"] == ["green", "red"]


@pytest.mark.parametrize("has_empty_label", [False, True])
def test_a_test_file_without_labels_is_for_predicting(cli, has_empty_label):
    write_csv("d/train.csv", ["size", "colour", "kind"], table_rows())
    width = 2 + has_empty_label
    write_csv(
        "d/test.csv", ["size", "colour", "kind"][:width], [[*row[:2], ""][:width] for row in table_rows(6, 1)]
    )
    write_csv("d/gender_submission.csv", ["id", "kind"], [[k, "low"] for k in range(6)])
    facts = cli("train", "d", *QUICK).json
    assert facts["n_train"] == 160
    assert any("sprat predict" in note for note in facts["notes"])
    assert cli("eval", "model.safetensors", "d", "--json").json["n_test"] == 40
    assert sprat.predict(sprat.load("model.safetensors"), "d").tolist() == ["low", "high"] * 3


@pytest.mark.parametrize("form", ["{part}/{role}_{part}.txt", "{part}_{role}.csv", "{role}_{part}.npy"])
def test_inputs_and_labels_in_files_of_their_own(cli, form):
    for part, count in ("train", 100), ("test", 30):
        y = np.arange(count) % 2 + 1
        x = np.random.default_rng(count).normal(0, 0.1, (count, 3)) + y[:, None]
        for role, array in ("X", x), ("y", y):
            path = Path("d", form.format(part=part, role=role))
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".csv":  # with ids, and the labels in another order
                rows = [[k, *np.atleast_1d(row)] for k, row in enumerate(array)]
                write_csv(path, *((["id", *"abc"], rows) if role == "X" else (["id", "kind"], rows[::-1])))
            else:
                (np.save if path.suffix == ".npy" else np.savetxt)(path, array)
    facts = cli("train", "d", *QUICK).json
    assert (facts["n_train"], facts["n_test"], facts["accuracy"], facts["classes"]) == (100, 30, 1, [1, 2])
    assert cli("eval", "model.safetensors", "d", "--json").json["n_test"] == 30
    for source in "d", "d/" + form.format(part="test", role="X"):
        assert sprat.predict(sprat.load("model.safetensors"), source).tolist() == [1, 2] * 15


def waves(count, length, seed=0):
    """(count, length, 3), slow and fast in turn."""
    random = np.random.default_rng(seed)
    phases = np.linspace(0, 4, length) * (1 + 2 * (np.arange(count) % 2))[:, None]
    return np.sin(phases[..., None] + random.uniform(0, 6, (count, 1, 3)))


def test_arrays_with_the_channels_first(cli):
    np.savez("a.npz", x=waves(40, 16).swapaxes(1, 2), y=np.arange(40) % 2)
    assert cli("train", "a.npz", "--json").json["accuracy"] > 0.8
    model = sprat.load("model.safetensors")
    assert model.input_shape == (16, 3)
    np.save("last.npy", waves(40, 16))
    assert sprat.predict(model, "a.npz").tolist() == sprat.predict(model, "last.npy").tolist()
    for shape, wanted in ((3, 9, 9), [9, 9, 3]), ((1, 20), [20, 1]), ((3, 64), [64, 3]), ((20, 12), [20, 12]):
        np.savez("b.npz", x=np.random.default_rng(0).random((20, *shape)), y=np.arange(20) % 2)
        assert cli("inspect", "b.npz", "--json").json["sample_shape"] == wanted
    np.savez("c.npz", x=np.random.default_rng(0).random((20, 12, 20)), y=np.arange(20) % 2)
    assert "--channels-last" in cli("inspect", "c.npz", fails=True)
    assert cli("inspect", "c.npz", "--channels-first", "--json").json["sample_shape"] == [20, 12]
    assert cli("inspect", "c.npz", "--channels-last", "--json").json["sample_shape"] == [12, 20]


def test_arrays_of_overlapping_windows_are_split_by_time(tmp_path):
    starts = np.arange(100) * 4
    np.savez(tmp_path / "a.npz", x=np.arange(500.0)[starts[:, None] + np.arange(16), None], y=starts >= 200)
    parts = read_and_split(tmp_path / "a.npz", DataOptions())
    train, test = ({value for x, _ in part for value in x.ravel()} for part in (parts.train, parts.test))
    assert (parts.split.kind, len(parts.test), train & test) == ("time", 20, set())


def test_ts_files_of_unequal_length(cli):
    Path("d").mkdir()
    for part, lengths in ("TRAIN", [12, 14, 16, 16] * 5), ("TEST", [9, 30]):
        lines = [
            "# A comment",
            "@problemName Waves",
            "@equalLength false",
            "@classLabel true slow fast",
            "@data",
        ]
        for seed, length in enumerate(lengths):
            for x, name in zip(waves(2, length, seed + 100 * len(part)), ("slow", "fast"), strict=True):
                lines.append(":".join([*(",".join(map(str, channel)) for channel in x.T), name]))
        Path(f"d/Waves_{part}.ts").write_text("\n".join(lines))
    facts = cli("train", "d", *QUICK).json
    assert (facts["n_train"], facts["n_test"], facts["accuracy"]) == (40, 4, 1)
    assert sprat.predict(sprat.load("model.safetensors"), "d/Waves_TEST.ts").tolist() == ["slow", "fast"] * 2
    Path("bad.ts").write_text("\n".join([*lines, "1,x:2,3:4,5:slow"]))
    assert "bad.ts, line 10" in cli("inspect", "bad.ts", fails=True)


def test_an_npz_file_and_a_table_agree_on_the_task(cli):
    random = np.random.default_rng(0)
    grades = random.binomial(20, 0.5, 600)
    for y, task in (grades, "values"), (1000 + 7 * (np.arange(600) % 37), "classes"):
        x = (random.normal(size=(600, 2)) + grades[:, None]).round(2)
        np.savez("a.npz", x=x, y=y)
        write_csv("a.csv", ["a", "b", "label"], [[*row, label] for row, label in zip(x, y, strict=True)])
        assert [cli("inspect", name, "--json").json["task"] for name in ("a.npz", "a.csv")] == [task] * 2
    np.savez("one.npz", x=x, y=np.zeros(600, int), classes=["a", "b"])
    assert "only the class 'a'" in cli("train", "one.npz", fails=True)


def test_predictions_for_inputs_beside_labels_have_their_lines(cli, tmp_path):
    rows = [f"{k / 7:.3f},{k % 5 / 3:.3f}\n" for k in np.random.default_rng(0).permutation(40)]
    (tmp_path / "set").mkdir()
    (tmp_path / "set/train_values.csv").write_text("p,q\n" + "".join(rows))
    (tmp_path / "set/train_labels.csv").write_text("a\nb\n" * 20)
    (tmp_path / "set/test_values.csv").write_text(f"p,q\n{rows[0]}\n{rows[1]}")
    cli("train", tmp_path / "set", "--epochs", "1")
    lines = cli("predict", "model.safetensors", tmp_path / "set").out.split()
    assert [line.rpartition(",")[2] for line in lines] == ["line", "2", "4"]
