"""A step gives the same update in rounds, and on a program of its own for a short last batch."""

import numpy as np
import pytest
from stacks import force, in_single_groups

import sprat
from sprat import nn
from sprat.compiler.target import host_target
from sprat.graph.lowering.estimate import Estimate
from sprat.train import step as steps
from sprat.train.stepper import Stepper

SAMPLES, BATCH = 75, 70
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(SAMPLES, 9, 3)).astype(np.float32), RNG.integers(0, 4, SAMPLES)


def net(*middle):
    layers = nn.Conv1D(3, 5, 3), *middle, nn.Tanh(), nn.Dropout(0.2), nn.Flatten(), nn.Dense(35, 4)
    return nn.Sequential(*layers, seed=0)


def trained(model, *stages, **options):
    trainer = sprat.Trainer(model, sprat.SGD(0.1), seed=0, **options)
    weights = np.linspace(0.5, 2, SAMPLES)
    fits = [trainer.fit((X, Y), epochs, BATCH, sample_weights=weights, progress=False) for epochs in stages]
    losses = [loss for history in fits for loss in history.loss]
    return np.concatenate([losses, *[weight.array.ravel() for weight in model.named_parameters().values()]])


@pytest.mark.parametrize(("sample_lanes", "shards"), [(False, 3), (True, 1), (True, 2)])
def test_rounds_add_up_to_the_whole_batch(monkeypatch, sample_lanes, shards):
    expected = trained(net(), 3, clip_norm=0.5)
    force(monkeypatch, host_target(), sample_lanes, shards)
    monkeypatch.setattr(Estimate, "in_rounds", in_single_groups)
    np.testing.assert_allclose(trained(net(), 3, clip_norm=0.5), expected, atol=1e-5)


@pytest.mark.parametrize(("norms", "class_weights"), [(1, None), (0, [1, 2, 3, 4])])
def test_what_needs_the_whole_batch_takes_no_rounds(monkeypatch, norms, class_weights):
    expected = trained(net(*[nn.BatchNorm(5)] * norms), 2, class_weights=class_weights)
    force(monkeypatch, host_target(), False, 2)
    monkeypatch.setattr(Estimate, "in_rounds", in_single_groups)
    found = trained(net(*[nn.BatchNorm(5)] * norms), 2, class_weights=class_weights)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def layout_of(model, shape, batch):
    return Estimate(model.graph((shape,)), 3, 2).builder(batch, in_rounds=True).layout


def test_only_activations_beyond_the_cache_take_rounds():
    photos = nn.CNN2D((96, 96, 3), 5, filters=(16, 32, 64), kernels=3, fc_units=8)
    assert layout_of(nn.MLP([784, 128, 10]), (784,), 64).rounds == 1
    assert layout_of(photos, (96, 96, 3), 256).rounds > 1


@pytest.mark.parametrize("inputs", [1, 100])
def test_a_recurrent_layer_takes_rounds_for_its_gates_with_enough_samples_to_repay_its_weights(inputs):
    layout = layout_of(nn.Sequential(nn.GRU(inputs, 128)), (200, inputs), 512)
    assert layout.rounds > 1
    assert layout.shard_size >= 6


@pytest.mark.parametrize("threads", [1, 2])
def test_a_short_last_batch_gets_its_own_program_once_that_pays(monkeypatch, threads):
    expected = trained(net(nn.BatchNorm(5)), 5, threads=threads)
    capacities, compiled = [], Stepper.compiled

    def noting(self, stretch, optimizer, capacity=0):
        capacities.extend([(stretch.earlier_epochs, capacity)] * bool(capacity))
        return compiled(self, stretch, optimizer, capacity)

    monkeypatch.setattr(Stepper, "compiled", noting)
    monkeypatch.setattr(steps.TrainingStep, "epochs_to_wait", lambda self, samples: 2.5)
    found = trained(net(nn.BatchNorm(5)), 5, threads=threads)
    assert capacities == [(3, SAMPLES - BATCH), (4, SAMPLES - BATCH)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(trained(net(nn.BatchNorm(5)), 1, 4, threads=threads), found)
