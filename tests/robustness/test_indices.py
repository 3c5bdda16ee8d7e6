"""An index that is out of range is an error through every interface, and changes nothing."""

import numpy as np
import pytest

import sprat
from sprat import data, nn

BAD = np.nan, np.inf, -1, 5, 0.5, 2**24 + 1, 2**32 + 1, -(2**63), 1e30, np.uint64(2**64 - 1), np.uint8(255)
COUNT = 37


def with_one(bad):
    indices = np.zeros((COUNT, 2), np.asarray(bad).dtype)
    indices[33, 1] = bad
    return indices


def calls(trainer, x, y):
    def loader():
        return data.DataLoader(data.TensorDataset(x, y), COUNT, shuffle=False)

    return [
        lambda: trainer.step(x, y),
        lambda: trainer.fit((x, y), 1, COUNT, progress=False),
        lambda: trainer.fit(loader(), 1, progress=False),
        lambda: trainer.fit(list(zip(x, y, strict=True)), 1, COUNT, progress=False),
        lambda: trainer.evaluate((x, y)),
        lambda: trainer.evaluate(loader()),
    ]


def assert_refused(model, attempts):
    before = model.state_dict()
    for attempt in attempts:
        with pytest.raises((IndexError, ValueError), match=r"[Ss]ample 33 has"):
            attempt()
    assert all(map(np.array_equal, model.state_dict().values(), before.values()))


def test_in_an_input():
    model, y = nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.BatchNorm(6)), np.zeros(COUNT, int)
    trainer = sprat.Trainer(model, sprat.Adam())
    for x in map(with_one, BAD):
        others = model.predict, model.predict_proba, model.forward, lambda x: model.forward(x, training=True)
        assert_refused(model, [*calls(trainer, x, y), *[lambda run=run, x=x: run(x) for run in others]])
    assert np.isfinite(trainer.step(with_one(4), y))


def test_in_a_target():
    def picked(output, target):
        return np.take_along_axis(output, target, 1) ** 2

    model, x = nn.Sequential(nn.Dense(2, 5)), np.ones((COUNT, 2), np.float32)
    trainer = sprat.Trainer(model, sprat.Adam(), picked, task="values")
    for bad in -6, *[bad for bad in BAD if bad != -1]:  # as in NumPy, -1 is the last
        assert_refused(model, calls(trainer, x, with_one(bad)))
    assert trainer.evaluate((x, with_one(-1))).loss == trainer.evaluate((x, with_one(4))).loss
