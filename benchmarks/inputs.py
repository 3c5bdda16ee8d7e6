"""Files of a small, the usual and ten times the usual size, made from the real data under SPRAT_DATA."""

import gzip
import lzma
import shutil
import struct

import numpy as np
import polars as pl

import sprat
from benchmarks.folders import hapt_files, kept, real, unpacked

SIZES = "small", "usual", "tenfold"
ADULT = "age work weight school years family job role race sex gain loss hours country income"


def made(kind, size):
    """`made("table", "small")` is a path."""
    make, ending, counts = KINDS[kind]
    return kept(f"{kind}-{size}{ending}", lambda path: make(path, counts[SIZES.index(size)]))


def table(path, rows):
    text = (unpacked("tabular.tar.xz", "tabular") / "adult-train.csv").read_text().replace(", ", ",")
    lines = text.split()
    path.write_text("\n".join([ADULT.replace(" ", ","), *(lines * 10)[:rows], ""]))


def wide(path, rows):
    pixels, labels = (np.resize(array, (rows, *array.shape[1:])) for array in mnist())
    frame = pl.from_numpy(pixels.reshape(rows, -1), [f"pixel{k}" for k in range(784)], orient="row")
    frame.with_columns(label=labels).write_csv(path)


def mnist():
    names = "images-idx3", "labels-idx1"
    return [sprat.data.read_idx(real(f"mnist/train-{name}-ubyte.gz")) for name in names]


def hapt(rows):
    """Each repeat has other subjects. Fewer rows are the start of each recording of the first subjects."""
    frame = pl.read_csv(lzma.decompress(hapt_files()[0].read_bytes()))
    if rows < len(frame):
        return frame.group_by("subject", "activity", maintain_order=True).head(192)[frame.columns][:rows]
    ids = pl.col("subject", "recording")
    return pl.concat([frame.with_columns(ids + 1000 * k) for k in range(rows // len(frame))])


def log(path, rows):
    hapt(rows).write_csv(path)


def timed_log(path, rows):
    time = pl.from_epoch(1_700_000_000_000 + 20 * pl.int_range(pl.len()), "ms")
    hapt(rows).select(time.alias("time"), pl.all()).write_csv(path)


def packed_log(path, rows):
    """Repeats are further streams, as compressing them all would take minutes."""
    header, body = hapt(min(rows, HAPT_ROWS)).write_csv().encode().split(b"\n", 1)
    path.write_bytes(lzma.compress(header + b"\n") + lzma.compress(body, preset=1) * -(-rows // HAPT_ROWS))


def parquet_log(path, rows):
    hapt(rows).write_parquet(path)


def copies(files, path, count, name):
    for k in range(count):
        file = files[k * max(len(files) // count, 1) % len(files)]
        (target := path / name(file, k)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def captures(path, count):
    files = sorted(unpacked("imu/magic-wand-edge-impulse.tar.xz", "magic-wand").glob("*.csv"))
    copies(files, path, count, lambda file, k: f"{file.name.split('.')[0]}.{k}.csv")


def photos(path, count):
    files = sorted(unpacked("photos/flowers.tar.gz", "flowers").glob("*/*.jpg"))
    copies(files, path, count, lambda file, k: f"{file.parent.name}/{k}.jpg")


def idx(path, count):
    header, body = struct.pack(">4I", 0x803, count, 28, 28), mnist()[0][:count].tobytes()
    path.write_bytes(gzip.compress(header) + gzip.compress(body, 6) * -(-count // 60_000))


def cifar_records(count):
    folder = unpacked("cifar10/cifar-10-binary-sample.tar.gz", "cifar-10-batches-bin")
    return np.resize(np.concatenate([np.fromfile(f, np.uint8) for f in folder.glob("*.bin")]), (count, 3073))


def cifar(path, count):
    path.mkdir()
    for name in [*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]:
        cifar_records(count // 6).tofile(path / f"{name}.bin")


def pixels(path, count):
    planes = cifar_records(count)[:, 1:].reshape(-1, 3, 32, 32)
    np.save(path, np.ascontiguousarray(planes.transpose(0, 2, 3, 1)))


def records(path, count):
    images = np.load(made("pixels", SIZES[KINDS["pixels"][2].index(count)]))
    sprat.data.write_patch_records(sprat.data.TensorDataset(images, np.arange(count) % 10), path, 4)


HAPT_ROWS = 532_016
LOG_ROWS = 5760, HAPT_ROWS, 10 * HAPT_ROWS
KINDS = {  # what makes it, its ending, and its rows, files or images at each size
    "table": (table, ".csv", (300, 32_561, 325_610)),
    "wide": (wide, ".csv", (100, 10_000, 100_000)),
    "log": (log, ".csv", LOG_ROWS),
    "test": (log, ".csv", LOG_ROWS),
    "timed": (timed_log, ".csv", LOG_ROWS),
    "xz": (packed_log, ".csv.xz", LOG_ROWS),
    "parquet": (parquet_log, ".parquet", LOG_ROWS),
    "captures": (captures, "", (20, 648, 6480)),
    "photos": (photos, "", (20, 300, 3000)),
    "idx": (idx, "-idx3-ubyte.gz", (1000, 60_000, 600_000)),
    "cifar": (cifar, "", (1200, 60_000, 600_000)),
    "pixels": (pixels, ".npy", (100, 5000, 50_000)),
    "records": (records, "", (100, 5000, 50_000)),
}
