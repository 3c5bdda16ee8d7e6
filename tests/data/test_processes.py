import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from sprat import data

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")  # of the threads that other tests have left
METHODS = multiprocessing.get_all_start_methods()
forks = pytest.mark.skipif(METHODS[0] != "fork", reason="It uses a closure.")


class Calls:
    def __init__(self, load, count=40):
        self.load, self.count = load, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.load(index)


def workers():
    return [child for child in multiprocessing.active_children() if child.name == "sprat-loader"]


@forks
def test_batches_equal_those_without_processes():
    dataset = data.Subset(Calls(lambda i: (np.full(30_000, i), os.getpid())), range(3, 40))
    plain, shared = (data.DataLoader(dataset, 4, True, transform=data.Jitter(1), processes=n) for n in (0, 3))
    for _ in range(2):
        (wanted, _), (found, makers) = (
            map(np.concatenate, zip(*each, strict=True)) for each in (plain, shared)
        )
        np.testing.assert_array_equal(found, wanted)
        assert len(set(makers) - {os.getpid()}) == 3 and not workers()


@forks
def test_random_draws_never_repeat_and_follow_from_the_seed_and_the_position():
    own, old = np.random.default_rng(0), random.Random(0)
    dataset = Calls(lambda i: [own.random(), old.random(), random.random(), np.random.rand()], 12)
    two, three, other = (
        data.DataLoader(dataset, 2, seed=s, processes=n) for s, n in ((0, 2), (0, 3), (1, 2))
    )
    ranks = [data.DataLoader(dataset, 2, seed=2, rank=rank, world_size=2, processes=2) for rank in (0, 1)]
    draws = np.concatenate([*two, *two, *other, *ranks[0], *ranks[1]])
    assert len(np.unique(draws)) == draws.size
    three.load_state_dict(three.state_dict() | {"batch": 1})
    np.testing.assert_array_equal(np.concatenate([*three, *three]), draws[2:24])


@forks
def test_awkward_fields_arrive_whole():
    def batch(_):
        return np.zeros((0, 3)), np.eye(3, 4).T, np.arange(9)[::2], np.array(["a", "bc"]), np.array(2.5)

    for found in data.DataLoader(Calls(int), 20, collate=batch, processes=2):
        np.testing.assert_equal(found, batch(None))
        assert all(field.flags.writeable for field in found)


class NeedsTwo(Exception):
    def __init__(self, first, second):
        super().__init__(first)


@pytest.mark.parametrize(
    ("error", "kind"),
    [(KeyError("k"), KeyError), (OSError(2, "gone", "a"), FileNotFoundError), (NeedsTwo(1, 2), RuntimeError)],
)
@forks
def test_an_exception_names_its_sample_and_follows_the_batches_before(error, kind):
    def load(index):
        if index == 21:
            raise error
        return index

    loader, seen = data.DataLoader(Calls(load), 4, processes=2), []
    with pytest.raises(kind) as caught:
        seen.extend(loader)
    assert "Sample 21" in str(caught.value) and "raise error" in caught.value.__notes__[-1]
    assert len(seen) == loader.state_dict()["batch"] == 5 and not workers()


@forks
def test_a_process_that_dies_is_an_error():
    loader = data.DataLoader(Calls(lambda i: i != 9 or os.kill(os.getpid(), signal.SIGKILL)), 4, processes=2)
    with pytest.raises(ChildProcessError, match="-9"):
        list(loader)
    assert loader.state_dict()["batch"] == 2 and not workers()


@forks
def test_a_death_is_noticed_while_a_child_of_the_process_holds_its_socket():
    reading, writing = os.pipe()

    def load(_):
        if not os.fork():
            os.close(writing)
            os.read(reading, 1)
        os._exit(3)

    with pytest.raises(ChildProcessError, match=r"code 3\. The data set"):
        list(data.DataLoader(Calls(load), 4, processes=1))
    os.close(writing), os.close(reading)


@forks
def test_a_break_ends_even_processes_that_are_stuck():
    for _ in data.DataLoader(Calls(lambda i: i < 4 or time.sleep(600)), 4, processes=2):
        assert len(workers()) == 2
        break
    assert not workers()


@forks
def test_a_file_is_refused_unless_each_process_opens_it(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(40)))
    files = []

    def read(index):
        files[:] = files or [os.fdopen(os.open(tmp_path / "bytes", os.O_RDONLY), "rb", 0)]
        files[0].seek(index)
        return files[0].read(1)[0]

    loader = data.DataLoader(Calls(read), 4, processes=2)
    assert np.concatenate(list(loader)).tolist() == list(range(40))
    read(0)
    with files[0], pytest.raises(ValueError, match="inside __getitem__"):
        list(loader)


SCRIPT = """
import multiprocessing, sys, time
from sprat import data

class Stuck:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index if index < 2 else time.sleep(60)

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    for batch in data.DataLoader(Stuck(), 1, processes=2):
        print(*batch, flush=True)
"""


@pytest.mark.parametrize("method", METHODS)
def test_no_process_outlives_a_killed_parent(method, tmp_path):
    (tmp_path / "loop.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "loop.py", method], stdout=subprocess.PIPE) as parent:
        assert [int(parent.stdout.readline()) for _ in range(2)] == [0, 1]
        parent.kill()
        parent.communicate(timeout=20)  # the pipe ends with the last process that has inherited it
