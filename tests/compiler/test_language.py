from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layer_table import LAYERS
from stacks import force

import sprat
from sprat import nn
from sprat.compiler import ANY, I64, STEP, Call, Routine, each, jit, loop, runtime, slot, wrap
from sprat.compiler.jit import assembly
from sprat.compiler.memory import Buffer, place
from sprat.compiler.target import AVX512, NEON, SCALAR, host_target
from sprat.kernels import maths
from sprat.kernels.copy import copy
from sprat.kernels.matmul.product import matmul

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
sizes = st.sampled_from([1, 2, 3, 7, 8, 17, 40])


def run(kernel, *args):
    arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
    Routine(kernel, *[wrap(arg) if isinstance(arg, np.ndarray) else arg for arg in args])(*arrays)


def product(y, a, b, formula):
    matmul(formula, y, a, b)


def assert_product(formula, extents):
    rng = np.random.default_rng(0)
    a, b, y = (
        rng.standard_normal([extents[k] for k in axes], np.float32)
        for axes in formula.replace("->", ",").split(",")
    )
    run(product, y, a, b, formula)
    np.testing.assert_allclose(y, np.einsum(formula, a, b, dtype=np.float64, optimize=True), atol=2e-4)


@quick
@given(
    st.sampled_from(
        ["ni,io->no", "no,io->ni", "ni,no->io", "nil,io->nol", "nil,nol->io", "nli,il->nl", "lni,lio->lno"]
    ),
    st.fixed_dictionaries(dict.fromkeys("niol", sizes)),
)
def test_matmul_is_einsum(formula, extents):
    assert_product(formula, extents)


@pytest.mark.parametrize("formula", ["ni,io->no", "no,io->ni", "ni,no->io"])
def test_matmul_beyond_the_cache(formula):
    assert_product(formula, {"n": 263, "i": 521, "o": 307})


@quick
@given(st.tuples(sizes, sizes, sizes), st.permutations(range(3)), st.sampled_from(["u1", "i2", "f4", "f8"]))
def test_copy_transposes_and_converts(shape, order, dtype):
    x = np.random.default_rng(0).integers(0, 100, shape).astype(dtype).transpose(order)
    y = np.zeros(x.shape, np.float32)
    run(copy, y, x)
    assert np.array_equal(y, x)


def apply(y, x, name):
    for at in each(y.shape):
        y[at] = getattr(maths, name)(x[at])


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "tanh"])
def test_polynomials_are_accurate(name):
    x = np.geomspace(1e-30, 1e30 if name == "log" else 20, 10_001, dtype=np.float32)
    x = x if name == "log" else np.concatenate([x, -x])
    y = np.empty_like(x)
    run(apply, y, x, name)
    np.testing.assert_allclose(y, getattr(np, name)(x.astype(np.float64)), rtol=2e-6)


def test_tracing_refuses_an_access_past_the_end():
    def shift(y):
        for i in loop(8):
            y[i] = y[i + 1]

    with pytest.raises(IndexError, match="leave axis 0"):
        Call(shift, slot((8,))).trace(SCALAR)


@quick
@given(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 9), st.integers(0, 4)), max_size=12))
def test_buffers_that_are_alive_together_never_overlap(needs):
    buffers = [Buffer(size, first_use=first, last_use=first + length) for size, first, length in needs]
    offsets, span = place(buffers)
    for time in range(14):
        used = [
            byte
            for b in buffers
            if b.first_use <= time <= b.last_use
            for byte in range(offsets[b], offsets[b] + b.size)
        ]
        assert len(set(used)) == len(used) and max(used, default=-1) < span


def test_buffers_that_follow_each_other_share_memory():
    assert place([Buffer(64, first_use=k, last_use=k + 1) for k in range(9)])[1] == 128


@pytest.mark.parametrize(
    ("target", "instruction"), [(NEON, "fmla\tv"), (AVX512, "%zmm")], ids=["neon", "avx512"]
)
def test_other_cpus_code_compiles(target, instruction, monkeypatch):
    calls, alike = {}, replace(host_target(), lanes=target.lanes, registers=target.registers)

    def collect(found, wanted):
        calls.update({call.signature: call for call in found if wanted == alike})
        return load(found, wanted)

    load = jit.load
    monkeypatch.setattr(jit, "load", collect)
    force(monkeypatch, alike, True, 2)
    for name in "conv2d, winograd", "batch norm after conv", "tokens":
        build, shape = LAYERS[name]
        model = nn.Sequential(*build(), nn.Flatten())
        sprat.Trainer(model, sprat.Adam()).step(np.ones((32, *shape)), np.zeros(32, int))
    assert instruction in "".join(assembly(call.trace(target)) for call in calls.values())
    words = slot((ANY,), I64)
    threads = assembly(Call(runtime.lead, words, words, STEP).trace(target))
    assert ("FPCR" if target == NEON else "ldmxcsr") in threads
