"""A training step in C, and the way of its weights back into Python."""

import math
import struct
import zlib
from collections.abc import Container
from pathlib import Path

import numpy as np

from sprat import nn
from sprat.arrays import whole_number
from sprat.compiler import F64, HALT, I64, Shape, Tensor, integer, slot, wrap
from sprat.export.c_source import Source, comment
from sprat.export.lowering import ChipGraph
from sprat.export.steps import Origin, Step, with_constants_folded
from sprat.files import PathLike
from sprat.kernels import batch as batches
from sprat.kernels import loss as losses
from sprat.kernels.update import MOST_FACTORS, prepare
from sprat.nn.gradients import reduce_gradient
from sprat.nn.model_file import named_parameters
from sprat.nn.parameter import Parameter
from sprat.randomness import Stream, derive
from sprat.train.objective import Objective
from sprat.train.optimizers import Adam, Optimizer

FORMAT = int.from_bytes(b"SPW1", "little")  # the last character is the version
_HEAD = struct.Struct("<II")
_LOSSES: dict[str, losses.Loss] = {
    "cross_entropy": losses.CrossEntropy(),
    "binary_cross_entropy": losses.BinaryCrossEntropy(),
    "mse": losses.SquaredError(),
    "mae": losses.AbsoluteError(),
}
_DEFAULT_LOSSES = {"classes": "cross_entropy", "binary": "binary_cross_entropy", "values": "mse"}
_BATCH_NORM_SAMPLES = 8


def unfrozen(model: nn.Sequential) -> dict[str, Parameter]:
    """All that training changes, running statistics included."""
    frozen = tuple(path for path, layer in model.walk() if not layer.trainable)
    return {
        name: parameter for name, parameter in named_parameters(model).items() if not name.startswith(frozen)
    }


def _fingerprint(model: nn.Sequential, learning: Container[str]) -> int:
    """Of the names and shapes of what a state holds, and of the frozen weights that it builds on."""
    checksum = 0
    for name, parameter in named_parameters(model).items():
        content = f"{name}{parameter.shape}".encode() if name in learning else parameter.value.tobytes()
        checksum = zlib.crc32(content, checksum)
    return checksum


def _places(parameters: list[Parameter], block: Tensor, start: int = 0) -> dict[Parameter, Tensor]:
    places = {}
    for parameter in parameters:
        size = math.prod(parameter.shape)
        places[parameter] = block.at(slice(start, start + size)).reshape(*parameter.shape)
        start += size
    return places


def load_c_weights(model: nn.Sequential, state: bytes | PathLike) -> None:
    """Put the weights that a device has learned into the model that was exported.

    `state` is the device's `NAME_state` or its first `NAME_SAVED_BYTES`, as bytes or as a file.
    """
    content = bytes(state) if isinstance(state, bytes | bytearray | memoryview) else Path(state).read_bytes()
    if len(content) < _HEAD.size or _HEAD.unpack_from(content)[0] != FORMAT:
        raise ValueError("This is not the state of an exported model. Save the bytes of its NAME_state.")
    every = list(named_parameters(model).items())
    # A model's file does not tell that only its last layers were exported as trainable.
    choices = [unfrozen(model), *[dict(every[start:]) for start in range(len(every))]]
    parameters = next((c for c in choices if _fingerprint(model, c) == _HEAD.unpack_from(content)[1]), None)
    if parameters is None:
        raise ValueError(
            "The state comes from another model. Use the one that was exported, with the same layers frozen."
        )
    count = sum(math.prod(parameter.shape) for parameter in parameters.values())
    if len(content) < (size := _HEAD.size + 4 * count):
        raise ValueError(f"The state is cut short: it has {len(content):,} bytes of {size:,}.")
    weights = np.frombuffer(content, "<f4", count, _HEAD.size)
    if not np.isfinite(weights).all():
        raise ValueError("The state has weights that are not finite, so the model is left as it was.")
    for parameter, place in _places(list(parameters.values()), slot((count,))).items():
        parameter.value[...] = weights[place.offset.fixed :][: place.size].reshape(place.shape)


