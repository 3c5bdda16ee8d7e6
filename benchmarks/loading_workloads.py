"""The loading workloads, each with Sprat and with every peer set up as its best user would.

A workload yields `(name, samples an epoch, function that returns an epoch's batches)`. It builds
one contender at a time, so that no other's threads or processes run while that one is timed. The
likely leaders come first, so that slow peers are soon given up.
"""

import itertools
import os
import tempfile

import grain
import mlx.data as dx
import numpy as np
import torch
from PIL import Image
from torch.utils import data as td

from benchmarks.folders import unpacked
from sprat import data
from sprat.compiler.cpus import usable_cpus

CORES = usable_cpus()
MEAN, STD = np.float32([125.3, 123.0, 113.9]), np.float32([63.0, 62.1, 66.7])
rng = np.random.default_rng(0)


class Indexed:
    """A data set made of a function, which may take one index or a batch's list of them."""

    def __init__(self, count, load):
        self.count, self.load = count, load

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.load(index)


def sprat_loader(dataset, size, **options):
    loader = data.DataLoader(dataset, size, shuffle=True, **options)
    yield "Sprat", len(dataset), lambda: loader


def pytorch(count, size, sample, batch=None, workers=(0, CORES)):
    for number in workers:
        options = {"num_workers": number, "persistent_workers": number > 0}
        loader = td.DataLoader(Indexed(count, sample), size, shuffle=True, **options)
        yield f"PyTorch, {number} workers", count, loader.__iter__
        if batch:
            sampler = td.BatchSampler(td.RandomSampler(range(count)), size, drop_last=False)
            loader = td.DataLoader(Indexed(count, batch), None, sampler=sampler, **options)
            yield f"PyTorch, batch-indexed, {number} workers", count, loader.__iter__


def grain_loader(count, size, sample):
    dataset = grain.MapDataset.source(Indexed(count, sample)).shuffle(seed=0).batch(size)
    for threads in 0, CORES:
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        yield f"Grain, {threads} threads", count, dataset.to_iter_dataset(options).__iter__


def mlx(samples, size, steps=lambda buffer: buffer, finish=None):
    buffer = dx.buffer_from_vector(samples)

    def batches():
        batched = steps(buffer.shuffle()).batch(size)
        return batched.key_transform("x", finish) if finish else batched

    yield "mlx-data", len(samples), batches
    yield "mlx-data, prefetching", len(samples), lambda: batches().ordered_prefetch(4 * CORES, CORES)


def array_peers(x, y, size):
    yield from mlx([{"x": row, "y": int(label)} for row, label in zip(x, y, strict=True)], size)
    yield from pytorch(len(x), size, lambda i: (x[i], y[i]), lambda i: (x.take(i, 0), y.take(i)))
    yield from grain_loader(len(x), size, lambda i: (x[i], y[i]))


def labels(count):
    return rng.integers(0, 10, count)


def rows(folder):
    """64 floats a row, batch 32"""
    x, y = rng.random((100_000, 64), np.float32), labels(100_000)
    yield from sprat_loader(data.TensorDataset(x, y), 32)
    yield from array_peers(x, y, 32)


def mnist(folder):
    """MNIST's shape as float32, batch 64"""
    x, y = rng.random((60_000, 28, 28), np.float32), labels(60_000)
    yield from sprat_loader(data.TensorDataset(x, y), 64)
    yield from array_peers(x, y, 64)


def cifar(folder):
    """CIFAR's shape as uint8; pad, crop, flip, normalise; batch 128"""
    x, y = rng.integers(0, 256, (50_000, 32, 32, 3), np.uint8), labels(50_000)
    transform = [data.RandomCrop(32, padding=4), data.RandomFlip(), data.Normalize(MEAN, STD)]
    yield from sprat_loader(data.TensorDataset(x, y), 128, transform=transform)
    mean, scale = np.tile(MEAN, (32, 32, 1)), np.tile(1 / STD, (32, 32, 1))  # NumPy is slow on short axes

    def normalise(pixels):
        values = pixels.astype(np.float32)
        values -= mean
        values *= scale
        return values

    def batch(indices):
        padded = np.zeros((len(indices), 40, 40, 3), np.uint8)
        padded[:, 4:36, 4:36] = x[indices]
        windows = np.lib.stride_tricks.sliding_window_view(padded, (32, 32, 3), (1, 2, 3))
        crops = windows[np.arange(len(indices)), *rng.integers(0, 9, (2, len(indices))), 0]
        flipped = rng.random(len(indices)) < 0.5
        crops[flipped] = crops[flipped].take(np.arange(31, -1, -1), 2)
        return normalise(crops), y[indices]

    def sample(index):
        padded, (top, left, flip) = np.zeros((40, 40, 3), np.uint8), rng.integers(0, (9, 9, 2))
        padded[4:36, 4:36] = x[index]
        return normalise(padded[top : top + 32, left : left + 32][:, :: 1 - 2 * flip].copy()), y[index]

    def steps(buffer):
        padded = buffer.pad("x", 0, 4, 4, 0).pad("x", 1, 4, 4, 0)
        return padded.image_random_crop("x", 32, 32).image_random_h_flip("x", 0.5)

    yield from mlx([{"x": a, "y": int(b)} for a, b in zip(x, y, strict=True)], 128, steps, normalise)
    yield from pytorch(len(x), 128, sample, batch)
    yield from grain_loader(len(x), 128, sample)


