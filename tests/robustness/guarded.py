"""Kernels with guard pages round all that they touch: guarded.py LIBRARY JOB:ROUNDS. Straying kills it."""

import contextlib
import ctypes
import faulthandler
import io
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from export.random_int8 import random_model
from layer_table import LAYERS
from PIL import Image
from robustness import graphs
from robustness.fuzzing import rounds, works_or_explains
from stacks import force, in_single_groups, random_stack, targets

import sprat
from sprat import data, nn, ops
from sprat.compiler import ANY, Executable, Program, integer, memory, plan, wrap
from sprat.compiler.memory import AllShards, Buffer, External
from sprat.compiler.target import runnable_targets
from sprat.data.images.files import decode_image
from sprat.data.loading.pool import Pool
from sprat.data.transforms.spectra import Rerecorded
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.running.likeness import SHELF
from sprat.tensor_file import read_tensors, write_tensors
from sprat.train.step import TrainingStep

SET_HANDLER = 304  # PyDataMem_SetHandler's place in NumPy's C interface
HANDLER_NAME = b"mem_handler"


def guard_arrays(library):
    api, pointer = ctypes.pythonapi, ctypes.c_void_p
    api.PyCapsule_GetPointer.restype, api.PyCapsule_New.restype = ctypes.POINTER(pointer), pointer
    table = api.PyCapsule_GetPointer(ctypes.py_object(np._core._multiarray_umath._ARRAY_API), None)
    capsule = api.PyCapsule_New(ctypes.byref(ctypes.c_char.in_dll(library, "handler")), HANDLER_NAME, None)
    ctypes.PYFUNCTYPE(pointer, pointer)(table[SET_HANDLER])(capsule)


def remove_slack():
    """Each of a program's buffers becomes an array of its own, and no array is padded."""
    padded, locate = memory.aligned_zeros, plan.Plan.locate

    def locate_apart(self, tensor, shard):
        if isinstance(tensor.base, External):
            return locate(self, tensor, shard)
        buffer = tensor.base.buffer if isinstance(tensor.base, AllShards) else tensor.base
        shard *= buffer is tensor.base and not self.program.helpers
        copies, own, start = (self.program.shards, 0, shard * buffer.size) if buffer.shared else (1, shard, 0)
        arrays = vars(self).setdefault("apart", {})
        if (buffer, own) not in arrays:  # NaN shows where a kernel reads what none has written
            arrays[buffer, own] = np.full(copies * buffer.size, 0 if buffer.shared else 0xFF, np.uint8)
        address = arrays[buffer, own].ctypes.data + start
        return plan.ABSOLUTE, address + tensor.offset.fixed * tensor.dtype.itemsize

    for module in [module for name, module in sys.modules.items() if name.startswith("sprat")]:
        if getattr(module, "aligned_zeros", None) is padded:
            module.aligned_zeros = lambda shape, dtype=np.float32: np.zeros(shape, dtype)[...]  # a view
    plan.Plan.locate, plan._PAGE = locate_apart, 64
    Buffer.address = AllShards.address = 1  # so that none is taken for a slot
    SHELF.keep = lambda key, made: made  # or copies of a program would share those arrays
    Pool.empty = lambda self, shape, dtype: np.empty(shape, dtype)


def samples(rng, count, shape):
    """In a type and an order of memory that kernels read where it lies."""
    values = np.random.default_rng(rng.randrange(1000)).integers(0, 3, (count, *shape))
    array = np.array(values, rng.choice("ffffdBbhi?"), order=rng.choice("CCCF"))
    corner = array[tuple(slice(rng.choice([1, None])) for _ in array.shape)]
    return rng.choice([array, array, array[::-1], array[..., ::-1], np.broadcast_to(corner, array.shape)])


