import collections
import itertools
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sprat import data

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)
STORED_STATE = Path(__file__).parents[1] / "fixtures" / "loader_state_v1.json"


def numbers(count, in_arrays=True):
    return data.TensorDataset(np.arange(count)) if in_arrays else [(k,) for k in range(count)]


def taken(batches):
    return [batch[0].tolist() for batch in batches]


def flat(batches):
    return [sample for batch in batches for sample in batch]


@quick
@given(st.integers(1, 150), st.integers(1, 12), st.integers(1, 5), st.booleans(), st.booleans(), st.data())
def test_each_sample_comes_once_an_epoch(count, size, world, shuffle, drop_last, draws):
    dataset, threads = numbers(count, draws.draw(st.booleans())), draws.draw(st.sampled_from([None, 1, 3]))
    options = {"drop_last": drop_last, "world_size": world, "threads": threads}
    fewest, most = count // world, -(-count // world)
    if fewest < size if drop_last else shuffle and fewest < -(-most // size):
        with pytest.raises(ValueError, match=r"no batch|equally many"):
            data.DataLoader(dataset, size, shuffle, rank=world - 1, **options)
        return
    loaders = [data.DataLoader(dataset, size, shuffle, rank=rank, **options) for rank in range(world)]
    for _ in range(2):
        ranks = [taken(loader) for loader in loaders]
        samples = flat(flat(ranks))
        assert list(map(len, ranks)) == list(map(len, loaders))
        assert not shuffle or len(set(map(len, ranks))) == 1
        assert all((size if drop_last else 1) <= len(batch) <= size for batch in flat(ranks))
        assert len(set(samples)) == len(samples) > count - (world * size if drop_last else 1)


@pytest.mark.parametrize("count", [17, 257, 265])
def test_a_rank_that_is_one_sample_short_still_takes_every_step(count):
    loaders = [data.DataLoader(numbers(count), 4, True, rank=rank, world_size=2) for rank in range(2)]
    first, second = map(taken, loaders)
    assert len(first) == len(second)
    assert list(map(len, second[-3:])) == [4, 2, 2]
    assert sorted(flat(first + second)) == list(range(count))
    assert [loader.native for loader in loaders] == [True, False]


@settings(quick, max_examples=40)
@given(st.integers(2, 24), st.integers(2, 6), st.integers(1, 2), st.booleans(), st.booleans(), st.booleans())
def test_resuming_is_exact_from_every_position(count, size, world, drop_last, weighted, in_arrays):
    assume(not drop_last or count // world >= size)
    threads = itertools.cycle([None, 1, 2, 3])

    def new_loader():
        options = {"drop_last": drop_last, "rank": world - 1, "world_size": world, "threads": next(threads)}
        weights = np.arange(count) if weighted else None
        return data.DataLoader(
            numbers(count, in_arrays), size, True, transform=data.Jitter(1), weights=weights, **options
        )

    def resumed(state):
        loader = new_loader()
        loader.load_state_dict(json.loads(json.dumps(state)))
        assert loader.state_dict() == state
        return loader

    original, states, expected = new_loader(), [], []
    for _ in range(3):
        for (x,) in original:
            expected.append(x.tolist())
            states.append(original.state_dict())
    steps = len(original)
    for position, state in enumerate([new_loader().state_dict(), *states[: 2 * steps - 1]]):
        loader, boundary = resumed(state), (position // steps + 1) * steps
        assert taken(loader) == expected[position:boundary]
        assert taken(loader) == expected[boundary : boundary + steps]
    loader = new_loader()
    for batch in expected:  # a crash after every batch
        assert next(iter(loader))[0].tolist() == batch
        loader = resumed(loader.state_dict())


@pytest.mark.parametrize("position", [1, 31, 33, 99])
def test_resuming_is_exact_when_threads_gather_ahead(position):
    dataset = data.TensorDataset(np.arange(398), np.zeros((398, 4096), np.float32))
    first, second = (data.DataLoader(dataset, 4, True, threads=threads) for threads in (3, 2))
    batches = iter(first)
    collections.deque(itertools.islice(batches, position))
    second.load_state_dict(first.state_dict())
    assert taken(second) == taken(batches)


def test_a_stored_state_still_means_the_same_batches():
    loader = data.DataLoader(numbers(10), 3, shuffle=True, seed=7)
    loader.load_state_dict(json.loads(STORED_STATE.read_text()))
    assert taken(loader) == [[7, 3, 4], [1, 0, 9], [2]]


@pytest.mark.parametrize(
    "change",
    [
        {"n_samples": 11},
        {"batch_size": 2},
        {"seed": 0},
        {"weights": "ab"},
        {"version": 2},
        {"batch": 5},
        {"epoch": -1},
    ],
)
def test_a_state_of_other_settings_is_refused_and_changes_nothing(change):
    loader = data.DataLoader(numbers(10), 3, shuffle=True, seed=7)
    before = loader.state_dict()
    with pytest.raises(ValueError, match=next(iter(change))):
        loader.load_state_dict(json.loads(STORED_STATE.read_text()) | change)
    assert loader.state_dict() == before


def test_epochs_advance_by_themselves_also_after_a_break():
    steady, broken = (data.DataLoader(numbers(50), 5, shuffle=True) for _ in range(2))
    epochs = [taken(steady) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    next(iter(broken))
    assert taken(broken) == epochs[1]
    broken.set_epoch(0)
    batches = iter(broken)
    next(batches)
    steady.load_state_dict(broken.state_dict())
    steady.set_epoch(0)
    assert taken(steady) == epochs[0][1:]


def test_a_trainer_can_take_an_epoch_itself():
    iterated, native = (data.DataLoader(numbers(11), 3, True, drop_last=True) for _ in range(2))
    epoch = native.begin_epoch()
    assert epoch.order.tolist() == flat(taken(iterated))
    epoch.consumed = 2
    iterated.load_state_dict(native.state_dict())
    again = iterated.begin_epoch()
    assert (again.first_batch, again.key, again.order.tolist()) == (2, epoch.key, epoch.order.tolist())


def test_neighbouring_seeds_share_no_orders():
    loaders = [data.DataLoader(numbers(30), 30, shuffle=True, seed=seed) for seed in range(5)]
    assert len({tuple(flat(taken(loader))) for loader in loaders for _ in range(5)}) == 25


def test_every_order_is_equally_likely():
    loader = data.DataLoader(numbers(4), 4, shuffle=True)
    counts = collections.Counter(loader.begin_epoch().order.tobytes() for _ in range(2400))
    assert len(counts) == 24
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 50  # chi-squared at p = 0.001


def test_weights_set_the_share_of_each_sample():
    weights = np.tile([0, 1, 3, 0], 5000)
    samples = np.array(flat(taken(data.DataLoader(numbers(20_000), 1000, weights=weights))))
    assert len(samples) == 20_000
    assert weights[samples].all()
    assert (samples % 4 == 2).mean() == pytest.approx(0.75, abs=0.01)


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    4,
    5,
    1.0,
    2.5,
    math.nan,
    2**63,
    10**400,
    "1",
    "",
    b"1",
    [],
    [1],
    {},
]
ODD_VALUES += [np.int64(2), np.float32(1), np.array(1), np.array([1]), np.array([1, 2]), np.array(1.5), ...]


def test_any_state_resumes_rightly_or_is_refused_and_changes_nothing():
    def new_loader():
        return data.DataLoader(np.arange(10), 3, shuffle=True, seed=1)

    good, choose, accepted = new_loader().state_dict(), random.Random(0), 0
    for _ in range(1500):
        state = good | {"epoch": choose.randrange(3), "batch": choose.randrange(4)}
        state |= {
            name: choose.choice(ODD_VALUES) for name in choose.sample([*good, "x"], choose.randint(1, 2))
        }
        state = {name: value for name, value in state.items() if value is not ...}
        state = choose.choice(ODD_VALUES) if choose.random() < 0.05 else state
        loader, twin = new_loader(), new_loader()
        running, twins = iter(loader), iter(twin)
        next(running), next(twins)
        try:
            loader.load_state_dict(state)
        except (ValueError, TypeError) as error:
            assert "state" in str(error)
            assert loader.state_dict() == twin.state_dict()
            found, wanted = [*running, *loader], [*twins, *twin]
        else:
            accepted += 1
            assert all(state[name] == good[name] for name in good.keys() - {"epoch", "batch"})
            assert json.loads(json.dumps(loader.state_dict())) == {name: state[name] for name in good}
            twin.set_epoch(state["epoch"])
            found, wanted = [*loader, *loader], [*list(twin)[state["batch"] :], *twin]
        assert [batch.tolist() for batch in found] == [batch.tolist() for batch in wanted]
    assert 100 < accepted < 1000
