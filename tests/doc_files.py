"""Small stand-ins for the files that the manual's code names."""

import lzma
import re
import struct
from pathlib import Path

import numpy as np
from sounds import words
from tasks.made_up import AXES, shaking, table_rows, write_csv, write_images

from sprat import data, nn


def log(name, subjects=range(5), labelled=True, axes=AXES):
    """Each recording is long enough for a few windows of 128 rows."""
    random = np.random.default_rng(subjects[0])
    rows = [
        [activity, subject, *np.resize(row, len(axes))]
        for subject in subjects
        for activity in ("slow", "fast")
        for row in shaking(random, activity == "fast", 400)
    ]
    write_csv(name, None, [row[not labelled :] for row in (["activity", "subject", *axes], *rows)])


def new_subject(name):
    log(name, [5])


def with_gyroscope(name, subjects=range(5)):
    log(name, subjects, axes=[*AXES, "gyro_x", "gyro_y", "gyro_z"])


def packed(write):
    def packing(name):
        write(name)
        Path(name).write_bytes(lzma.compress(Path(name).read_bytes(), preset=0))

    return packing


def images(count=256, shape=(32, 32, 3)):
    x = np.random.default_rng(0).random((count, *shape), np.float32)
    return data.TensorDataset(x, np.arange(count) % 10)


def idx_folder(name):
    Path(name).mkdir()
    x, y = map(np.array, zip(*images(40, (28, 28)), strict=True))
    for part in "train", "t10k":
        for kind, array in ("images-idx3", x * 255), ("labels-idx1", y):
            head = struct.pack(f">xxBB{array.ndim}I", 8, array.ndim, *array.shape)
            Path(name, f"{part}-{kind}-ubyte").write_bytes(head + array.astype(np.uint8).tobytes())


def tflite_file(name):
    from export.tflite_files import int8_classifier  # which needs LiteRT

    Path(name).write_bytes(int8_classifier())


def captures(name, count=100, fast=False):
    random = np.random.default_rng(list(str(name).encode()))
    for k in range(count):
        write_csv(Path(name, f"{k:04}.csv"), None, shaking(random, fast, 24))


def fan(name):
    for speed in "low", "med", "high":
        for coins in 0, 1:
            captures(Path(name, f"fan_0_{speed}_{coins}_weight"), 12, coins)


def wand(name):
    random = np.random.default_rng(0)
    for k in range(24):
        label = ("_idle", "_unknown", "alpha")[k % 3]
        write_csv(Path(name, f"{label}.{k}.csv"), AXES, shaking(random, label == "alpha", 24))


FILES = {
    "wand/": wand,
    "day.csv": lambda name: write_csv(name, AXES, shaking(np.random.default_rng(0), True, 200)),
    "day.txt": lambda name: Path(name).write_text("0\t1\talpha\n"),
    "fan/": fan,
    "healthy/": lambda name: captures(name, 36),
    "fan_0_low-deploy/": captures,
    "log.csv": log,
    "walks.csv": log,
    "train.csv": log,
    "test.csv": new_subject,
    "next_week.csv": new_subject,
    "unlabelled.csv": lambda name: log(name, [6], labelled=False),
    "walks.csv.xz": packed(log),
    "hapt_train.csv.xz": packed(with_gyroscope),
    "hapt_test.csv.xz": packed(lambda name: with_gyroscope(name, [5])),
    "penguins.csv": lambda name: write_csv(name, ["mass", "island", "species"], table_rows()),
    "photos/": lambda name: write_images(Path(name), {"roses": 0, "ferns": 1}, 8),
    "fsdd/": lambda name: words(Path(name), 2),
    "words/": lambda name: words(Path(name), 2),
    "mnist/": idx_folder,
    "net.tflite": tflite_file,
    "digits.safetensors": lambda name: nn.Sequential(nn.Flatten(), nn.Dense(784, 10)).save(name),
}
DOWNLOADS = {
    "download_mnist": (28, 28),
    "download_fashion_mnist": (28, 28),
    "download_cifar10": (32, 32, 3),
    "download_cifar100": (32, 32, 3),
}


def write_files_named_in(code):
    """Into the current folder."""
    for name, write in FILES.items():
        if re.search(rf"""[\s"']{re.escape(name)}[\s"']""", code):
            write(name)
