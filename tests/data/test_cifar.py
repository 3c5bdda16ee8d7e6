import os
import pickle
import shutil

import numpy as np
import pytest

from sprat import data

PLANES = np.random.default_rng(0).integers(0, 256, (12, 3072), np.uint8)
LABELS = [k % 10 for k in range(12)]


def write_cifar(parent, n_classes, protocol=None):
    """Ten training and two test images, as records or pickled with a protocol."""
    names = [f"class{k}" for k in range(n_classes)]
    if n_classes == 10:
        folder = parent / ("cifar-10-batches-py" if protocol else "cifar-10-batches-bin")
        parts = {f"data_batch_{k + 1}": slice(2 * k, 2 * k + 2) for k in range(5)} | {
            "test_batch": slice(10, 12)
        }
        prefix, meta = "", "batches.meta" if protocol else "batches.meta.txt"
    else:
        folder = parent / ("cifar-100-python" if protocol else "cifar-100-binary")
        parts = {"train": slice(10), "test": slice(10, 12)}
        prefix, meta = "fine_", "meta" if protocol else "fine_label_names.txt"
    folder.mkdir()
    for name, part in parts.items():
        if protocol:
            batch = {b"data": PLANES[part], f"{prefix}labels".encode(): LABELS[part]}
            (folder / name).write_bytes(pickle.dumps(batch, protocol))
        else:
            coarse = [[19] * 12] * (n_classes == 100)
            np.column_stack([*coarse, LABELS, PLANES]).astype(np.uint8)[part].tofile(folder / f"{name}.bin")
    listed = pickle.dumps({f"{prefix}label_names": names}) if protocol else "\r\n".join([*names, ""]).encode()
    (folder / meta).write_bytes(listed)
    return folder


def archived(folder, name):
    return folder.parent / shutil.make_archive(folder.parent / name, "gztar", folder.parent, folder.name)


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
@pytest.mark.parametrize(
    ("n_classes", "download"), [(10, data.download_cifar10), (100, data.download_cifar100)]
)
def test_either_version_loads_unpacked_or_not(tmp_path, closed_port, n_classes, download, protocol):
    folder = write_cifar(tmp_path, n_classes, protocol)
    found = [data.read_cifar(folder), data.read_cifar(tmp_path), download(tmp_path, mirror=closed_port)]
    archive = archived(folder, f"cifar-{n_classes}-{'python' if protocol else 'binary'}")
    shutil.rmtree(folder)
    images = PLANES.reshape(12, 3, 32, 32).transpose(0, 2, 3, 1).astype(np.float32) / 255
    for train, test in *found, data.read_cifar(archive), download(tmp_path, mirror=closed_port):
        assert (len(train), len(test), train.classes[-1]) == (10, 2, f"class{n_classes - 1}")
        np.testing.assert_array_equal([x for x, _ in [*train, *test]], images, strict=True)
        np.testing.assert_array_equal([y for _, y in [*train, *test]], np.int64(LABELS), strict=True)


def test_one_cifar_is_never_taken_for_the_other(tmp_path, closed_port):
    archived(write_cifar(tmp_path, 10), "cifar-10-binary")
    with pytest.raises(OSError, match=r"cifar-100-binary\.tar\.gz or cifar-100-python\.tar\.gz"):
        data.download_cifar100(tmp_path, mirror=closed_port)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_cifar(tmp_path, 10, 4) / "test_batch").write_bytes(pickle.dumps({b"data": MakesFolder()}))
    with pytest.raises(ValueError, match="runs no code"):
        data.read_cifar(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_damaged_files_are_refused(tmp_path):
    folder = write_cifar(tmp_path, 10)
    archive = archived(folder, "all")
    content = archive.read_bytes()
    for damaged in content[:-3000], content[:9000] + bytes(8) + content[9008:], b"<html>":
        archive.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            data.read_cifar(archive)
    os.truncate(folder / "data_batch_2.bin", 4000)
    with pytest.raises(ValueError, match=r"data_batch_2\.bin has 4,000 bytes"):
        data.read_cifar(folder)
    (folder / "data_batch_2.bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"lacks data_batch_2\.bin"):
        data.read_cifar(folder)


def test_the_real_sample(real_data):
    train, test = data.read_cifar(real_data / "cifar10/cifar-10-binary-sample.tar.gz")
    assert (len(train), len(test), train.classes[6]) == (1000, 200, "frog")
    assert train.class_labels()[:5].tolist() == [6, 9, 9, 4, 1]
    assert (train[0][0][0, 0] * 255).round().tolist() == [59, 62, 63]
