"""Eight threads predict on a model that has never run, while the main thread forks: crowded.py."""

import faulthandler
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose
from robustness.fuzzing import rounds

from sprat import data, nn


def new_model(width):
    return nn.MLP([8, width, 256, 3], seed=width)


def wanted(width, x):
    *hidden, last = [layer for layer in new_model(width) if isinstance(layer, nn.Dense)]
    for layer in hidden:
        x = np.maximum(np.einsum("ni,io->no", x.astype(float), layer.weight), 0)
    return np.einsum("ni,io->no", x, last.weight)


def check(model, x, logits, start, count):
    rows = slice(start, start + count)
    assert_allclose(model.forward(x[rows]), logits[rows], atol=1e-4)
    labels = model.predict(data.TensorDataset(x[rows]) if count % 2 else x[rows])
    assert (logits[rows][range(len(labels)), labels] > logits[rows].max(1) - 1e-4).all()


def crowd(rng):
    width, x = rng.randrange(100, 300), np.random.default_rng(0).standard_normal((400, 8), np.float32)
    model, logits, together = new_model(width), wanted(width, x), threading.Barrier(9)

    def predict(batches):
        together.wait()
        for start, count in batches:
            check(model, x, logits, start, count)

    work = [[(rng.randrange(100), rng.choice([1, 2, 16, 17, 64, 300])) for _ in range(60)] for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results, children = pool.map(predict, work), []
        together.wait()
        for pause in 0, rng.uniform(0, 0.01), rng.uniform(0, 0.3):
            time.sleep(pause)
            if not (child := os.fork()):
                try:
                    faulthandler.dump_traceback_later(60, exit=True)
                    check(model, x, logits, 3, 64)
                    check(new_model(width), x, logits, 3, 1)
                    os._exit(0)
                finally:
                    os._exit(1)
            children.append(child)
        list(results)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 3


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)
    for rng in rounds(1):
        crowd(rng)
