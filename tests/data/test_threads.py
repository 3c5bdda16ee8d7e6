import threading
import time

import numpy as np
import pytest
from PIL import Image

import sprat
from sprat import data, nn
from sprat.data.loading import fetch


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


def test_slow_samples_load_on_threads_and_arrive_in_order():
    source = Source(slowly)
    assert np.concatenate(list(data.DataLoader(source, 2, threads=4))).tolist() == list(range(64))
    assert len(source.callers) > 1
    assert not loader_threads()


class LastFile(data.TensorDataset):
    """Keeps the file that it has last read. Each sample's values equal its label."""

    def __init__(self):
        super().__init__(np.zeros((48, 2)), np.arange(48) % 3)
        self.callers, self.values = set(), None

    def __getitem__(self, index):
        self.callers.add(threading.get_ident())
        self.values = np.full(2, index % 3, np.float32)
        time.sleep(0.0003)
        return self.values, index % 3


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: data.Subset(own, range(40)).split()[0]])
def test_a_users_data_set_stays_on_the_calling_thread(wrap):
    dataset = wrap(own := LastFile())
    assert all((x[:, 0] == y).all() for x, y in data.DataLoader(dataset, 2))
    trainer = sprat.Trainer(nn.MLP([2, 3]), sprat.Adam())
    trainer.fit(dataset, 1, 2, val=data.DataLoader(dataset, 2), progress=False)
    trainer.model.predict(data.DataLoader(dataset, 2))
    assert own.callers == {threading.get_ident()}


def test_only_sprats_own_images_are_decoded_on_threads(tmp_path, monkeypatch):
    class Mine(data.ImageFolder):
        pass

    def noting(name, function):
        def noted(*arguments):
            callers[name].add(threading.get_ident())
            return function(*arguments)

        return noted

    (tmp_path / "cat").mkdir()
    for number in range(8):
        Image.new("RGB", (4, 4)).save(tmp_path / f"cat/{number}.png")
    monkeypatch.setattr(fetch, "usable_cpus", lambda: 2)
    monkeypatch.setattr(data.ImageFolder, "__getitem__", noting("decode", data.ImageFolder.__getitem__))
    users = {"collate": noting("users", len), "transform": noting("users", abs)}
    for kind in data.ImageFolder, Mine:
        callers = {"decode": set(), "users": set()}
        images = data.Subset(kind(tmp_path, 64, cache=False), range(8))
        assert list(data.DataLoader(images, 2, **users)) == [2] * 4
        assert callers["users"] == {threading.get_ident()}
        assert (callers["decode"] == callers["users"]) == (kind is Mine)


@pytest.mark.parametrize("form", [lambda x, y: (x, y), lambda x, y: {"x": x, "y": y}])
@pytest.mark.parametrize("rows_a_file", [1, 10])
def test_samples_that_are_views_of_one_buffer_keep_their_values(form, rows_a_file):
    buffer = np.empty((rows_a_file, 2))

    def load(index):
        buffer[:] = (index - index % rows_a_file + np.arange(rows_a_file))[:, None]
        return form(buffer[index % rows_a_file], index)

    for shuffle in False, True:
        for batch in data.DataLoader(Source(load), 4, shuffle):
            x, y = batch.values() if isinstance(batch, dict) else batch
            np.testing.assert_array_equal(x[:, 0], y)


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
