import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from robustness.fuzzing import script, succeeded

from sprat.files import replacing

OWN_MOUNTS = "unshare", "--map-root-user", "--mount"


@pytest.mark.parametrize("fault", ["limit", "kill"])
def test_a_failed_write_leaves_the_old_file(tmp_path, fault):
    succeeded(script("writers", fault, tmp_path))


def test_on_a_disk_that_is_really_full_or_read_only(tmp_path):
    trial = f"{' '.join(OWN_MOUNTS)} mount -t tmpfs tmpfs ."
    if subprocess.run(trial, shell=True, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("this process may not mount a file system of its own")
    succeeded(script("writers", "full", tmp_path, prefix=OWN_MOUNTS))


def test_writers_of_one_file_never_take_each_other_for_dead(tmp_path):
    path, together = tmp_path / ("ü" * 120), threading.Barrier(8)

    def write(number):
        together.wait()
        for _ in range(40):
            with replacing(path, durable=False) as file:
                file.write(bytes([number]) * 20_000)
            assert len(content := path.read_bytes()) == 20_000 and len(set(content)) == 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert list(tmp_path.iterdir()) == [path]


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
