import numpy as np
import pytest
import torch
from reference import (
    OPTIMIZERS,
    Twin,
    assert_close,
    assert_passes_agree,
    assert_training_agrees,
    randomise,
    torch_loss,
)
from stacks import AWKWARD, force, random_stack, targets

import sprat
from sprat import nn
from sprat.compiler.target import host_target


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("target", targets(), ids=lambda target: target.name)
def test_random_stacks(target, seed, monkeypatch):
    force(monkeypatch, target, sample_lanes=seed % 2, shards=(1, 2, 3)[seed // 2])
    rng = np.random.default_rng([seed, target.lanes, target.registers])
    (model, shape), batch = random_stack(rng), AWKWARD[seed % 3]
    count = 3 * batch - batch // 2
    x, y = rng.standard_normal((count, *shape), np.float32), rng.integers(0, 7, count)
    assert_passes_agree(randomise(model, rng), x[:batch], rng)
    assert_training_agrees(model, x, y, batch, list(OPTIMIZERS)[seed % 4])


LOSSES = {
    "labels": ("cross_entropy", 7, lambda rng: rng.integers(0, 7, 41), {}),
    "smoothed and weighted": (
        "cross_entropy",
        3,
        lambda rng: rng.integers(0, 3, 41),
        {"label_smoothing": 0.1, "class_weights": [0.5, 0, 3]},
    ),
    "probabilities": (
        "cross_entropy",
        17,
        lambda rng: rng.dirichlet(np.ones(17), 41),
        {"label_smoothing": 0.2},
    ),
    "binary": ("binary_cross_entropy", 1, lambda rng: rng.random(41) < 0.5, {"class_weights": [1, 4]}),
    "several labels": (
        "binary_cross_entropy",
        7,
        lambda rng: rng.integers(0, 2, (41, 7)),
        {"label_smoothing": 0.1},
    ),
    "mse": ("mse", 17, lambda rng: rng.standard_normal((41, 17)), {"clip_norm": 0.1}),
    "mae": ("mae", 1, lambda rng: rng.standard_normal(41), {}),
}


@pytest.mark.parametrize("layout", [(True, 2), (False, 3), (False, 1, 1)], ids=str)
@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, layout, monkeypatch):
    force(monkeypatch, host_target(), *layout)
    (loss, outputs, draw, options), rng = LOSSES[name], np.random.default_rng(0)
    x = rng.standard_normal((41, 7), np.float32)
    assert_training_agrees(nn.MLP([7, 40, outputs]), x, draw(rng), 17, "SGD", loss, **options)


def test_a_label_for_each_time_step():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((20, 9, 2), np.float32), rng.integers(0, 3, (20, 7))
    assert_training_agrees(nn.Sequential(nn.Conv1D(2, 3, 3)), x, y, 7, "Adam")


def test_a_weight_that_cores_own_in_parts(monkeypatch):
    force(monkeypatch, host_target(), False, 3)
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((20, 7), np.float32), rng.integers(0, 3, 20)
    assert_training_agrees(nn.MLP([7, 701, 100, 3]), x, y, 7, "AdamW")


def test_steps_with_a_schedule_and_a_layer_that_thaws():
    rng, model = np.random.default_rng(0), nn.MLP([7, 17, 3])
    twin, trainer = Twin(model), sprat.Trainer(model, sprat.Adam(sprat.Cosine(0.01, floor=0.001, steps=12)))
    theirs = torch.optim.Adam(twin.weights, 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(theirs, 12, 0.001)
    for step in range(12):
        model[0].trainable = step not in (0, 1, 5, 6, 7)
        size = (17, 17, 1)[step % 3]
        x, y = rng.standard_normal((size, 7), np.float32), rng.integers(0, 3, size)
        theirs.zero_grad()
        for weight in twin.weights[:2]:
            weight.requires_grad_(model[0].trainable)
        loss = torch_loss("cross_entropy", twin(x), y)
        loss.backward()
        theirs.step()
        schedule.step()
        assert_close(trainer.step(x, y), loss)
    for (weight, _), wanted in zip(model.collect_params(), twin.weights, strict=True):
        assert_close(weight, wanted)
