"""A forward pass over one whole batch that keeps what its backward pass needs."""

from collections.abc import Sequence

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import F32, Executable
from sprat.kernels.batch import COUNT, SEED, SIZE, STEPS_BEFORE, silence_padding
from sprat.nn.gradients import store_gradients
from sprat.nn.graph import Graph
from sprat.nn.inference import refuse_input
from sprat.nn.layer import Layer


class Tape:
    def __init__(self, layers: Sequence[Layer], field: Field, capacity: int, training: bool) -> None:
        shape, self.training = field.array.shape[1:], training
        graph = Graph(layers, shape, capacity, training=training, taped=True)
        self.source, x = graph.read(field, None)
        y, backward = graph.chain(layers, x)
        self.results = graph.write(y)
        graph.program.pause()
        self.dy_source, dy = graph.read(Field(np.empty((2, *y.shape[1:-1]), np.float32)), None, checked=False)
        graph.call(silence_padding, dy, graph.batch)
        dx = backward(dy, True)
        assert dx
        self.dx_results = graph.write(dx)
        store_gradients(graph)
        self.control, self.executable = graph.control, Executable(graph.program)

    def forward(self, x: Array, key: int, number: int) -> Array:
        """`key` and `number` decide the dropout masks."""
        control, executable = self.control, self.executable
        control[COUNT] = control[SIZE] = len(x)
        control[SEED], control[STEPS_BEFORE] = key, number
        y = np.empty((len(x), *self.results.shape[1:]), np.float32)
        executable.bind(self.source, x)
        executable.bind(self.results, y)
        halted = executable.run()
        executable.release()
        if halted:
            refuse_input(Storage((Field(x),)), np.arange(len(x)))
        return y

    def backward(self, dy: Array) -> Array:
        executable, count = self.executable, self.control[COUNT]
        if dy.shape != (expected := (count, *self.results.shape[1:])):
            raise ValueError(f"grad_out must have the shape of the last output, {expected}, not {dy.shape}.")
        dx = np.empty((count, *self.dx_results.shape[1:]), np.float32)
        is_readable = dy.dtype is F32 and dy.flags.carray
        executable.bind(self.dy_source, dy if is_readable else np.array(dy, F32, order="C"))
        executable.bind(self.dx_results, dx)
        executable.run(section=1)
        executable.release()
        return dx
