"""The loss that a trainer minimises, and how it joins a model's graph."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Storage, as_numbers, real_number
from sprat.compiler import HALT, Shape, Tensor, wrap
from sprat.graph.lowering.builder import Builder
from sprat.graph.node import Graph
from sprat.graph.rewrites.modes import TASKS, ends_in_probabilities, logits
from sprat.graph.running.runner import Shapes
from sprat.graph.tracing.symbol import MixesSamples, Symbol, Untraceable, tracing
from sprat.kernels import loss as kernels
from sprat.nn import Layer, Module
from sprat.nn.targets import check_targets, has_class_labels
from sprat.train import losses

Loss = str | Callable[[Any, Any], Any]
TASK_OF_LOSS = {
    "cross_entropy": "classes",
    "binary_cross_entropy": "binary",
    "mse": "values",
    "mae": "values",
    "huber": "values",
    "poisson": "values",
}
SMOOTHING = "label_smoothing"  # the owner of a dial


class Outputs(NamedTuple):
    """What a loss must know of a model's graph."""

    shape: Shape  # of the first
    number: int
    is_tuple: bool
    ends_in_softmax: bool

    @staticmethod
    def of(graph: Graph) -> "Outputs":
        first = graph.outputs[0]
        return Outputs(
            first.shape, len(graph.outputs), graph.is_tuple, ends_in_probabilities(first, "classes")
        )


class Problem(NamedTuple):
    """`graph` takes the inputs and the targets. It gives the logits or values, then `kernel`'s two inputs."""

    graph: Graph
    kernel: kernels.Loss
    class_weights: tuple[float, ...] | None = None
    smoothing: float = 0.0

    @property
    def loss_alone(self) -> Graph:
        return replace(self.graph, outputs=self.graph.outputs[-2:])

    def lower(
        self, builder: Builder, z: Tensor, target: Tensor, totals: Tensor, factors: Tensor | None = None
    ) -> Tensor | None:
        """Each shard adds its loss and its weight to a row of `totals`. In training, this returns dz."""
        program, batch, masses = builder.program, builder.batch, None
        target = target.reshape(*z.shape[:-2], -1, z.shape[-1])
        weights = wrap(np.array(self.class_weights, np.float32)) if self.class_weights else None
        if weights:
            program.call(kernels.shard_weight, mass := program.empty(()), target, weights, batch, self.kernel)
            program.barrier()
            masses = program.all_shards(mass)
        dz = builder.like(z) if builder.training else None
        smoothing = builder.dial(SMOOTHING, self.smoothing) if self.smoothing else None
        others = dz, z, target, weights, masses, batch, self.kernel, factors, smoothing
        for shard in range(program.shards):
            with program.only(shard):
                program.call(kernels.apply_loss, totals.at(shard), HALT, *others)
        return dz


