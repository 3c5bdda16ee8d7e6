"""Small data sets with a known answer. They share their shapes, so that few kernels are compiled."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

AXES = ["acc_x", "acc_y", "acc_z"]


def write_csv(path, header, rows, **dialect):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path


def table_rows(count=200, seed=0, names=("low", "high")):
    """size, colour, class. The class follows from the size, which is far from standard scale."""
    random = np.random.default_rng(seed)
    return [
        [round(5000 + 400 * (k % 2) + random.normal(0, 30), 2), random.choice(["red", "blue"]), names[k % 2]]
        for k in range(count)
    ]


def shaking(random, fast, length):
    """Rows of x, y, z, of which z shakes."""
    rows = random.normal(0, 0.1, (length, 3))
    rows[:, 2] += np.sin(np.arange(length) * (1.5 if fast else 0.2) + random.uniform(0, 6))
    return rows.round(3)


def write_log(path, subjects, seed=0, hertz=50):
    random, rows = np.random.default_rng(seed), []
    for subject in subjects:
        for activity in "slow", "fast":
            values = shaking(random, activity == "fast", 160).tolist()
            rows += [[(len(rows) + k) / hertz, subject, activity, *row] for k, row in enumerate(values)]
    return write_csv(path, ["time (s)", "subject", "activity", *AXES], rows)


def write_images(root, classes, count, seed=0):
    """Each class is bright in a channel of its own."""
    random = np.random.default_rng(seed)
    for name, channel in classes.items():
        (root / name).mkdir(parents=True)
        for k in range(count):
            pixels = random.integers(0, 80, (8, 8, 3), np.uint8)
            pixels[..., channel] += 170
            Image.fromarray(pixels).save(root / name / f"{k}.png")
