import gzip
import hashlib
import io
import pickle
import struct
import subprocess
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from needs import need

from sprat import data
from sprat.data.downloads import catalog, download, transfer

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
FIRST = "train-images-idx3-ubyte.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (_, folder, name) = self.server, self.path.split("/")
        server.requests.append(name)
        fault = server.faults.pop(0) if server.faults else None
        if fault == "403" or (folder, name) not in server.files:
            self.send_error(403)
            return
        content = server.files[folder, name]
        if fault == "changed":
            content = bytes(len(content))
        server.ranges.append(wanted := self.headers["Range"])
        resumes = wanted and server.resumes
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if resumes else 0
        if start >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if resumes else 200)
        if resumes:
            start -= fault == "another range"
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        content = content[start:]
        if fault != "unannounced cut":
            self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Encoding", "gzip")  # as some servers say of any .gz file
        self.end_headers()
        self.wfile.write(content[:20])
        if fault == "together":
            server.barrier.wait(30)
        if fault == "stall":
            self.rfile.read()
        elif fault not in ("cut", "unannounced cut"):
            self.wfile.write(content[20:][::-1] if fault == "wrong" else content[20:])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serves two small sets in place of MNIST (all pixels 51) and Fashion-MNIST (102)."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.barrier = {}, [], [], threading.Barrier(2)
        server.ranges, server.resumes = [], False
        server.url = f"http://127.0.0.1:{server.server_port}"
        for name, value in ("MNIST", 1), ("FASHION_MNIST", 2):
            source, files = getattr(catalog, name), []
            arrays = [np.full((3, 28, 28), 51 * value, np.uint8), np.full(3, value, np.uint8)] * 2
            for file, array in zip(source.files, arrays, strict=True):
                header = struct.pack(f">4B{array.ndim}i", 0, 0, 8, array.ndim, *array.shape)
                content = server.files[name, file.name] = gzip.compress(header + array.tobytes())
                files.append(
                    catalog.File(file.name, *[hashlib.sha256(x).hexdigest() for x in (content, array)])
                )
            addresses = f"{server.url}/{name}/", f"{server.url}/gone/"
            monkeypatch.setattr(catalog, name, source._replace(addresses=addresses, files=tuple(files)))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def pixel(parts):
    return round(parts[1][0][0][0, 0] * 255)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_set_is_downloaded_once_and_kept_apart_in_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path)
    for _ in range(2):
        assert (pixel(data.download_mnist()), pixel(data.download_fashion_mnist())) == (51, 102)
    assert len(server.requests) == len(files_in(tmp_path)) == 8


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("403", "403"),
        ("cut", "IncompleteRead"),
        ("wrong", "hash"),
        ("unannounced cut", "20 bytes"),
        ("stall", "timed out"),
    ],
)
def test_a_bad_response_is_tried_again_and_never_kept(server, tmp_path, monkeypatch, fault, reason):
    tries = 4 if "cut" in fault else 2  # each of two rounds finds out that the server does not resume
    server.faults = [fault] * (tries + (fault != "stall"))
    with monkeypatch.context() as patch, pytest.raises(OSError, match=reason):
        patch.setattr(transfer, "TIMEOUTS", 0.05 if fault == "stall" else 60)
        data.download_mnist(tmp_path, mirror=f"{server.url}/MNIST")
    assert files_in(tmp_path) == []
    assert pixel(data.download_mnist(tmp_path, mirror=f"{server.url}/MNIST")) == 51
    assert server.requests.count(FIRST) == tries + 2 - (fault == "stall")


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut"] * 2, [0, 20, 40]),
        (["unannounced cut"] * 2, [0, 20, 40]),
        (["cut", "403", "403", "cut"], [0, 20, 40]),
        (["cut", "changed"], [0, 20, 0]),
        (["cut", "another range"], [0, 20, 0]),
    ],
)
def test_a_dropped_download_carries_on_where_it_was(server, tmp_path, monkeypatch, faults, starts):
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
    server.faults, server.resumes = list(faults), True
    assert pixel(data.download_mnist(tmp_path, mirror=f"{server.url}/MNIST")) == 51
    assert (tmp_path / FIRST).read_bytes() == server.files["MNIST", FIRST]
    assert server.ranges[:3] == [f"bytes={start}-" if start else None for start in starts]