@dataclass(frozen=True)
class Objective:
    loss: Loss
    smoothing: float = 0.0
    class_weights: tuple[float, ...] | None = None
    task: str | None = None  # of a function, None until the targets have told

    @staticmethod
    def checked(loss: Loss, smoothing: float, class_weights: object, task: str | None = None) -> "Objective":
        if not (callable(loss) or (isinstance(loss, str) and loss in TASK_OF_LOSS)):
            raise ValueError(
                f"loss must be a function or one of {', '.join(map(repr, TASK_OF_LOSS))}, not {loss!r}."
            )
        if task not in (None, *(TASKS if callable(loss) else [TASK_OF_LOSS[loss]])):
            raise ValueError(
                f"task must be one of {TASKS} and, with a built-in loss, that loss's own. It is {task!r}."
            )
        if (callable(loss) or TASK_OF_LOSS[loss] == "values") and (smoothing or class_weights is not None):
            raise ValueError(
                f"label_smoothing and class_weights are for the built-in losses of classes, not for {loss!r}."
                " To weigh samples, give fit sample_weights=."
            )
        if isinstance(loss, Layer) and loss.learning():
            raise ValueError(
                "Only the model's weights learn, but the loss has some too. Make them the model's, and "
                "return them as an output."
            )
        weights = None
        if class_weights is not None:
            if isinstance(class_weights, str | dict):
                raise TypeError("class_weights is a list, with a factor for each class in their order.")
            array = as_numbers(class_weights, "class_weights")
            if array.ndim != 1 or not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
                raise ValueError(
                    "class_weights needs one finite number a class, none negative and not all zero."
                )
            weights = tuple(map(float, array))
        smoothing = real_number(smoothing, "label_smoothing", 0, 1)
        return Objective(loss, smoothing, weights, task if callable(loss) else TASK_OF_LOSS[loss])

    @property
    def name(self) -> str:
        return self.loss if isinstance(self.loss, str) else "a function"

    @property
    def form(self) -> tuple[Any, ...]:
        """What decides a program, besides a function's own graph. The kernel's smoothing is a dial."""
        smoothing = self.smoothing > 0 if self.loss == "cross_entropy" else self.smoothing
        return self.name, smoothing, self.class_weights, self.task

    def for_data(self, model: Outputs, storage: Storage) -> "Objective":
        """Integer labels make the task "classes", or "binary" for one output and labels of 0 and 1."""
        if self.task:
            return self
        (labels, *others), output, task = storage.targets, model.shape, "values"
        is_whole = labels.array.dtype.kind in "iub" and labels.divisor == 1
        if is_whole and output and not others and not model.is_tuple:
            array = labels.array
            if output[-1] > 1 and array.shape[1:] in (output[:-1], (*output[:-1], 1)):
                task = "classes" if array.max() < output[-1] else "values"  # such as counts
            elif array[0].size == math.prod(output) and 0 <= array.min() <= array.max() <= 1:
                task = "binary"
        return replace(self, task=task)

    def check(self, model: Outputs, storage: Storage, numbers: Any) -> None:
        """That the targets suit the model's output. A function may make of them what it likes."""
        assert self.task
        if model.is_tuple and not (callable(self.loss) and self.task == "values"):
            raise ValueError(
                f"The model gives {model.number} outputs. Give a loss of your own, a function of the "
                'output and the target, with task="values".'
            )
        if self.task == "classes" and not model.shape:
            raise ValueError(
                'The model gives one number a sample, and no classes. Use "binary_cross_entropy" or "mse".'
            )
        if self.loss == "binary_cross_entropy" and model.ends_in_softmax:
            raise ValueError(
                'A model that ends in Softmax needs loss="cross_entropy". A binary loss goes with Sigmoid.'
            )
        if not callable(self.loss):
            check_targets(storage, model.shape, self.task, numbers)

    def problem(self, model: Module, inputs: Shapes, targets: Shapes) -> Problem:
        def with_loss(*values: Symbol) -> tuple[Any, ...]:
            output, given = model(*values[: len(inputs)]), values[len(inputs) :]
            z = output if self.task == "values" else logits(output, str(self.task))
            if self.loss == "cross_entropy":
                return z, z, given[0]
            each = self._by_function(output, given) if callable(self.loss) else self._by_name(z, given[0])
            rows = each[:, None] if each.ndim == 1 else each.mean(-1, keepdims=True)
            return *(z if isinstance(z, tuple) else [z]), rows, rows

        graph = model.graph_of(with_loss, (*inputs, *targets), n_inputs=len(inputs), loss=self.loss)
        graph = replace(graph, is_tuple=next(use for use in graph.uses if use.layer is model).is_tuple)
        if self.loss != "cross_entropy":
            return Problem(graph, kernels.Given())
        output = graph.outputs[0].shape
        self._check_weights(output)
        kernel = kernels.CrossEntropy(not has_class_labels(targets[0], output))
        return Problem(graph, kernel, self.class_weights, self.smoothing)

    def _check_weights(self, output: Shape) -> None:
        classes = 2 if self.task == "binary" else output[-1]
        if self.class_weights and len(self.class_weights) != classes:
            raise ValueError(f"class_weights has {len(self.class_weights)} entries for {classes} classes.")

    def _by_name(self, z: Symbol, target: Symbol) -> Any:
        if self.task == "values":
            return getattr(losses, self.name)(z, target.reshape(z.shape))
        self._check_weights(z.node.shape)
        return losses.binary_cross_entropy(z, target.reshape(z.shape), self.smoothing, self.class_weights)

    def _by_function(self, output: Any, targets: tuple[Symbol, ...]) -> Any:
        active = tracing.get()
        assert active and callable(self.loss)
        active.has_users_code = True
        try:
            each = self.loss(output, targets if len(targets) > 1 else targets[0])
        except MixesSamples as error:
            # NumPy would compare every target of the shape (n,) with every output of the shape (n, 1).
            rank = max(y.ndim for y in (output if isinstance(output, tuple) else [output]))
            if len(targets) > 1 or targets[0].ndim >= rank:
                raise
            try:
                each = self.loss(output, targets[0][..., None])
            except (ValueError, TypeError, IndexError):
                raise error from None
        if not (isinstance(each, Symbol) and each.batched):
            raise Untraceable(
                f"The loss must return one array with a loss or more for each sample, not {each!r}."
            )
        return each.unfolded()