def records(folder):
    """96x96x3 float32 records on disk, batch 32"""
    images = data.TensorDataset(rng.integers(0, 256, (8000, 96, 96, 3), np.uint8), labels(8000))
    yield from sprat_loader(data.write_patch_records(images, folder, 8), 32)
    x = np.asarray(np.memmap(folder / "images.bin", np.float32, "c")).reshape(8000, 144, 192)
    y = np.fromfile(folder / "labels.bin", np.int32)
    yield from pytorch(len(x), 32, lambda i: (x[i], y[i]), lambda i: (x.take(i, 0), y.take(i)))
    yield from grain_loader(len(x), 32, lambda i: (x[i], y[i]))


def flower_photos():
    return data.ImageFolder(unpacked("photos/flowers.tar.gz", "flowers"), 96)


def photo_loader(photos):
    targets = photos.class_labels()

    def sample(index):
        with Image.open(photos.paths[index]) as image:
            image.draft("RGB", (96, 96))
            pixels = np.asarray(image.convert("RGB").resize((96, 96), Image.Resampling.BILINEAR))
        return np.divide(pixels, 255, dtype=np.float32), targets[index]

    return sample


def photo_peers(photos):
    yield from pytorch(len(photos), 32, photo_loader(photos))
    yield from grain_loader(len(photos), 32, photo_loader(photos))
    yield from mlx(
        [
            {"x": path.encode(), "y": int(y)}
            for path, y in zip(photos.paths, photos.class_labels(), strict=True)
        ],
        32,
        lambda buffer: buffer.load_image("x").image_resize("x", 96, 96),
        lambda pixels: np.divide(pixels, 255, dtype=np.float32),
    )


def photos_first(folder):
    """Flower JPEGs to 96x96, first epoch"""
    photos = flower_photos()

    def from_nothing():
        os.environ["SPRAT_CACHE"] = tempfile.mkdtemp(dir=folder)
        return data.DataLoader(data.ImageFolder(photos.root, 96), 32, shuffle=True)

    yield "Sprat", len(photos), from_nothing
    yield from photo_peers(photos)


def photos_later(folder):
    """Flower JPEGs to 96x96, later epochs"""
    photos = flower_photos()
    yield from sprat_loader(photos, 32)
    yield from photo_peers(photos)


def own_dataset(count, sample, **options):
    yield from sprat_loader(Indexed(count, sample), 32, **options)
    yield from pytorch(count, 32, sample, workers=(0, 1, CORES, 2 * CORES))


def own_light(folder):
    """A user's data set: a scaled row"""
    x, y = rng.random((20_000, 64), np.float32), labels(20_000)
    yield from own_dataset(len(x), lambda i: (x[i] * 2, int(y[i])))


def own_tensors(folder):
    """A user's PyTorch data set: a row of a tensor, handed over as tensors"""
    x = torch.rand(20_000, 64)
    yield from own_dataset(len(x), lambda i: (x[i], i % 10), to="torch")


def own_spectra(folder):
    """A user's data set: NumPy spectrograms; Sprat has a thread a core"""
    x, y = rng.random((2000, 16_384), np.float32), labels(2000)
    window = np.hanning(256).astype(np.float32)
    yield from own_dataset(
        len(x), lambda i: (np.log1p(abs(np.fft.rfft(x[i].reshape(-1, 256) * window))), y[i]), threads=CORES
    )


def own_photos(folder):
    """A user's data set: JPEGs through Pillow; Sprat has a thread a core"""
    sample = photo_loader(flower_photos())
    yield from own_dataset(600, lambda i: sample(i % 300), threads=CORES)


def own_python(folder):
    """A user's data set: parsing text in pure Python; Sprat has a process a core"""
    lines = [",".join(map(str, row)) for row in rng.random((2000, 768)).round(4)]

    def sample(index):
        return np.float32(list(itertools.accumulate(map(float, lines[index].split(","))))), index % 10

    yield from own_dataset(len(lines), sample, processes=CORES)


TARGETS = {
    rows: 8,
    mnist: 3,
    cifar: 5,
    records: 2,
    photos_first: 1,
    photos_later: 20,
    own_light: 1,
    own_tensors: 1,
    own_spectra: 1,
    own_photos: 1,
    own_python: 1,
}
NEED_PHOTOS = photos_first, photos_later, own_photos
