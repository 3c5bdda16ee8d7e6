import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tasks.made_up import write_csv, write_images

import sprat

QUICK = "--epochs", 30, "--out", "m.safetensors", "--json"


def write_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    Path(path).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def halves(count, seed):
    """Grey images that are bright at the top (0) or at the bottom (1)."""
    y = np.arange(count) % 2
    x = np.random.default_rng(seed).integers(0, 60, (count, 8, 8), np.uint8)
    x[y == 0, :4] += 190
    x[y == 1, 4:] += 190
    return x, y


def test_an_idx_model_reads_the_same_pixels_in_any_form(cli, tmp_path):
    for part, count in ("train", 64), ("t10k", 10):
        x, y = halves(count, count)
        write_idx(f"{part}-images-idx3-ubyte.gz", x)
        write_idx(f"{part}-labels-idx1-ubyte.gz", y)
    facts = cli("train", ".", *QUICK).json
    assert (facts["accuracy"], facts["n_train"], facts["n_test"]) == (1, 64, 10)
    np.savez("test.npz", x=x, y=y)
    for k, label in enumerate(y):
        (tmp_path / "png" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[k]).save(f"png/{label}/{k}.png")
    for source in "t10k-images-idx3-ubyte.gz", "test.npz", "png":
        assert cli("eval", "m.safetensors", source, "--json").json["loss"] == pytest.approx(
            facts["loss"], 1e-4
        )
    assert sprat.predict(sprat.load("m.safetensors"), "png/1/1.png").tolist() == [1]
    table = write_csv("t.csv", ["a", "b"], [[1, 2]])
    assert "trained on images" in cli("predict", "m.safetensors", table, fails=True)


@pytest.mark.parametrize("sample_shape", [(8, 8), (8, 8, 1), (8, 8, 3)])
def test_images_score_the_same_without_the_cache(cli, tmp_path, monkeypatch, sample_shape):
    x, y = halves(64, 0)
    np.savez("a.npz", x=np.repeat(x, 3 if 3 in sample_shape else 1).reshape(64, *sample_shape), y=y)
    cli("train", "a.npz", *QUICK)
    x, y = halves(10, 1)
    for k, label in enumerate(y):
        (tmp_path / "png" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[k]).save(f"png/{label}/{k}.png")
    cached = cli("eval", "m.safetensors", "png", "--json").json
    monkeypatch.setattr("sprat.data.images.folder.cached_images", lambda *_: None)
    uncached = cli("eval", "m.safetensors", "png", "--json").json
    assert uncached["accuracy"] == 1 and uncached["loss"] == pytest.approx(cached["loss"], 1e-4)


def test_image_classes_are_matched_by_name(cli, tmp_path):
    write_images(tmp_path / "d/train", {"bus": 0, "car": 1, "train": 2}, 11)
    write_images(tmp_path / "d/val", {"train": 2, "car": 1}, 4, seed=1)
    shutil.copy("d/val/train/0.png", "d/val/car/wrong.png")
    facts = cli("train", "d", "--report", "r.html", *QUICK).json
    assert facts["confusion"] == [[0, 0, 0], [0, 4, 1], [0, 0, 4]]
    page = Path("r.html").read_text()
    assert "car/wrong.png" in page
    assert page.count("data:image/png;base64") == 1
    assert [row["prediction"] for row in cli("predict", "m.safetensors", "d/val/train").rows] == ["train"] * 4
    assert cli("inspect", "d/train", "--json").json["classes"] == ["bus", "car", "train"]
    Path("d/val/car").rename("d/val/tram")
    assert "Unknown classes 'tram'" in cli("eval", "m.safetensors", "d/val", fails=True)


def test_patch_records_train_a_transformer(cli, tmp_path):
    write_images(tmp_path / "d", {"red": 0, "green": 1}, 10)
    cli("pack", "d", "--size", 8, "--patch", 4, "--out", "records")
    facts = cli("train", "records", *QUICK).json
    assert (facts["accuracy"], facts["recipe"]["model"]) == (1, "vit")
    assert cli("eval", "m.safetensors", "records", "--json").json["n_test"] == 4


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"X": np.zeros((8, 3)), "y": np.array(["b", "a"] * 4)}, ["a", "b"]),
        ({"data": np.zeros((8, 3)), "labels": np.array([[7.0], [-1.0]] * 4)}, [-1, 7]),
        (
            {"arr_0": np.zeros((8, 3)), "arr_1": np.eye(2)[[0, 1] * 4], "classes": ["no", "yes"]},
            ["no", "yes"],
        ),
        ({"x": np.zeros((8, 3)), "y": np.linspace(0, 1, 8)}, None),
    ],
)
def test_the_labels_of_an_npz_file(cli, arrays, classes):
    np.savez("a.npz", **arrays)
    facts = cli("inspect", "a.npz", "--json").json
    assert (facts["classes"], facts["n_samples"], facts["parts"]["test"]) == (classes, 8, 2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"foo": np.zeros((8, 3))}, "Name them x and y"),
        ({"x": np.zeros((8, 3))}, "no labels"),
        ({"x": np.zeros((8, 3)), "y": np.arange(7)}, "one length"),
        ({"x": np.zeros((8, 2, 3, 9, 9)), "y": np.arange(8)}, "height, width"),
        ({"x": np.array([print], object), "y": np.arange(1)}, "Python objects"),
        ({"x": np.full((200, 3), np.nan), "y": np.arange(200) % 2}, "NaN"),
    ],
)
def test_bad_arrays_get_a_message(cli, arrays, message):
    np.savez("a.npz", **arrays)
    assert message in cli("train", "a.npz", "--epochs", 1, fails=True)
