"""A forward pass over one whole batch that keeps what its backward pass needs."""

from collections.abc import Sequence

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.compiler import F32, Executable, Tensor
from sprat.graph.lowering.estimate import Estimate
from sprat.graph.lowering.gradients import store_gradients
from sprat.graph.node import Graph
from sprat.graph.rewrites.preparing import lowered
from sprat.graph.running.faults import bad_output, refuse_batch
from sprat.kernels.batch import COUNT, SEED, SIZE, STEPS_BEFORE, silence_padding
from sprat.kernels.copy import fill


class Tape:
    def __init__(self, graph: Graph, fields: Sequence[Field], capacity: int, training: bool) -> None:
        builder = Estimate(graph, 3).builder(capacity, graph.learning, training=training)
        self.sources, inputs = zip(*[builder.read(field, None) for field in fields], strict=True)
        walk = lowered(builder, graph, inputs, wants_dx=True)
        self.results = [builder.write(y) for y in walk.outputs]
        builder.program.pause()
        given = [Field(np.empty((2, *y.shape[1:-1]), np.float32)) for y in walk.outputs]
        read = [builder.read(field, None, checked=False) for field in given]
        self.dy_sources, dys = zip(*read, strict=True)
        for dy in dys:
            builder.call(silence_padding, dy, builder.batch)
        self.dx_results = []
        for x, dx in zip(inputs, walk.backward(dys), strict=True):
            if dx is None:
                builder.call(fill, dx := builder.like(x))
            self.dx_results.append(builder.write(builder.dense(dx)))
        self.unreached = graph.learning - store_gradients(builder.program, builder.gradients()).keys()
        self._reached_by = [graph.variables_behind(y) for y in graph.outputs]
        self._reached = list(set().union(*self._reached_by))
        self.shapes = tuple(field.array.shape[1:] for field in fields)
        self.training, self.is_tuple, self.checks = training, graph.is_tuple, builder.bad_indices
        self.control, self.executable = builder.control, Executable(builder.program)

    def _receive(self, places: Sequence[Tensor]) -> list[Array]:
        arrays = []
        for place in places:
            arrays.append(array := np.empty((self.control[COUNT], *place.shape[1:]), np.float32))
            self.executable.bind(place, array)
        return arrays

    def forward(self, arrays: Sequence[Array], key: int, number: int) -> Array | tuple[Array, ...]:
        """`key` and `number` decide the dropout masks and the noise."""
        control, executable = self.control, self.executable
        control[COUNT] = control[SIZE] = len(arrays[0])
        control[SEED], control[STEPS_BEFORE] = key, number
        for place, source in enumerate(self.sources):
            executable.bind(source, arrays[place])
        outputs = self._receive(self.results)
        halted = executable.run()
        executable.release()
        if halted:
            samples = np.arange(len(arrays[0]))
            storage = Storage(tuple(map(Field, arrays)), None, len(arrays))
            refuse_batch(storage, samples, samples, 0, self.checks)
            raise bad_output()
        return tuple(outputs) if self.is_tuple else outputs[0]

    def backward(self, dys: Sequence[Array | None]) -> Array | tuple[Array, ...]:
        """None stands for a gradient of zero."""
        executable, count = self.executable, self.control[COUNT]
        if len(dys) != len(self.results):
            raise ValueError(
                f"grad_out must be a tuple with a gradient for each of {len(self.results)} outputs."
            )
        for number, source in enumerate(self.dy_sources):
            dy, expected = dys[number], (count, *source.shape[1:])
            dy = np.zeros(expected, F32) if dy is None else dy
            if dy.shape != expected:
                raise ValueError(
                    f"grad_out must have the shape of the last output, {expected}, not {dy.shape}."
                )
            is_dense = dy.dtype is F32 and dy.flags.carray
            executable.bind(source, dy if is_dense else np.array(dy, F32, order="C"))
        dxs = self._receive(self.dx_results)
        executable.run(section=1)
        executable.release()
        self._note_reached(dys)
        return tuple(dxs) if len(dxs) > 1 else dxs[0]

    def _note_reached(self, dys: Sequence[Array | None]) -> None:
        for variable in self.unreached:
            variable.grad.fill(0)
            variable.is_reached = False
        for variable in self._reached:
            variable.is_reached = True
        if self.is_tuple and any(dy is None for dy in dys):
            given = [own for own, dy in zip(self._reached_by, dys, strict=True) if dy is not None]
            for variable in self._reached:
                variable.is_reached = any(variable in own for own in given)
