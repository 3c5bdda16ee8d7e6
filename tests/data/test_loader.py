import collections
import copy
import mmap
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from sprat import data
from sprat.arrays import Field, Storage

rng = np.random.default_rng(0)


def numbered(count, *shape):
    return data.TensorDataset(rng.random((count, *shape), np.float32), np.arange(count))


@pytest.mark.parametrize(
    "make",
    [
        lambda: rng.random((203, 5, 7), np.float32),
        lambda: rng.random((203, 4100), np.float32),
        lambda: rng.random((40, 203)).T,
        lambda: rng.integers(0, 99, (203, 40, 6), np.int16)[::-1, ::-2, 1:],
        lambda: np.lib.stride_tricks.sliding_window_view(rng.random((222, 3)), 20, 0),
        lambda: rng.random((203, 70)) < 0.5,
        lambda: rng.random((203, 40)).astype(">f4"),
        lambda: rng.random((203, 40)).astype(np.float16),
        lambda: np.arange(203).astype(str),
        lambda: np.zeros((203, 0)),
    ],
)
def test_batches_are_the_rows_of_any_array(make):
    x = make()
    loader = data.DataLoader(data.TensorDataset(x, np.arange(203)), 3, shuffle=True)
    batches = list(loader)
    assert [len(y) for _, y in batches] == [3] * 67 + [2]
    assert len(loader) == 68
    for rows, y in batches:
        assert rows.dtype == x.dtype
        np.testing.assert_array_equal(rows, x[y])


def test_pixels_become_exactly_the_floats_of_a_sample():
    dataset = data.TensorDataset(Field(np.arange(256, dtype=np.uint8).reshape(2, 128), 255.0))
    ((x,),) = data.DataLoader(dataset, 2)
    np.testing.assert_array_equal(x, [dataset[0][0], dataset[1][0]], strict=True)


def test_a_bare_array_gives_bare_batches():
    x = rng.random((5, 30))
    np.testing.assert_array_equal(np.concatenate(list(data.DataLoader(x, 2))), x)


@pytest.mark.parametrize("threads", [1, 3])
def test_nothing_that_the_caller_holds_is_overwritten(threads):
    import torch

    dataset = numbered(400, 10_000)
    x, loader, held = dataset.fields[0].array, data.DataLoader(dataset, 4, True, threads=threads), []
    for keep in lambda a: a, lambda a: a[1:].T.T, torch.from_numpy, torch.from_dlpack, memoryview:
        held += [(keep(rows), y[-1]) for number, (rows, y) in enumerate(loader) if number % 40 == 0]
    for rows, _ in loader:
        rows[:] = -1  # a batch is the caller's, and no view of the data set
    for rows, last in held:
        np.testing.assert_array_equal(np.asarray(rows)[-1], x[last])


def test_threads_share_a_memory_map_and_copy_only_batches(tmp_path):
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(4000, 16_384))
    subset = data.Subset(data.TensorDataset(x[:, ::2]), np.arange(3000))
    loader = data.DataLoader(subset, 32, shuffle=True, threads=2)
    tracemalloc.start()
    count = sum(len(rows) for _ in range(2) for (rows,) in loader)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 6000
    assert peak < x.nbytes / 4


@pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="This system takes no advice on pages.")
def test_exactly_the_pages_of_a_batch_are_read_ahead():
    class Recording(mmap.mmap):
        def madvise(self, advice, start, length):
            super().madvise(advice, start, length)
            asked.append((start, start + length))

    asked, page = [], mmap.PAGESIZE
    x = np.ndarray((5, 20_000), np.uint8, Recording(-1, 100_100), offset=100)
    next(iter(data.DataLoader(data.Subset(data.TensorDataset(x[1:]), [3, 0]), 2)))
    assert asked == [(80_100 // page * page, 100_100), (20_100 // page * page, 40_100)]


Point = collections.namedtuple("Point", "x name")


def test_tuples_dicts_numbers_and_strings_are_collated():
    import torch

    samples = [
        {
            "pair": (np.float32([k, k]), k),
            "list": [k, 0.5],
            "point": Point(torch.ones(2) * k, f"p{k}"),
            "no": None,
        }
        for k in range(2)
    ]
    (batch,) = data.DataLoader(samples, 2)
    np.testing.assert_array_equal(batch["pair"][0], np.float32([[0, 0], [1, 1]]), strict=True)
    np.testing.assert_array_equal(batch["pair"][1], np.int64([0, 1]), strict=True)
    np.testing.assert_array_equal(batch["list"], [[0, 0.5], [1, 0.5]])
    np.testing.assert_array_equal(batch["point"].x, np.float32([[0, 0], [1, 1]]), strict=True)
    assert (batch["point"].name, batch["no"]) == (["p0", "p1"], [None, None])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([np.zeros(2), np.zeros(3)], r"\(2,\), \(3,\).*collate="),
        ([(1, 2), (1,)], "2 fields"),
        ([{"a": 1}, {"b": 1}], "keys"),
        ([(1,), ("1",)], "text or None"),
    ],
)
def test_samples_that_cannot_be_stacked_are_refused(samples, message):
    with pytest.raises((ValueError, TypeError), match=message):
        list(data.DataLoader(samples, 2))


def test_a_custom_collate_gets_the_list_of_samples():
    subset = data.Subset(numbered(5, 2), [4, 2, 0])
    loader = data.DataLoader(subset, 2, collate=lambda samples: [int(y) for _, y in samples])
    assert list(loader) == [[4, 2], [0]]
    assert not loader.native


def test_a_subclass_is_asked_for_what_it_has_changed():
    class Doubled(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    class Shortened(data.TensorDataset):
        def __len__(self):
            return 2

    assert next(iter(data.DataLoader(data.Subset(Doubled(np.arange(3)), [2, 1]), 5))).tolist() == [4, 2]
    assert next(iter(data.DataLoader(Shortened(np.arange(3)), 5)))[0].tolist() == [0, 1]


def test_rows_outside_a_storage_never_reach_a_kernel():
    class Wrong(data.TensorDataset):
        def storage(self):
            return Storage(self.fields, np.array([0, 7]))

    with pytest.raises(IndexError, match="7"):
        list(data.DataLoader(Wrong(np.zeros((2, 64))), 2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_used_loader_can_be_copied(duplicate):
    loader = data.DataLoader(data.Subset(numbered(30, 20), range(20)), 4, True, transform=data.Jitter(1))
    list(loader)
    np.testing.assert_equal(list(duplicate(loader)), list(loader))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "whole number"),
        ({"batch_size": 6, "drop_last": True}, "leaves no batch"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"batch_size": 1, "shuffle": True, "world_size": 2}, "equally many"),
        ({"weights": [1, 2]}, "2 entries for 5"),
        ({"weights": [0] * 5}, "above zero"),
        ({"weights": [1, 1, 1, 1, -1]}, "not negative"),
        ({"seed": -1}, "seed"),
        ({"threads": 10**6}, "at most"),
        ({"collate": "stack"}, "function"),
        ({"dataset": []}, "empty"),
        ({"dataset": iter([1])}, "__len__"),
        ({"dataset": "photos/"}, "__len__"),
        ({"dataset": (np.zeros((5, 2)), np.zeros(5))}, "TensorDataset"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        data.DataLoader(**{"dataset": numbered(5), "batch_size": 2, **options})


def test_importing_is_light_and_an_open_loop_does_not_hold_up_the_exit():
    script = """
import sys, sprat.data
from sprat.data import ImageFolder, download_mnist
assert not {"requests", "PIL", "rich", "simplejpeg"} & set(sys.modules)
batches = iter(sprat.data.DataLoader(range(1000), 2, threads=2))
next(batches)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
