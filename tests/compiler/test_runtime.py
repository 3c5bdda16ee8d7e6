"""Threads, signals, forks and the cache: what surrounds the kernels."""

import ctypes
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from needs import posix_only
from stacks import force

import sprat
from sprat import nn
from sprat.compiler import HALT, STEP, Executable, Program, cache, cpus, each, team, when, wrap
from sprat.compiler.target import host_target

TRAIN = """
import hashlib, numpy as np, sprat
def train():
    x = np.random.default_rng(0).standard_normal((256, 64), np.float32)
    model = sprat.nn.MLP([64, 256, 2])
    sprat.Trainer(model, sprat.Adam(), threads=2).fit((x, x[:, 0] > 0), 2, 64, progress=False)
    return hashlib.sha256(model[0].weight).hexdigest()
"""


def python(code, **variables):
    command = [sys.executable, "-W", "ignore", "-c", TRAIN + textwrap.dedent(code)]
    return subprocess.run(
        command, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout.split()


def trained():
    x = np.random.default_rng(0).standard_normal((500, 20, 3), np.float32)
    model = nn.Sequential(
        nn.Conv1D(3, 8, 3), nn.BatchNorm(8), nn.Dropout(0.1), nn.Flatten(), nn.Dense(144, 2)
    )
    history = sprat.Trainer(model, sprat.Adam()).fit((x, x[:, 0, 0] > 0), 5, 24, progress=False)
    return history.loss, model[0].weight.tolist()


def test_the_bits_do_not_depend_on_who_runs_which_shard(monkeypatch):
    force(monkeypatch, host_target(), False, 5)
    with team._team.busy:  # one thread runs all shards
        wanted = trained()
    assert trained() == wanted
    with ThreadPoolExecutor(3) as pool:
        assert all(future.result() == wanted for future in [pool.submit(trained) for _ in range(3)])


def count(counter, halt, step):
    counter[0] += 1
    with when(step.equals(700)):
        halt.value = 1


def copy_counter(seen, counter):
    seen[0] += counter[0]


@pytest.mark.parametrize("shards", [1, 2, 7])
def test_phases_run_in_order_until_a_kernel_halts(shards):
    program, counters, seen = (
        Program(shards),
        np.zeros((shards, 1), np.int64),
        np.zeros((shards, 1), np.int64),
    )
    for part in program.parts(shards):
        program.call(count, wrap(counters).at(part.start), HALT, STEP)
    program.barrier()
    for part in program.parts(shards):
        program.call(copy_counter, wrap(seen).at(part.start), wrap(counters).at(shards - 1 - part.start))
    executable = Executable(program)
    assert not executable.run(0, 300) and executable.run(300, 1000) and executable.reached == 700
    assert (counters == 701).all() and (seen == 700 * 701 // 2).all()


def halve(y):
    for at in each(y.shape):
        y[at] *= 0.5


@pytest.mark.parametrize("shards", [1, 2])
def test_denormals_are_flushed_in_kernels_only(shards):
    tiny = np.finfo(np.float32).tiny
    program, values = Program(shards), np.full(64, tiny)
    for part in program.parts(64):
        program.call(halve, wrap(values).at(part))
    Executable(program).run()
    assert not values.any() and tiny * np.float32(0.5) > 0


def test_ctrl_c_stops_an_epoch_and_leaves_a_usable_model():
    x, y = np.broadcast_to(np.ones(512, np.float32), (2_000_000, 512)), np.zeros(2_000_000, np.int64)
    trainer = sprat.Trainer(nn.MLP([512, 512, 2]), sprat.Adam())
    trainer.fit((x[:64], y[:64]), 1, 64, progress=False)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        trainer.fit((x, y), 1, 64, progress=False)
    signal.signal(signal.SIGINT, previous)
    assert trainer.steps < len(x) / 64 / 2
    assert trainer.step(x[:64], y[:64]) < 0.5 and trainer.model.accuracy(x[:9], y[:9]) == 1


@posix_only
def test_training_works_in_a_forked_child():
    code = """
        import multiprocessing
        print(train())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(train))
    """
    parent, child = python(code)
    assert parent == child


def test_a_thread_that_outlives_the_main_one_can_compile(tmp_path):
    code = """
        import threading
        threading.Thread(target=lambda: (threading.main_thread().join(), print(train()))).start()
    """
    assert python(code, SPRAT_CACHE=str(tmp_path)) == python("print(train())")


def test_a_missing_blocked_or_damaged_cache_changes_nothing(tmp_path):
    counting = "from sprat.compiler import codegen as c; p, n = c.prepared, []"
    counting += "; c.prepared = lambda function: n.append(function) or p(function)"
    code, folder = f"{counting}; print(train(), len(n))", tmp_path / "new/cache"
    bits, compiled = python(code, SPRAT_CACHE=str(folder))
    assert int(compiled) > 10 and python(code, SPRAT_CACHE=str(folder)) == [bits, "0"]
    first, second, third, *_ = (folder / "kernels").iterdir()
    second.write_bytes(first.read_bytes())
    first.write_bytes(first.read_bytes()[:-9] + b"\xcc" * 9)
    third.write_bytes(b"")
    assert python(code, SPRAT_CACHE=str(folder)) == [bits, "3"]
    # Nothing can be written below a file, even by root.
    assert python(code, SPRAT_CACHE=str(first)) == [bits, compiled]


def test_the_cache_drops_its_oldest_files(tmp_path, monkeypatch):
    monkeypatch.setenv("SPRAT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_FILES", 2)
    for age, key in enumerate(["aa", "bb", "00"]):
        cache.write(key, b"code")
        os.utime(tmp_path / "kernels" / key, (age, age))
    assert [cache.read(key) for key in ("aa", "bb", "00")] == [None, b"code", b"code"]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "200000 100000"}, 2),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 96),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/cpu.max": "50000 100000",
                "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            },
            1,
        ),
        (
            {
                "proc/self/cgroup": "4:cpu,cpuacct:/docker/x",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "350000",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            },
            3,
        ),
        ({}, 96),
    ],
)
def test_a_containers_quota_is_honoured(files, cores, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    quota = cpus.cpu_quota(tmp_path)
    monkeypatch.setattr(cpus, "cpu_quota", lambda: quota)
    monkeypatch.setattr(cpus, "performance_cores", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96), raising=False)
    assert cpus.usable_cpus() == cores


