"""Whole programs run from their C, built by the system's compiler, against their machine code."""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from layer_table import LAYERS
from needs import need
from reference import assert_close, randomise
from stacks import force

import sprat
from sprat import data, nn
from sprat.compiler import jit
from sprat.compiler.c_syntax import HELPERS, INCLUDES
from sprat.compiler.ir import Pointer
from sprat.compiler.print_c import print_c
from sprat.compiler.target import SCALAR, host_target

IN_C = replace(SCALAR, name="c")


def entry(function):
    """A function with the runtime's calling convention."""
    arguments = [
        f"words[{k}]" if isinstance(p, Pointer) else "step" if p.op == "step" else f"(intptr_t)words[{k}]"
        for k, p in enumerate(function.parameters, 1)
    ] + ["words[0]"] * bool(function.workspace_bytes)
    call = f"{function.name}({', '.join(arguments)})"
    return f"void run_{function.name}(void **words, int64_t step) {{ (void)step; {call}; }}\n"


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    load, libraries = jit.load, []

    def load_c(calls, target):
        if target != IN_C:
            return load(calls, target)
        functions = [call.trace(target, f"kernel{k}") for k, call in enumerate(calls)]
        source = tmp_path / f"{len(libraries)}.c"
        kernels = [print_c(function) + entry(function) for function in functions]
        source.write_text("\n".join([INCLUDES, *HELPERS.values(), *kernels]))
        flags = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC"
        need("cc")
        subprocess.run(["cc", *flags, source, "-o", source.with_suffix(".so"), "-lm"], check=True)
        libraries.append(ctypes.CDLL(source.with_suffix(".so")))
        addresses = [ctypes.cast(libraries[-1][f"run_{f.name}"], ctypes.c_void_p).value for f in functions]
        return [
            jit.Code(address, f.workspace_bytes, None)
            for address, f in zip(addresses, functions, strict=True)
        ]

    def compare(work):
        force(monkeypatch, host_target(), False, 2)
        wanted = work()
        force(monkeypatch, IN_C, False, 2)
        for found, result in zip(work(), wanted, strict=True):
            assert_close(found, result, 1e-4)
        assert libraries

    monkeypatch.setattr(jit, "load", load_c)
    return compare


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, both_ways):
    def work():
        (build, shape), rng = LAYERS[name], np.random.default_rng(1)
        model, x = randomise(nn.Sequential(*build()), rng), rng.standard_normal((7, *shape), np.float32)
        y = model.forward(x, training=True)
        return (
            y,
            model.backward(y),
            *[gradient for _, gradient in model.collect_params()],
            model.forward(x[:1]),
        )

    both_ways(work)


@pytest.mark.parametrize(
    ("loss", "optimizer", "options"),
    [
        ("cross_entropy", sprat.AdamW(0.01), {"label_smoothing": 0.1, "class_weights": [1, 2]}),
        ("binary_cross_entropy", sprat.Adam(0.01, weight_decay=0.1), {"clip_norm": 0.1}),
        ("mse", sprat.SGD(0.01, 0.9), {}),
        ("mae", sprat.SGD(), {}),
    ],
)
def test_training_and_prediction(loss, optimizer, options, both_ways):
    def work():
        x, y = np.random.default_rng(0).random((20, 4, 4, 3), np.float32), np.arange(20) % 2
        transforms = [
            data.RandomCrop(4, 1),
            data.RandomFlip(),
            data.Cutout(2),
            data.Jitter(0.1),
            data.RandomScale(0.1),
        ]
        model = nn.Sequential(nn.Flatten(), nn.MLP([48, 17, 2 if loss == "cross_entropy" else 1]))
        trainer = sprat.Trainer(model, optimizer, loss, **options)
        history = trainer.fit(
            data.DataLoader(data.TensorDataset(x, y), 7, transform=transforms), 3, progress=False
        )
        return history.loss, model.predict(x), model[1][0].weight

    both_ways(work)
