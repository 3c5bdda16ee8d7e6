import contextlib
import threading
import time

import numpy as np
import pytest

from sprat import data


class Source:
    def __init__(self, load, count=64):
        self.load, self.count, self.callers = load, count, set()

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.callers.add(threading.get_ident())
        return self.load(index)


def slowly(index):
    time.sleep(0.003 if index % 8 < 2 else 0.0003)
    return index


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name == "sprat-loader"]


@pytest.mark.parametrize("threads", [None, 4])
def test_slow_samples_load_on_threads_and_arrive_in_order(threads):
    source = Source(slowly)
    assert np.concatenate(list(data.DataLoader(source, 2, threads=threads))).tolist() == list(range(64))
    assert len(source.callers) > 1
    assert not loader_threads()


def test_a_data_set_with_an_open_file_stays_on_the_calling_thread(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(64)))

    def read(index):
        if not source.files:
            source.files["bytes"] = stack.enter_context((tmp_path / "bytes").open("rb"))
        slowly(source.files["bytes"].seek(index))
        return source.files["bytes"].read(1)[0]

    source = Source(read)
    source.files = {}
    with contextlib.ExitStack() as stack:
        batches = list(data.DataLoader(data.Subset(source, range(32)), 2))
    assert np.concatenate(batches).tolist() == list(range(32))
    assert source.callers == {threading.get_ident()}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("make", [lambda: KeyError("k"), lambda: OSError(5, "bad disk"), ZeroDivisionError])
def test_a_samples_exception_names_it_and_follows_the_batches_before(make, threads):
    def load(index):
        if index == 41:
            raise make()
        return index

    loader, seen = data.DataLoader(Source(load), 4, threads=threads), []
    with pytest.raises(type(make())) as caught:
        seen.extend(loader)
    assert "Sample 41" in str(caught.value)
    assert len(seen) == loader.state_dict()["batch"] == 10
    assert not loader_threads()


def test_getitems_takes_whole_batches_and_still_names_a_bad_sample():
    class Batched(Source):
        def __getitems__(self, indices):
            return [100 // index for index in indices]

    source = Batched(lambda index: 100 // index)
    assert next(iter(data.DataLoader(data.Subset(source, [5, 20]), 2))).tolist() == [20, 5]
    assert not source.callers
    with pytest.raises(ZeroDivisionError, match="Sample 0"):
        list(data.DataLoader(source, 4))


@pytest.mark.parametrize("dataset", [Source(slowly), data.TensorDataset(np.zeros((64, 200_000)))])
def test_an_abandoned_loop_leaves_no_thread(dataset):
    loader = data.DataLoader(dataset, 2, threads=3)
    for _ in loader:
        assert loader_threads()
        break
    assert not loader_threads()
    with pytest.raises(ZeroDivisionError) as held:
        list(data.DataLoader(dataset, 2, threads=3, transform=lambda batch: 1 // 0))
    assert held.traceback
    assert not loader_threads()


def test_threads_that_are_slower_are_given_up():
    def load(index):
        time.sleep(0.001 if threading.current_thread().name != "sprat-loader" else 0.2)
        return index

    source = Source(load, 40)
    loader = data.DataLoader(source, 1)
    assert np.concatenate(list(loader)).tolist() == list(range(40)) and len(source.callers) > 1
    source.callers.clear()
    assert len(list(loader)) == 40 and source.callers == {threading.get_ident()}


def test_an_exception_while_threads_are_on_trial_follows_the_batches_before():
    seen = []
    with pytest.raises(ZeroDivisionError, match="Sample 4"):
        seen.extend(data.DataLoader(Source(lambda index: time.sleep(0.001) or 1 / (index - 4)), 1))
    assert len(seen) == 4