@pytest.mark.parametrize(("answers", "cores"), [({b"hw.perflevel0.logicalcpu": 6}, 6), ({}, 10)])
def test_on_apples_chips_only_the_performance_cores_count(answers, cores, monkeypatch):
    number, size = ctypes.POINTER(ctypes.c_int32), ctypes.POINTER(ctypes.c_size_t)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, number, size, ctypes.c_void_p, ctypes.c_size_t)
    def sysctlbyname(name, value, room, new, new_size):
        if name not in answers or room[0] < 4 or new or new_size:
            return -1
        value[0] = answers[name]
        return 0

    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(cpus, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(cpus, "os", SimpleNamespace(cpu_count=lambda: 10))
    monkeypatch.setattr(cpus, "cpu_quota", lambda: 96)
    monkeypatch.setattr(cpus, "performance_cores", cpus.performance_cores.__wrapped__)
    assert cpus.usable_cpus() == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks here")
def test_one_core_starts_no_thread_unless_asked_and_then_still_finishes():
    code = """
        import os, threading
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        sprat.nn.MLP([64, 256, 2]).predict(np.ones((1000, 64)))
        print(threading.active_count(), train(), threading.active_count())
    """
    assert python(code) == ["1", *python("print(train())"), "2"]


def test_importing_loads_no_heavy_library():
    heavy = "pyarrow", "PIL", "requests", "rich", "click", "torch", "matplotlib", "onnx", "sklearn"
    assert not set(python("import sys; print(*sys.modules)")) & set(heavy)


@pytest.mark.skipif(sys.platform != "linux", reason="It relies on how Linux places mappings.")
def test_code_and_its_constants_stay_together_in_a_fragmented_address_space():
    code = """
        import ctypes, mmap, numpy
        from sprat import nn
        nn.ReLU().forward([[1.0]])
        libc = ctypes.CDLL(None)
        libc.mmap.restype, size, page = ctypes.c_void_p, ctypes.c_size_t, mmap.PAGESIZE
        reserve = lambda n: libc.mmap(None, size(n), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, size(0))
        start = reserve(16 << 32)
        while reserve(page) > start:  # fill all holes above it
            pass
        for hole in range(16):  # single pages, 4 GB apart
            libc.munmap(size(start + (hole << 32) + page), size(page))
        print(nn.Tanh().forward(numpy.ones((1, 8)))[0, 0])
    """
    assert float(*python(code)) == pytest.approx(np.tanh(1), abs=1e-6)
