import gzip
import struct

import numpy as np
import pytest

from sprat import data


def test_a_data_set_needs_length_and_indexing():
    with pytest.raises(TypeError):
        data.Dataset()


def test_a_tensor_dataset_is_a_checked_view():
    x = np.zeros((3, 2))
    dataset = data.TensorDataset(x, [0, 2, 1])
    x[1] = 5
    assert (dataset[1][0].tolist(), dataset[1][1], dataset.classes) == ([5, 5], 2, [0, 1, 2])
    assert data.TensorDataset(x, [0.5, 1, 2]).classes is None
    for index in -1, 3:
        with pytest.raises(IndexError):
            dataset[index]
    with pytest.raises(ValueError, match="one length"):
        data.TensorDataset(x, [0, 1])
    with pytest.raises(ValueError, match="2 classes"):
        data.TensorDataset(x, [0, 2, 1], classes="ab")


def test_subsets_nest_and_check_their_indices():
    dataset = data.TensorDataset(np.arange(10) * 10, np.arange(10) % 2, classes=["even", "odd"])
    for parent in dataset, list(dataset):
        inner = data.Subset(data.Subset(parent, [9, 7, 4, 0]), [2, 0])
        assert [x for x, _ in inner] == [40, 90] == next(iter(data.DataLoader(inner, 2)))[0].tolist()
    assert data.Subset(dataset, [1]).classes == ["even", "odd"]
    with pytest.raises(IndexError):
        data.Subset(dataset, [10])
    with pytest.raises(TypeError):
        data.Subset(dataset, [True, False])


def test_a_split_is_stratified_and_follows_its_seed():
    labels = np.repeat([0, 1, 2], [100, 40, 10])
    dataset = data.TensorDataset(np.arange(150), labels)
    train, test = dataset.split(seed=1)
    assert np.bincount(labels[test.indices]).tolist() == [20, 8, 2]
    assert sorted([*train.indices, *test.indices]) == list(range(150))
    assert dataset.split(seed=1)[1].indices.tolist() == test.indices.tolist()
    assert set(dataset.split(seed=2)[1].indices) != set(test.indices)


@pytest.mark.parametrize("seed", range(3))
def test_a_split_keeps_groups_whole(seed):
    groups = np.repeat([f"subject {k}" for k in range(10)], 12)
    train, test = data.TensorDataset(np.arange(120), np.arange(120) % 3, groups=groups).split(seed=seed)
    assert not set(train.groups) & set(test.groups)
    assert (len(train), len(test)) == (96, 24)


@pytest.mark.parametrize(
    ("count", "groups", "ratio", "message"),
    [(1, None, 0.5, "two samples"), (4, None, 1, "between"), (4, [7] * 4, 0.5, "one group")],
)
def test_an_impossible_split_is_refused(count, groups, ratio, message):
    with pytest.raises(ValueError, match=message):
        data.TensorDataset(np.arange(count), groups=groups).split(test_ratio=ratio)


SHORTS = b"\0\0\x0b\x02" + struct.pack(">2i6h", 2, 3, 1, -2, 3, 400, 5, 6)


@pytest.mark.parametrize("content", [SHORTS, gzip.compress(SHORTS, mtime=0)])
def test_idx_files_are_big_endian(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    np.testing.assert_array_equal(
        data.read_idx(tmp_path / "file"), np.int16([[1, -2, 3], [400, 5, 6]]), strict=True
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHORTS[:-1], "12 bytes.*only 11"),
        (SHORTS + b"\0", "has more"),
        (SHORTS[:6], "header"),
        (b"<html>", "not an IDX"),
        (gzip.compress(SHORTS, mtime=0)[:-9], "cut-off gzip"),
        (b"\0\0\x08\x02" + b"\xff" * 8, "limit"),
    ],
)
def test_a_damaged_idx_file_is_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        data.read_idx(tmp_path / "file")
