import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from needs import OWN_MOUNTS, need, posix_only
from robustness.fuzzing import script, succeeded

from sprat.files import replacing, system


@posix_only
@pytest.mark.parametrize("fault", ["limit", "kill"])
def test_a_failed_write_leaves_the_old_file(tmp_path, fault):
    succeeded(script("writers", fault, tmp_path))


def test_on_a_disk_that_is_really_full_or_read_only(tmp_path):
    need("own mounts")
    succeeded(script("writers", "full", tmp_path, prefix=OWN_MOUNTS))


@pytest.fixture
def old(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    return tmp_path / "file"


def write_new(path):
    with replacing(path) as file:
        file.write(b"new")


def contents(folder):
    return [path.read_bytes() for path in folder.iterdir()]


def test_an_interrupted_write_leaves_no_file(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert contents(old.parent) == [b"old"]


def test_the_next_write_removes_what_a_dead_writer_left(old):
    code = "import os, sys, sprat.files\nwith sprat.files.replacing(sys.argv[1]): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, old]).returncode == 9
    assert sorted(contents(old.parent)) == [b"", b"old"]
    write_new(old)
    assert contents(old.parent) == [b"new"]


def test_a_mapped_file_is_replaced_and_its_reader_keeps_the_old_one(old):
    with system.open_shared(old) as file:
        mapped = np.memmap(file, mode="r")
    write_new(old)
    assert (bytes(mapped), old.read_bytes()) == (b"old", b"new")
    del mapped
    assert contents(old.parent) == [b"new"]


def test_a_write_outlasts_another_programs_look_at_the_file(old):
    with old.open("rb") as reader:
        threading.Timer(0.1, reader.close).start()
        write_new(old)
    assert contents(old.parent) == [b"new"]


@pytest.mark.skipif(
    sys.platform != "win32", reason="Only there can a reader keep a file from being replaced."
)
def test_a_file_that_another_program_keeps_open_is_named_and_stays_whole(old):
    with old.open("rb"), pytest.raises(PermissionError, match=r"has this file open.*file"):
        write_new(old)
    assert contents(old.parent) == [b"old"]


def test_writers_of_one_file_never_take_each_other_for_dead(tmp_path):
    path, together = tmp_path / ("ü" * 120), threading.Barrier(8)

    def write(number):
        together.wait()
        for _ in range(40):
            with replacing(path, durable=False) as file:
                file.write(bytes([number]) * 20_000)
            with system.open_shared(path) as file:
                assert len(content := file.read()) == 20_000 and len(set(content)) == 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_links_and_permissions_stay_and_only_files_are_replaced(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "real").read_bytes() == b"new" and (tmp_path / "link").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(OSError, match="folder or a device"), replacing(path):
            pass