class Training:
    def __init__(
        self,
        model: nn.Sequential,
        shape: Shape,
        optimizer: Optimizer | None,
        loss: str | None,
        batch_size: int | None,
    ) -> None:
        self.model, self.shape, self.parameters = model, shape, unfrozen(model)
        self.optimizer = Adam() if optimizer is None else optimizer
        self.loss = loss or _DEFAULT_LOSSES[model._task]
        if not isinstance(self.optimizer, Optimizer):
            raise TypeError(f"The optimizer must be one such as sprat.Adam(1e-3), not {optimizer!r}.")
        if Objective.checked(self.loss, 0.0, None).task != model._task:
            raise ValueError(
                f"The loss {loss!r} does not suit a model whose task is {model._task!r}. Set model.task."
            )
        if not self.parameters:
            raise ValueError(
                "The model has nothing to train: it has no weights, or all its layers are frozen."
            )
        learned = [parameter for parameter in self.parameters.values() if parameter.learned]
        # Batch norm learns nothing sound from one sample at a time.
        default = 1 if len(learned) == len(self.parameters) else _BATCH_NORM_SAMPLES
        self.batch_size = default if batch_size is None else whole_number(batch_size, "batch_size")
        self.initial = np.concatenate([parameter.value.ravel() for parameter in self.parameters.values()])
        self.weights = slot(self.initial.shape)
        self.live = _places(list(self.parameters.values()), self.weights)
        size, count = sum(parameter.value.size for parameter in learned), self.optimizer.lowered[0].moments
        self.moments = slot((count * size,))
        self.moment_places = [_places(learned, self.moments, k * size) for k in range(count)]
        self.slots = {
            self.weights.base: "state->weights",
            self.moments.base: "state->moments",
            HALT.base: "&halt",
        }
        self.steps = self._lower()

    def _named(self, name: str, tensor: Tensor) -> Tensor:
        self.slots[tensor.base] = name
        return tensor

    def _lower(self) -> list[Step]:
        graph = ChipGraph(self.model, self.shape, self.live, self.batch_size, training=True)
        program, layers = graph.program, list(self.model.logit_layers())
        graph.batch = graph.batch._replace(
            control=self._named("control", slot((batches.CONTROL_WORDS,), I64))
        )
        graph.frozen = not self.model.trainable
        # No gradient reaches the frozen layers at the start, so they keep nothing for it.
        start = next(k for k, layer in enumerate(layers) if layer.collect_params())
        batches.halt_unless_finite(program, self._named("inputs", graph.input))
        graph.taped = False
        x, _ = graph.chain(layers[:start], graph.input)
        graph.taped = True
        z, backward = graph.chain(layers[start:], x)
        program.origin = Origin("loss")
        targets = self._named(
            "targets", slot((*z.shape[:-2], 1, 1) if self.model._task == "classes" else z.shape)
        )
        self.target_size = targets.size // self.batch_size
        dz, totals = graph.like(z), self._named("totals", slot((2,), F64))
        graph.call(
            losses.apply_loss, totals, HALT, dz, z, targets, None, None, graph.batch, _LOSSES[self.loss]
        )
        backward(dz, False)
        program.origin = Origin("optimizer")
        (rule, numbers), factors = self.optimizer.lowered, program.empty((MOST_FACTORS,))
        rate, settings = self._named("&learning_rate", slot((1,))), wrap(np.array(numbers, np.float32))
        graph.call(prepare, factors, rate, settings, graph.batch, integer(0), rule)
        for parameter, gradient in graph.gradients.items():
            program.origin = Origin(graph.origins[parameter].label)
            places = self.live[parameter], *[moments[parameter] for moments in self.moment_places]
            reduce_gradient(program, places, gradient, factors, rule)
        return with_constants_folded(program.steps)

    @property
    def state_bytes(self) -> int:
        return _HEAD.size + 4 * (self.weights.size + self.moments.size + 1)

    def declarations(self, name: str, arena_bytes: int) -> str:
        upper, rate = name.upper(), self.optimizer.lr
        target = "the class index" if self.model._task == "classes" else "the wanted output"
        moments = f"    float moments[{self.moments.size}]; /* the optimizer's */\n" * bool(self.moments.size)
        default_rate = "" if callable(rate) else f"#define {upper}_LEARNING_RATE {rate!r}f\n"
        fingerprint = _fingerprint(self.model, self.parameters)
        step = comment(
            f"One step of {type(self.optimizer).__name__} on {upper}_BATCH_SIZE samples, one after the other "
            f"in `inputs`, and on {target} of each in `targets`. Returns their loss ({self.loss}) before "
            "the step. Returns NaN, and makes no update, if an input or the loss is not finite or a target "
            "is out of range."
        )
        return f"""\
#define {upper}_BATCH_SIZE {self.batch_size}
#define {upper}_TARGET_SIZE {self.target_size} /* floats in one sample's target */
#define {upper}_TRAIN_ARENA_BYTES {arena_bytes} /* for {name}_train, and enough for all else */
#define {upper}_SAVED_BYTES {_HEAD.size + self.initial.nbytes} /* of a state, for sprat.load_c_weights */
#define {upper}_STATE_MODEL {fingerprint:#x}u /* a stored state fits if its `model` is this */
{default_rate}
/* All that training changes. It holds no pointers, so it may be copied to flash and back. */
typedef struct {{
    uint32_t format, model;
    float weights[{self.weights.size}];
{moments}    uint32_t steps;
}} {name}_state;

/* Start from the exported weights. */
void {name}_init({name}_state *state);

{step}float {name}_train({name}_state *state, const float *inputs, const float *targets, float learning_rate,
        void *arena);

/* As {name}_predict, with the weights that a state has learned. */
int {name}_predict_trained(const {name}_state *state, const float *input, float *output, void *arena);
"""

    def definitions(self, name: str, source: Source, initial: str) -> tuple[str, int]:
        """The functions, and the arena that a step needs."""
        body, arena_bytes = source.body(self.steps, self.slots, "return NAN;")
        words = dict.fromkeys(range(batches.CONTROL_WORDS), "0")
        words |= dict.fromkeys((batches.COUNT, batches.SIZE), f"{name.upper()}_BATCH_SIZE")
        words |= {batches.STEPS_BEFORE: "state->steps", batches.SEED: str(derive(0, Stream.DROPOUT))}
        return (
            f"""\
void {name}_init({name}_state *state)
{{
    memset(state, 0, sizeof *state);
    state->format = {FORMAT:#x}u;
    state->model = {name.upper()}_STATE_MODEL;
    memcpy(state->weights, {initial}, sizeof state->weights);
}}

float {name}_train({name}_state *state, const float *inputs, const float *targets, float learning_rate,
        void *arena)
{{
    const int64_t control[] = {{{", ".join(words.values())}}};
    double totals[] = {{0, 0}}; /* the summed loss, and the count of its terms */
    int64_t halt = 0;
{body}    state->steps++;
    return (float)totals[0] / (float)totals[1];
}}

int {name}_predict_trained(const {name}_state *state, const float *input, float *output, void *arena)
{{
    return predict(state->weights, input, output, arena);
}}
""",
            arena_bytes,
        )
