"""Running a model over any number of samples, a chunk at a time, in bounded memory."""

from collections.abc import Sequence
from typing import Literal, NoReturn

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import ANY, F32, I32, I64, Executable, Tensor, slot
from sprat.kernels.activation import Logistic, activate
from sprat.kernels.batch import COUNT, SIZE, halt_unless_finite
from sprat.kernels.softmax import argmax, softmax, threshold
from sprat.nn.graph import Graph
from sprat.nn.layer import Layer
from sprat.samples import refuse_bad_samples

Ending = Literal["values", "softmax", "sigmoid", "argmax", "threshold"]
LABEL_ENDINGS: dict[str, Ending] = {"classes": "argmax", "binary": "threshold", "values": "values"}


class Diverged(ValueError):
    """Weights, a loss or an output are no longer finite."""


def lower_ending(graph: Graph, z: Tensor, ending: Ending) -> Tensor:
    if ending == "values":
        return z
    if ending in ("argmax", "threshold"):
        halt_unless_finite(graph.program, z)  # a label would hide a NaN
    shape = (*z.shape[1:-2], 1) if ending == "argmax" else z.shape[1:-1]
    y = graph.empty(shape, F32 if ending in ("softmax", "sigmoid") else I32)
    if ending == "sigmoid":
        graph.call(activate, y, z, Logistic())
    elif ending == "softmax":
        graph.call(softmax, y, z)
    else:
        graph.call(argmax if ending == "argmax" else threshold, y, z)
    # One label a sample needs no axis of its own.
    return y.at(..., 0, slice(None)) if y.dtype == I32 and y.shape[-2] == 1 else y


def refuse_input(storage: Storage, samples: Array, first: int = 0) -> NoReturn:
    refuse_bad_samples(storage, samples, first + samples)
    raise Diverged("The model's output is not finite, though its input is. Has its training diverged?")


class Inference:
    def __init__(
        self,
        layers: Sequence[Layer],
        field: Field,
        ordered: bool,
        ending: Ending,
        chunk: int,
        threads: int | None = None,
    ) -> None:
        graph = Graph(layers, field.array.shape[1:], chunk, threads=threads)
        self.order = slot((ANY,), I64) if ordered else None
        self.source, x = graph.read(field, self.order)
        y = self.finish(graph, graph.chain(layers, x)[0], ending)
        self.results = graph.write(y, I64 if y.dtype == I32 else F32)
        self.chunk, self.control = chunk, graph.control
        self.control[SIZE] = chunk
        self.shape, self.dtype = self.results.shape[1:], self.results.dtype
        self.executable = Executable(graph.program)

    def finish(self, graph: Graph, z: Tensor, ending: Ending) -> Tensor:
        return lower_ending(graph, z, ending)

    def run(self, array: Array, rows: Array | None = None, first: int = 0) -> Array:
        """`first` is the number that messages give the first sample."""
        executable = self.executable
        count = self.control[COUNT] = len(array if rows is None else rows)
        results = np.empty((count, *self.shape), self.dtype)
        executable.bind(self.source, array)
        executable.bind(self.results, results)
        if self.order and rows is not None:
            executable.bind(self.order, np.ascontiguousarray(rows))
        try:
            for start, stop in executable.paced(0, -(-count // self.chunk)):
                if executable.run(start, stop):
                    self.refuse(
                        array, rows, np.arange(executable.reached * self.chunk, count)[: self.chunk], first
                    )
        finally:
            executable.release()
        return results

    def refuse(self, array: Array, rows: Array | None, samples: Array, first: int) -> NoReturn:
        refuse_input(Storage((Field(array),), rows), samples, first)