def test_a_server_that_stays_away_is_given_up(server, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
    server.faults, server.resumes = ["cut", *["403"] * 9], True
    with pytest.raises(OSError, match="403"):
        data.download_mnist(tmp_path, mirror=f"{server.url}/MNIST")
    assert (len(server.requests), files_in(tmp_path)) == (5, [])


def test_the_next_address_takes_over(server, tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "MNIST", catalog.MNIST._replace(addresses=catalog.MNIST.addresses[::-1]))
    assert pixel(data.download_mnist(tmp_path)) == 51
    assert len(server.requests) == 8


def test_a_broken_file_is_replaced_but_another_sets_file_is_not(server, tmp_path):
    (tmp_path / FIRST).write_bytes(server.files["MNIST", FIRST][:-9])
    assert (pixel(data.download_mnist(tmp_path)), pixel(data.download_fashion_mnist(tmp_path))) == (51, 102)
    assert (tmp_path / FIRST).read_bytes() == server.files["MNIST", FIRST]
    assert (pixel(data.download_mnist(tmp_path)), pixel(data.download_fashion_mnist(tmp_path))) == (51, 102)
    assert len(server.requests) == 8


@pytest.mark.parametrize("folder", ["", "FashionMNIST/raw"])
def test_unpacked_files_need_no_network(server, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    for file in catalog.FASHION_MNIST.files:
        (tmp_path / folder / file.name[:-3]).write_bytes(
            gzip.decompress(server.files["FASHION_MNIST", file.name])
        )
    assert pixel(data.download_fashion_mnist(tmp_path)) == 102
    assert not server.requests


def test_without_a_network_the_error_says_which_files_to_put_where(tmp_path, closed_port):
    with pytest.raises(OSError, match="refused") as caught:
        data.download_mnist(tmp_path, mirror=closed_port)
    assert all(text in str(caught.value) for text in (FIRST, "t10k-labels-idx1-ubyte.gz", str(tmp_path)))


DOWNLOADER = """
import pickle, sys, sprat.data.downloads.catalog
sprat.data.downloads.catalog.MNIST = pickle.loads(bytes.fromhex(sys.argv[1]))
print(len(sprat.data.download_mnist(sys.argv[2], mirror=sys.argv[3])[0]))
"""


def test_two_processes_download_at_once(server, tmp_path):
    server.faults = ["together"] * 2
    source = pickle.dumps(catalog.MNIST).hex()
    command = [sys.executable, "-c", DOWNLOADER, source, tmp_path / "new", f"{server.url}/MNIST"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [process.communicate(timeout=60)[0] for process in processes] == ["3\n"] * 2
    assert server.requests[:2] == [FIRST] * 2
    assert files_in(tmp_path) == sorted(file.name for file in catalog.MNIST.files)


def test_a_killed_download_leaves_nothing_behind_the_next(server, tmp_path):
    server.faults = ["stall"]
    command = [
        sys.executable,
        "-c",
        DOWNLOADER,
        pickle.dumps(catalog.MNIST).hex(),
        tmp_path,
        f"{server.url}/MNIST",
    ]
    with subprocess.Popen(command) as process:
        while not server.requests and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert files_in(tmp_path) == [f".{FIRST}.0.partial"]
    assert pixel(data.download_mnist(tmp_path)) == 51
    assert files_in(tmp_path) == sorted(file.name for file in catalog.MNIST.files)


def test_a_full_disk_is_not_blamed_on_the_network(server, tmp_path):
    resource = pytest.importorskip("resource", reason="Only POSIX limits the size of files.")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=f"Make room.*{FIRST}"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stderr", io.StringIO())  # pytest's own is a file
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
        try:
            data.download_mnist(tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (server.requests, files_in(tmp_path)) == ([FIRST], [])


def test_a_cache_that_cannot_be_written_costs_only_time(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # nothing can be written below a file, even by root
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path / "file")
    with pytest.warns(UserWarning, match="not kept"):
        assert pixel(data.download_mnist()) == 51
    with pytest.raises((NotADirectoryError, FileExistsError), match="file"):
        data.download_mnist(tmp_path / "file/mine")


def test_an_endless_answer_is_cut_off(server, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MOST_BYTES", 30)
    with pytest.raises(OSError, match="more than 30 bytes"):
        data.download_mnist(tmp_path)


def test_others_may_read_a_download_as_the_umask_allows(server, tmp_path):
    (tmp_path / "plain").touch()
    data.download_mnist(tmp_path)
    assert (tmp_path / FIRST).stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_archives_odd_members_are_neither_followed_nor_written(server, tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes(bytes(3074))
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name in "../train.bin", f"{tmp_path}/outside":
            archive.add(tmp_path / "secret", name)
        link = tarfile.TarInfo("test.bin")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret")
        archive.addfile(link)
    server.files["cifar", "odd.tar.gz"] = buffer.getvalue()
    file = catalog.File("odd.tar.gz", hashlib.sha256(buffer.getvalue()).hexdigest())
    monkeypatch.setitem(catalog.CIFAR, 100, catalog.CIFAR[100]._replace(files=(file,)))
    with pytest.raises(OSError, match=r"lacks test\.bin"):
        data.download_cifar100(tmp_path / "data", mirror=f"{server.url}/cifar")
    assert files_in(tmp_path) == ["odd.tar.gz", "secret"]


def test_real_mnist_through_a_mirror(real_data, tmp_path, closed_port, server, monkeypatch):
    monkeypatch.undo()  # the real checksums
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.files = {("real", path.name): path.read_bytes() for path in (real_data / "mnist").iterdir()}
    data.download_mnist(tmp_path, mirror=f"{server.url}/real")
    train, test = data.download_mnist(tmp_path, mirror=closed_port)
    x, y = next(iter(data.DataLoader(train, 5)))
    assert (len(train), len(test), y.tolist()) == (60_000, 10_000, [5, 0, 4, 1, 9])
    assert (x.shape, x.dtype, x.max(), y.dtype) == ((5, 28, 28), np.float32, 1, np.int64)
    assert train.storage().fields[0].array.dtype == np.uint8
    with pytest.raises(OSError, match="is not Fashion-MNIST's"):
        data.download_fashion_mnist(tmp_path, mirror=closed_port)


def test_debians_recompressed_fashion_mnist(closed_port):
    need(DEBIAN_FASHION)
    train, test = data.download_fashion_mnist(DEBIAN_FASHION, mirror=closed_port)
    assert (len(train), len(test), train.classes[train[0][1]]) == (60_000, 10_000, "Ankle boot")
