"""Random graphs against PyTorch in float64, and then from a file, in C and in ONNX Runtime."""

import os

import numpy as np
import onnxruntime
import pytest
import torch
from export.tools import classify_here
from graph.random_graphs import GraphTwin, OnRows, RandomGraph, as_tuple
from reference import assert_close, randomise
from stacks import force

import sprat
from sprat.compiler.target import host_target

SEEDS = range(*map(int, os.environ.get("SPRAT_SEEDS", "0:6").split(":")))
LAYOUTS = (True, 2, 0), (False, 3, 0), (False, 1, 0), (False, 1, 2), (True, 1, 0)


def drawn(seed, monkeypatch):
    force(monkeypatch, host_target(), *LAYOUTS[seed % len(LAYOUTS)])
    rng = np.random.default_rng(seed)
    return randomise(RandomGraph(seed), rng), rng


@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_gradients_and_ten_steps(seed, monkeypatch):
    model, rng = drawn(seed, monkeypatch)
    x, twin = model.samples(11, rng), GraphTwin(model)
    inputs = tuple(torch.tensor(part, dtype=torch.float64, requires_grad=True) for part in as_tuple(x))
    wanted = as_tuple(twin(inputs))
    dys = tuple(rng.standard_normal(y.shape, np.float32) for y in wanted)
    torch.autograd.backward(wanted, [torch.tensor(dy, dtype=torch.float64) for dy in dys])
    for found, y in zip(as_tuple(model.forward(x, training=True)), wanted, strict=True):
        assert_close(found, y, 1e-4)
    gradients = [
        *as_tuple(model.backward(dys if model.gives_two else dys[0])),
        *[g for _, g in model.collect_params()],
    ]
    for found, tensor in zip(gradients, [*inputs, *twin.weights], strict=True):
        assert_close(found, torch.zeros_like(tensor) if tensor.grad is None else tensor.grad, 2e-4)

    module, given = sprat.to_torch(model).double(), [x.detach().requires_grad_() for x in inputs]
    torch.autograd.backward(
        outputs := as_tuple(module.train()(*given)), [torch.tensor(dy).double() for dy in dys]
    )
    for found, y in zip(
        [*outputs, *[x.grad for x in given]], [*wanted, *[x.grad for x in inputs]], strict=True
    ):
        torch.testing.assert_close(found, y, atol=1e-5, rtol=1e-5)

    def loss(output, target):
        y, *others = as_tuple(output)
        return (y - target) ** 2 / 4 + sum(0.01 * abs(z.reshape(len(z), -1)).mean(1)[:, None] for z in others)

    x, y = model.samples(48, rng), rng.standard_normal((48, 3), np.float32)
    theirs = torch.optim.SGD(twin.weights, 0.002, momentum=0.5)
    for start in [*range(0, 48, 11)] * 2:  # the last batch of each epoch is short
        theirs.zero_grad()
        batch = tuple(part[start : start + 11] for part in as_tuple(x))
        loss(twin(batch), torch.tensor(y[start : start + 11])).mean().backward()
        theirs.step()
    sprat.Trainer(model, sprat.SGD(0.002, 0.5), loss).fit((x, y), 2, 11, shuffle=False, progress=False)
    for (weight, _), tensor in zip(model.collect_params(), twin.weights, strict=True):
        assert_close(weight, tensor, 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_rows_that_are_folded_into_the_batch_count_as_samples(seed, monkeypatch, tmp_path):
    graph, rng = drawn(seed, monkeypatch)
    x, twin, model = as_tuple(graph.samples(12, rng)), GraphTwin(graph), OnRows(graph)
    wanted = as_tuple(twin(x))
    sum(y.square().sum() / 2 for y in wanted).backward()
    outputs = model.forward(tuple(part.reshape(4, 3, *part.shape[1:]) for part in x), training=True)
    for found, y in zip(outputs, wanted, strict=True):
        assert_close(found.reshape(y.shape), y, 1e-4)
    model.backward(outputs)
    for (_, found), tensor in zip(model.collect_params(), twin.weights, strict=True):
        assert_close(found, torch.zeros_like(tensor) if tensor.grad is None else tensor.grad, 2e-4)
    model.save(tmp_path / "model")  # which compares the file's graph with the model's


@pytest.mark.parametrize("seed", SEEDS)
def test_a_saved_graph_runs_here_in_c_and_in_onnx_runtime(seed, monkeypatch, tmp_path):
    model, rng = drawn(seed, monkeypatch)
    x = model.samples(3, rng)
    wanted = [y.detach().numpy() for y in as_tuple(GraphTwin(model)(x, training=False))]
    model.save(tmp_path / "model")
    loaded = sprat.load(tmp_path / "model")
    assert list(loaded.state_dict()) == list(model.state_dict())

    sprat.export_onnx(loaded, tmp_path / "model.onnx")
    runtime = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [port.name for port in runtime.get_inputs()]
    for outputs in as_tuple(loaded.predict(x)), runtime.run(None, dict(zip(names, as_tuple(x), strict=True))):
        for found, y in zip(outputs, wanted, strict=True):
            assert_close(found, y, 1e-4)

    sprat.export_c(loaded, tmp_path, name="net")
    found, _ = classify_here(tmp_path, np.hstack([part.reshape(3, -1) for part in as_tuple(x)]))
    assert_close(found, np.hstack([y.reshape(3, -1) for y in wanted]), 1e-4)