def wide_convolution(rng):
    """The other models have too few channels for Winograd's form to pay."""
    axes, (before, after) = rng.choice([1, 2, 2]), rng.choices([3, 16, 17, 32, 41], k=2)
    conv, pool = [(nn.Conv1D, nn.MaxPool1D), (nn.Conv2D, nn.MaxPool2D)][axes - 1]
    options = {"stride": rng.choice([1, 1, 2]), "padding": rng.choice([0, 1, "same"])}
    if options["padding"] == "same":
        options["dilation"] = rng.choice([1, 2, 3])
    layers = [
        nn.Dense(2, before),
        conv(before, after, rng.choice([2, 3, 3, 5]), **options),
        nn.ReLU(),
        pool(2),
    ]
    norm = [nn.BatchNorm(before), nn.ReLU()] * rng.choice([0, 1])
    return lambda: [layers[0], *norm, *layers[1 : rng.choice([3, 4])]], (
        *rng.choices(range(8, 60 // axes), k=axes),
        2,
    )


def some_model(rng):
    if rng.random() < 0.5:
        return random_stack(np.random.default_rng(rng.randrange(10**6)))
    layers, shape = rng.choice([wide_convolution(rng), rng.choice(list(LAYERS.values()))])
    model = nn.Sequential(*layers(), nn.Flatten())
    return model.add(nn.Dense(*model.output_shape(shape), 7)), shape


def some_batch(rng, patch):
    """Its length, for which a layout is forced."""
    count = rng.choice([1, 2, 3, 7, 17, 33, 65])
    layout = rng.choice([None, (True, 1), (True, 2), (False, 1), (False, 3), (False, 1, 2)])
    if layout:
        count = 1 if len(layout) == 3 else count
        force(patch, rng.choice(targets()), *layout)
    if rng.random() < 0.5:  # as many rounds as can be, and a short last batch on a program of its own
        patch.setattr(Estimate, "in_rounds", in_single_groups)
        patch.setattr(TrainingStep, "epochs_to_wait", lambda self, samples: 0 if samples else math.inf)
    print(count, layout, flush=True)
    return count


def models(rng, patch):
    (model, shape), count = some_model(rng), some_batch(rng, patch)
    print(model, shape, flush=True)
    x, y = samples(rng, count, shape), np.arange(count).astype(rng.choice("llBi")) % 7
    job = rng.choice(["predict", "backward", "fit"])
    if job == "predict":
        return [model.predict_proba(x), model.predict(data.Subset(data.TensorDataset(x), [count - 1, 0]))]
    if job == "backward":
        dx = model.backward(model.forward(x, training=True).copy())
        return [dx, *[gradient for _, gradient in model.collect_params()]]
    loss, optimizer = (
        rng.choice(["cross_entropy", "mse", "binary_cross_entropy"]),
        rng.choice([sprat.Adam, sprat.SGD]),
    )
    y = y if loss == "cross_entropy" else np.eye(7, dtype=np.float32)[y]
    trainer = sprat.Trainer(model, optimizer(1e-4), loss, clip_norm=rng.choice([None, None, 1.0]))
    weights = rng.choice([None, np.ones(count)])
    trainer.fit((x, y), 1, -(-count // rng.choice([1, 2])), progress=False, sample_weights=weights)
    return [trainer.evaluate((x, y)).loss, *[weight for weight, _ in model.collect_params()]]


def wide_perceptron(rng):
    """The other models have too few weights for packing to pay."""
    inputs, hidden = rng.choice([(70, 141), (300, 33), (9, 1000), (1024, 17), (8200, 1)])
    layers = nn.Dense(inputs, hidden, bias=rng.random() < 0.7), nn.BatchNorm(hidden), nn.ReLU()
    return nn.Sequential(*layers, nn.Dense(hidden, 7)), (inputs,)


def frozen(rng, patch):
    (model, shape), count = rng.choice([some_model, wide_perceptron])(rng), some_batch(rng, patch)
    print(model, shape, flush=True)
    x = samples(rng, count, shape)
    x = np.array(x, np.float32, order="C") if rng.random() < 0.5 else x  # which is read in place
    found, wanted = model.frozen().forward(x), model.forward(x)
    np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
    return [found]


def sparse_rows(rng, patch):
    from scipy.sparse import csr_array  # which the other jobs need not wait for

    from sprat.sklearn import Regressor

    count, features, hidden = some_batch(rng, patch), rng.choice([1, 5, 3000]), rng.choice([1, 17, 300])
    is_set = np.random.default_rng(0).random((count, features)) < rng.choice([0, 0.002, 0.5])
    x = is_set * np.float32(samples(rng, count, (features,)))
    estimator = Regressor((hidden,)).partial_fit(rows := csr_array(x), np.arange(count))
    found = estimator.predict(rows)
    np.testing.assert_allclose(found, estimator.predict(x), atol=1e-4)
    return [found, *estimator.coefs_]


class Awkward(nn.Module):
    """Formulas, lookups, products, joins, attention, a transposed convolution and a scan, at odd sizes."""

    def __init__(self, rng):
        steps, width, rows, hidden, mixed, out = self.sizes = rng.choices([1, 2, 3, 5, 9, 17, 33], k=6)
        self.table, self.attend = nn.Embedding(rows, width), nn.Attention(width, 1, causal=True)
        self.mix = nn.Parameter(np.full((mixed, steps), 1 / steps))
        self.spread = nn.ConvTranspose1D(2 * width, out, rng.randint(1, 4), stride=rng.randint(1, 3))
        self.cell = rng.choice([nn.GRU, nn.LSTM])(
            out, hidden, sequence=rng.random() < 0.5, bidirectional=rng.random() < 0.5
        )

    def call(self, x, picks):
        rows = self.table(picks)
        a = self.attend(ops.log_softmax(x * rows.var(-1, keepdims=True)), mask=picks != 1)
        both = np.concatenate([a[:, ::-1], rows - x.max(1, keepdims=True)], -1)
        return self.cell(self.spread(np.einsum("btc,ut->buc", both, self.mix)))


def passes(model, x):
    y = model.forward(x, training=True)
    return [y, *model.backward(np.ones_like(y)), *[gradient for _, gradient in model.collect_params()]]


def formulas(rng, patch):
    model, count = Awkward(rng), some_batch(rng, patch)
    print(model.sizes, model.spread, model.cell, flush=True)
    steps, width, rows = model.sizes[:3]
    x, picks = samples(rng, count, (steps, width)), np.arange(count * steps).reshape(count, steps) % rows
    results = passes(model, (x, picks))
    for bad in rows, -1, 0.5, 2**24 + 1, -(2**31), 1e30:
        with pytest.raises(IndexError, match="has the index"):
            model.forward((x, np.where(picks == picks.max(), bad, picks)), training=True)
    return results


def files(rng, patch):
    """A damaged graph that is not refused. It may well compute NaN."""
    with tempfile.TemporaryDirectory() as folder:
        graphs.Everything().save(path := Path(folder, "model"))
        clean, model = read_tensors(path, "model", 2), None
        while not model:
            with contextlib.suppress(ValueError, TypeError):
                write_tensors(path, "model", 2, *graphs.mutated_graph(rng, *clean))
                model = sprat.load(path)
    with works_or_explains() as right:
        right(results := passes(model, graphs.samples(some_batch(rng, patch))))
        return list(map(np.nan_to_num, results))
    return []


def loaders(rng, patch):
    patch.setenv("SPRAT_TARGET", rng.choice(list(runnable_targets())))
    side, channels = rng.choice([1, 5, 8, 17, 33]), rng.choice([1, 3, 6, 17])
    if rng.random() < 0.6:
        shape, padding = (
            (side, side + rng.choice([0, 2]), channels)[: rng.choice([2, 3, 3])],
            rng.choice([0, 1, 9]),
        )
        size = rng.randint(1, side + 2 * padding)
        choices = [
            data.RandomCrop(size, padding),
            data.RandomFlip(),
            data.Cutout(rng.randint(1, min(size, side))),
        ]
    else:
        shape = side, channels
        rerecorded = Rerecorded(1e-6, pitch=rng.choice([0, 0.03, 1]), mask=rng.choice([0, 1]))
        choices = [data.TimeWarp(1, 1), rerecorded, *[data.RandomRotation(30)] * (channels % 3 == 0)]
    choices += (
        data.Jitter(0.1),
        data.RandomScale(0.1),
        data.Normalize([0.5] * (channels if len(shape) == 3 else 1), 2),
    )
    transforms, count = rng.sample(choices, rng.randint(0, 3)), rng.choice([1, 7, 40])
    print(shape, transforms, flush=True)
    dataset = data.TensorDataset(samples(rng, count, shape), np.arange(count) % 2)
    weights = rng.choice([None, np.ones(count)])
    loader = data.DataLoader(
        dataset, rng.choice([1, 3, 16]), True, transform=transforms, weights=weights, threads=1
    )
    batches = [x for x, _ in loader]
    if rng.random() < 0.2 and not any(isinstance(step, data.Normalize) for step in transforms):
        model = nn.Sequential(nn.Flatten(), nn.Dense(batches[0][0].size, 2))
        return sprat.Trainer(model, sprat.SGD()).fit(loader, 1, progress=False).loss
    return batches


def photos(rng, patch):
    rows, columns, size = (rng.choice([10, 11, 12, 31, 64, 97, 400]) for _ in range(3))
    Image.linear_gradient("L").resize((columns, rows)).convert("RGB").save(content := io.BytesIO(), "jpeg")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "photo").write_bytes(content.getvalue())
        return [decode_image(f"{folder}/photo", size, True)]


def exports(rng, patch):
    """Int8 as the host runs it, with the streams of those models that are on signals."""
    model, x = random_model(seed := rng.randrange(10**6))
    print(seed, flush=True)
    export = sprat.export_c(model, None, name="net", int8=x, max_drop=1e30)
    results = [export.outputs(x)]
    for stream in (export.stream(), sprat.Stream(model, hop=1)) if "net_stream" in export.header else ():
        stream.push(x[:2].reshape(-1, *x.shape[2:]))
        results.append(stream.latest)
    return [result for result in results if result is not None]


def peek(y, x, place):
    y[0] = x[place]


def stray(rng, patch):
    """Reads one value outside an array, a parameter or a buffer, as a faulty kernel would."""
    what, place, program = sys.argv[3], int(sys.argv[4]), Program()
    arrays = {"array": np.zeros(16, np.float32), "parameter": nn.Dense(4, 4).weight}
    x = program.empty((16,)) if what == "buffer" else wrap(arrays[what]).reshape(-1)
    program.call(peek, program.empty((1,)), x._restride((ANY,), (1,)), integer(place))
    Executable(program).run()
    return []


if __name__ == "__main__":
    faulthandler.enable()
    library, (job, count) = ctypes.CDLL(sys.argv[1]), sys.argv[2].split(":")
    guard_arrays(library)
    remove_slack()
    for twins in zip(rounds(int(count)), rounds(int(count)), strict=True):
        results = []
        for flush_with_end, rng in enumerate(twins):
            ctypes.c_int.in_dll(library, "flush_with_end").value = flush_with_end
            with pytest.MonkeyPatch.context() as patch:
                results.append(globals()[job](rng, patch))
        assert all(np.isfinite(a).all() and np.array_equal(a, b) for a, b in zip(*results, strict=True))
