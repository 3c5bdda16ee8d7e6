"""Meets each of Sprat's writers with a fault: writers.py FAULT FOLDER. The fault is limit, full or kill."""

import contextlib
import functools
import itertools
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from robustness.fuzzing import rounds

import sprat
from sprat import data, nn
from sprat.compiler import cache
from sprat.tasks.report import page as report
from sprat.tasks.report.outputs import write_outputs

X, Y = np.eye(40, dtype=np.float32), np.arange(40) % 2


@functools.cache
def model(version):
    return nn.MLP([40, 50 + version, 2])


@functools.cache
def exported(version, package=None):
    return sprat.export_c(model(version), None, name="net", package=package)


@functools.cache
def imported(version):
    with tempfile.TemporaryDirectory() as folder:
        sprat.export_onnx(model(version), path := Path(folder, "net.onnx"))
        return sprat.from_onnx(path)


def checkpoint(folder, version):
    """A longer fit carries on from the file. A shorter one needs a new start."""
    if not version:
        (folder / "run").unlink(missing_ok=True)
    sprat.Trainer(nn.MLP([40, 50, 2]), sprat.Adam()).fit(
        (X, Y), 1 + version, checkpoint=folder / "run", progress=False
    )


def with_report(folder, version):
    report.render = lambda result: str(version) * 9000
    write_outputs(SimpleNamespace(model=model(version)), folder / "model", folder / "report")


def records(folder, version):
    data.write_patch_records(
        data.TensorDataset(np.full((40, 8, 8), version, np.uint8), Y ^ version), folder, 4
    )


WRITERS = {
    "model": lambda folder, version: model(version).save(folder / "model"),
    "checkpoint": checkpoint,
    "c": lambda folder, version: exported(version).write(folder),
    "package": lambda folder, version: exported(version, "zephyr").write(folder),
    "imported": lambda folder, version: imported(version).save(folder / "model"),
    "onnx": lambda folder, version: sprat.export_onnx(model(version), folder / "net.onnx"),
    "report": with_report,
    "records": records,
}


def contents(folder, pattern="*"):
    """Without the hidden folder in which records keep their earlier files during a write."""
    paths = (path for path in folder.rglob(pattern) if not path.parent.name.startswith("."))
    return {path: path.read_bytes() for path in paths if path.is_file()}


@contextlib.contextmanager
def size_limit(folder, room):
    hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, hard))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))


@contextlib.contextmanager
def full_disk(folder, room):
    with (folder / "filler").open("wb", buffering=0) as filler:
        with pytest.raises(OSError, match="No space"):
            while True:
                filler.write(bytes(1 << 16))
        filler.truncate(filler.tell() - room // 4096 * 4096)
    yield
    (folder / "filler").unlink()


@contextlib.contextmanager
def read_only(folder, room):
    subprocess.run(["mount", "-o", "remount,ro", folder], check=True)
    yield
    subprocess.run(["mount", "-o", "remount,rw", folder], check=True)


def without_room(root, faults):
    imported(1)  # which takes room of its own
    for name, write in WRITERS.items():
        (folder := root / name).mkdir()
        write(folder, 0)
        before = contents(folder)
        for fault, room in itertools.product(faults, [0, 1, 5000, max(map(len, before.values())) - 4200]):
            with fault(root, room), pytest.raises(OSError, match=str(folder)):
                write(folder, 1)
            assert contents(folder) == before, name
        write(folder, 1)
        assert contents(folder) != before


def journal_without_room(root, fault):
    """The search stops. Run again, it takes the lines that are whole."""
    search = functools.partial(sprat.search, (X, Y), trials=2, folds=2, epochs=1, jobs=1, int8=False)
    with fault(root, 0), pytest.raises(OSError, match="journal"):
        search(journal=root / "journal")
    with size_limit(root, 200), pytest.raises(OSError, match="journal"):
        search(journal=root / "journal")
    assert search(journal=root / "journal").trials == search().trials


def training_without_caches(root, faults):
    for number in range(8):
        (root / f"images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 255 * (number % 2)).save(root / f"images/{number % 2}/{number}.png")
    os.environ["SPRAT_CACHE"] = str(root / "cache")
    (root / "cache/images").mkdir(parents=True)
    for number, fault in enumerate(faults):
        with fault(root, 0):
            net = nn.Sequential(nn.GlobalAvgPool(), nn.Dense(3, 2 + number))
            images = data.ImageFolder(root / "images", 32)
            sprat.Trainer(net, sprat.Adam(0.1)).fit(images, 30, progress=False)
        assert net.accuracy(data.ImageFolder(root / "images", 32, cache=False)) == 1
        assert not contents(root / "cache/images") and not contents(root / "cache", "*/.*")


def kill_soon(rng, work, seconds):
    if not (child := os.fork()):
        try:
            for version in itertools.cycle([1, 0]):
                work(version)
        finally:
            os._exit(1)
    time.sleep(rng.uniform(0, 3 * seconds))
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def killed(root):
    def kernel(folder, version):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SPRAT_CACHE", str(folder.parent))
            cache.write("key", bytes([version]) * 100_000)

    littered = 0
    for name, write in (WRITERS | {"kernels": kernel}).items():
        (folder := root / name).mkdir()
        versions = []
        for version in 0, 1, 0, 1:  # the last runs at full speed
            began = time.perf_counter()
            write(folder, version)
            seconds = time.perf_counter() - began
            versions.append(contents(folder))
        for rng in rounds(8):
            kill_soon(rng, functools.partial(write, folder), 0.002 + seconds)
            for file, content in contents(folder, "[!.]*").items():
                assert content in [version[file] for version in versions], file
            if name == "records":
                x, y = data.PatchRecords(folder)[0]
                assert (x[0, 0] > -1) == y
            elif name != "checkpoint":
                assert contents(folder, "[!.]*").keys() == versions[0].keys()
            assert len(contents(folder, ".*")) <= len(versions[0])
            littered += bool(contents(folder, ".*"))
        write(folder, 0)
        assert contents(folder) == versions[0] and not list(folder.rglob(".*"))
    assert littered  # or else no kill came during a write


if __name__ == "__main__":
    fault, root = sys.argv[1], Path(sys.argv[2])
    if fault == "kill":
        killed(root)
    else:
        if fault == "full":
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", root], check=True)
        faults = [full_disk, read_only] if fault == "full" else [size_limit]
        without_room(root, faults)
        if fault == "limit":
            journal_without_room(root, size_limit)
        training_without_caches(root, faults)
