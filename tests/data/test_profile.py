import json
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

from sprat import data
from sprat.data.loading import advice
from sprat.tasks.profiling import open_dataset
from sprat.tasks.sources.options import DataOptions


class Slow(data.Dataset):
    """Each sample takes at least a millisecond, and three after a jump."""

    last = 0

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        time.sleep(0.001 if index == self.last + 1 else 0.003)
        self.last = index
        return np.zeros(1000, np.float32), 0


def test_the_figures_are_measured_and_the_loader_is_left_alone():
    loader, calls = data.DataLoader(Slow(), 2, threads=1), []
    before = loader.state_dict()
    result = data.profile(loader, lambda x, y: calls.append((x.shape, y.shape)), seconds=0.03)
    assert 0 < result.samples_per_second < 1000
    assert list(result.by_batch_size) == [1, 2, 8]
    assert result.bytes_per_batch == 2 * 4008 <= result.peak_memory_bytes
    assert set(calls) == {((2, 1000), (2,))}
    assert result.wait_share > 0.5
    assert "waiting for data" in str(result)
    assert loader.state_dict() == before


def test_shuffling_and_waiting_follow_the_clock(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("sprat.data.loading.profiling.advice", lambda *_: None)
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock[-1] + seconds))
    monkeypatch.setattr(time, "perf_counter", lambda: clock[-1])
    result = data.profile(data.DataLoader(Slow(), 2, threads=1), lambda batch: time.sleep(0.006))
    assert (result.samples_per_second, result.wait_share) == pytest.approx((1000, 0.25))
    assert result.shuffle_cost == pytest.approx(2, abs=0.1)


class Calls:
    def __init__(self, load):
        self.load, self.callers = load, set()

    def __len__(self):
        return 50

    def __getitem__(self, index):
        self.callers.add(threading.get_ident())
        return self.load() or 0


def test_it_says_what_would_help_and_tries_no_threads_itself(monkeypatch):
    monkeypatch.setattr(advice, "usable_cpus", lambda: 2)
    waiting = Calls(lambda: time.sleep(0.001))
    assert "Try threads=" in str(data.profile(data.DataLoader(waiting, 2), seconds=0.02))
    assert waiting.callers == {threading.get_ident()}
    assert "Try processes=2" in advice.advice(data.DataLoader(Calls(lambda: sum(range(30_000))), 2), 0.1)
    for loader in data.DataLoader(waiting, 2, threads=2), data.DataLoader(np.zeros((4, 10**5)), 2):
        assert advice.advice(loader, 0.02) is None


def test_each_kind_of_data_opens(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3, 2)))
    np.savez(tmp_path / "xy.npz", x_train=np.zeros((4, 2)), y_train=np.arange(4), x_test=np.zeros((1, 2)))
    (tmp_path / "train-images-idx3-ubyte").write_bytes(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x01ab")
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x02\0\1")
    assert [len(open_dataset(tmp_path / name, DataOptions())) for name in ("x.npy", "xy.npz", "")] == [
        3,
        4,
        2,
    ]
    (tmp_path / "xy.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(ValueError, match=r"xy\.npz cannot be read"):
        open_dataset(tmp_path / "xy.npz", DataOptions())


def sprat(*words):
    return subprocess.run([sys.executable, "-m", "sprat", *map(str, words)], capture_output=True, text=True)


def test_pack_and_then_profile(tmp_path):
    for name in "cat", "dog":
        (tmp_path / "in" / name).mkdir(parents=True)
        Image.new("RGB", (20, 30)).save(tmp_path / "in" / name / "0.jpg")
    failed = sprat("pack", tmp_path / "in", "--size", 8, "--patch", 3, "--out", tmp_path / "out")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "multiple" in failed.stderr
    assert (
        "2 records"
        in sprat("pack", tmp_path / "in", "--size", 8, "--patch", 4, "--out", tmp_path / "out").stdout
    )
    figures = json.loads(sprat("profile", tmp_path / "out", "--batch-size", 2, "--json").stdout)
    assert figures["bytes_per_batch"] == 2 * (8 * 8 * 3 * 4 + 8)
    assert list(figures["by_batch_size"]) == ["1", "2"]
