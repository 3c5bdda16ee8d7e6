import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sprat import data
from sprat.tasks.packing import pack_images

STORED = Path(__file__).parents[1] / "fixtures" / "patch_records_v1"
IMAGES = np.random.default_rng(0).integers(0, 256, (5, 6, 6, 3), np.uint8)
LABELS = np.array([2, 0, 1, 1, 0])


@pytest.fixture
def folder(tmp_path):
    data.write_patch_records(data.TensorDataset(IMAGES, LABELS, classes=["a", "b", "ç"]), tmp_path, 2)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_golden_records_match_byte_for_byte(real_data, tmp_path):
    for case in json.loads((real_data.parent / "golden" / "patch_records.json").read_text())["cases"]:
        root, out = tmp_path / case["name"], tmp_path / "out"
        for name, pixels in case["input_png_files_uint8_hwc"].items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(pixels)).save(root / name)
        meta = pack_images(root, case["env"]["IMAGE_SIZE"], case["env"]["PATCH_SIZE"], out).meta
        assert (out / "images.bin").read_bytes().hex() == case["images_bin_hex"]
        assert (out / "labels.bin").read_bytes().hex() == case["labels_bin_hex"]
        classes = sorted(path.name for path in root.iterdir())
        assert meta == case["meta_json"] | {"classes": classes, "num_classes": len(classes)}


def test_patches_run_row_by_row(folder):
    records = data.PatchRecords(folder)
    assert (records.classes, data.DataLoader(records, 2).native) == (["a", "b", "ç"], True)
    ((x, y),) = data.DataLoader(records, 5)
    for k, image in enumerate(IMAGES):
        patches = [image[top : top + 2, left : left + 2].ravel() for top in (0, 2, 4) for left in (0, 2, 4)]
        expected = np.float32(patches) / np.float32(127.5) - 1
        for found in x[k], records[k][0], data.read_image(folder / "images.bin", k, 108).reshape(9, 12):
            np.testing.assert_array_equal(found, expected, strict=True)
        assert y[k] == data.read_label(folder / "labels.bin", k) == LABELS[k]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_give_the_same_records_as_their_bytes(tmp_path, dtype):
    image = np.arange(256, dtype=np.uint8).reshape(16, 16)
    data.write_patch_records([(image, 0)], tmp_path / "bytes", 4)
    data.write_patch_records([(image.astype(dtype) / 255, 0)], tmp_path / "floats", 4)
    assert contents(tmp_path / "bytes") == contents(tmp_path / "floats")


def test_stored_records_still_open():
    records = data.PatchRecords(STORED)
    assert (records.classes, records.class_labels().tolist()) == (["off", "on"], [1, 0])
    np.testing.assert_allclose((records[1][0][1] + 1) * 127.5, [144, 152, 176, 184], rtol=1e-6)


def test_records_of_the_original_writer(folder):
    meta = json.loads((folder / "meta.json").read_text())
    del meta["classes"]
    (folder / "meta.json").write_text(json.dumps(meta | {"num_classes": 1}))
    assert data.PatchRecords(folder).classes == [0, 1, 2]
    with pytest.raises(ValueError, match="says"):
        data.PatchRecords(folder, shape=(12, 9))
    (folder / "meta.json").unlink()
    with pytest.raises(ValueError, match="shape="):
        data.PatchRecords(folder)
    with pytest.raises(ValueError, match=r"1080 bytes.*has 2160"):
        data.PatchRecords(folder, shape=(9, 6))
    assert len(data.PatchRecords(folder, shape=(9, 12))) == 5


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("images.bin", lambda content: content[:-432], "2160 bytes.*has 1728"),
        ("images.bin", lambda content: content + b"\0", "2160 bytes.*has 2161"),
        ("labels.bin", lambda content: content[:-4], "20 bytes.*has 16"),
        ("labels.bin", lambda content: content[:-4] + b"\xff" * 4, "Record 4.*label -1"),
        ("meta.json", lambda content: content[:-9], "meta.json cannot be used"),
        ("meta.json", lambda content: b"[]", "not a JSON object"),
        ("meta.json", lambda content: content.replace(b"n_patches", b"patches"), "n_patches"),
        ("meta.json", lambda content: b'{"version": 2}', "newer Sprat"),
    ],
)
def test_damaged_records_are_refused_on_opening(folder, name, change, message):
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        data.PatchRecords(folder)


def test_a_short_read_raises(folder):
    for index, floats in (5, 108), (-1, 108), (4, 109):
        with pytest.raises(IndexError, match=f"Record {index}"):
            data.read_image(folder / "images.bin", index, floats)
    with pytest.raises(IndexError):
        data.read_label(folder / "labels.bin", 5)


def test_a_pickle_maps_the_files_again(folder):
    records = data.PatchRecords(folder)
    stored = pickle.dumps(records)
    assert len(stored) < 1000
    np.testing.assert_equal(pickle.loads(stored)[3], records[3])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([(IMAGES[0] / 255, 0), (IMAGES[1] / 1, 0)], "Sample 1 has pixels outside"),
        ([(IMAGES[0] * np.nan, 0)], "Sample 0 has pixels outside"),
        ([(IMAGES[0], 0), (IMAGES[0], -1)], "Sample 1 has a label outside"),
        ([(IMAGES[0], 0.5)], "integer"),
        ([(IMAGES[0].T, 0)], "square"),
        ([(IMAGES[0, :5, :5], 0)], "multiple"),
        (list(IMAGES), "pairs"),
    ],
)
def test_a_failed_write_leaves_the_old_records_as_they_were(folder, samples, message):
    before = contents(folder)
    with pytest.raises((ValueError, TypeError), match=message):
        data.write_patch_records(samples, folder, 2)
    assert contents(folder) == before


def test_records_are_rewritten_while_they_are_open(folder):
    opened = [data.PatchRecords(folder)]
    first = opened[0][0][0]
    for value in 0, 255:
        opened.append(data.write_patch_records([(np.full((2, 2), value, np.uint8), 0)], folder, 2))
    np.testing.assert_equal([records[0][0] for records in opened], [first, [[-1] * 4], [[1] * 4]])
    del opened
    assert {path.name for path in folder.rglob("*.*")} - {".previous"} == contents(STORED).keys()


DYING_WRITER = """
import os, pathlib, sys, numpy as np, sprat.data
renames, replace = iter(range(int(sys.argv[2]))), pathlib.Path.replace
pathlib.Path.replace = lambda old, new: os._exit(9) if next(renames, None) is None else replace(old, new)
sprat.data.write_patch_records([(np.zeros((6, 6, 3)), 0)] * 5, sys.argv[1], 2)
"""


@pytest.mark.parametrize("renames", [1, 2])
def test_a_killed_writer_leaves_the_old_records(folder, renames):
    before = [(x.tolist(), y) for x, y in data.PatchRecords(folder)]
    shutil.copy(folder / "images.bin", folder / ".images.bin.0.partial")
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", DYING_WRITER, folder, str(renames)]).returncode == 9
        assert [(x.tolist(), y) for x, y in data.PatchRecords(folder)] == before
    data.write_patch_records([(np.zeros((2, 2)), 0)], folder, 2)
    assert not list(folder.glob(".*"))
