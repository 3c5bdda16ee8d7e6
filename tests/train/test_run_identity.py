"""A checkpoint serves the same experiment, and no other."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import sprat
from sprat import data, nn

X = np.sin(np.arange(64 * 6).reshape(64, 6) ** 2 % 1000).astype(np.float32)
Y = np.arange(64) % 2
FIXTURES = Path(__file__).parent.parent / "fixtures"
NOISES = {
    "numpy's global": lambda own, shape: np.random.normal(size=shape),
    "python's global": lambda own, shape: random.gauss(0, 1) * np.ones(shape),
    "its own": lambda own, shape: own.normal(size=shape),
    "a new one each time": lambda own, shape: np.random.default_rng().normal(size=shape),
}


class Noisy:
    def __init__(self, noise, x=X, level=0.1):
        self.noise, self.x, self.level, self.own = NOISES[noise], x, level, np.random.default_rng()

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.disturbed(self.x[index]), Y[index]

    def disturbed(self, x):
        return x + self.level * self.noise(self.own, x.shape)


def epochs_trained(path, train, epochs=2, lr=0.01, **options):
    seen = []
    trainer = sprat.Trainer(nn.MLP([6, 2]), sprat.Adam(lr))
    trainer.fit(train, epochs, checkpoint=path, progress=False, callback=seen.append, **options)
    return len(seen)


def loader(**options):
    return data.DataLoader(data.TensorDataset(X, Y), 16, **options)


def scaling(factor):
    return lambda samples: (np.array([x for x, _ in samples]) * factor, np.array([y for _, y in samples]))


@pytest.mark.parametrize("role", ["train", "val"])
@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ({"transform": lambda x: x * 2}, {"transform": lambda x: x * 3}, "transform"),
        ({"transform": data.Jitter(0.1)}, {"transform": data.Jitter(0.2)}, "batches|transforms"),
        ({"collate": scaling(1)}, {"collate": scaling(2)}, "collate"),
        ({}, {"collate": scaling(2)}, "collate"),
        ({"collate": scaling(2)}, {}, "collate"),
        ({"rank": 0, "world_size": 2}, {"rank": 1, "world_size": 2}, "rank"),
    ],
)
def test_another_loader_is_refused(first, second, name, role, tmp_path):
    def run(options):
        return epochs_trained(tmp_path / "run", **{"train": (X, Y), role: loader(**options)})

    assert (run(first), run(first)) == (2, 0)
    with pytest.raises(ValueError, match=f"differ in .*({name})"):
        run(second)


@pytest.mark.parametrize("noise", NOISES)
def test_noise_hides_no_change_and_is_none_itself(noise, tmp_path):
    path, other = tmp_path / "set", tmp_path / "transform"
    assert [epochs_trained(path, Noisy(noise), epochs) for epochs in (2, 3)] == [2, 1]
    for changed in Noisy(noise, X[::-1]), Noisy(noise, level=0.3):
        with pytest.raises(ValueError, match="differ in data"):
            epochs_trained(path, changed, 3)
    assert [epochs_trained(other, loader(transform=Noisy(noise).disturbed)) for _ in range(2)] == [2, 0]
    with pytest.raises(ValueError, match="differ in transform"):
        epochs_trained(other, loader(transform=Noisy(noise, level=0.5).disturbed))


def test_noisy_targets_resume(tmp_path):
    class Smoothed(Noisy):
        def __getitem__(self, index):
            share = self.own.uniform(0, 0.1)
            return X[index], np.array([share, 1 - share])

    assert [epochs_trained(tmp_path / "run", Smoothed("its own")) for _ in range(2)] == [2, 0]


def test_a_checkpoint_takes_no_draws_from_the_run(tmp_path):
    def next_draws(path):
        np.random.seed(1)
        dataset = Noisy("its own")
        dataset.own = np.random.default_rng(1)
        epochs_trained(path, data.DataLoader(dataset, 16, transform=Noisy("numpy's global").disturbed))
        return np.random.random(), dataset.own.random()

    assert next_draws(tmp_path / "run") == next_draws(None)


def test_a_schedule_that_differs_only_later_is_refused(tmp_path):
    def run(drop, epochs):
        return epochs_trained(tmp_path / "run", (X, Y), epochs, lambda step: 0.1 if step < drop else 0.01)

    assert (run(4, 4), run(4, 5)) == (4, 1)
    with pytest.raises(ValueError, match="differ in schedule"):
        run(6, 5)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_runs_of_users_code_resume(version, tmp_path):
    """The fixtures are this run after two epochs."""
    shutil.copy(FIXTURES / f"checkpoint-noisy-{version}.safetensors", tmp_path / "run")
    assert epochs_trained(tmp_path / "run", noisy_loader(), 3) == 1


def noisy_loader():
    return data.DataLoader(Noisy("python's global"), 16, transform=lambda x: x * 2)
