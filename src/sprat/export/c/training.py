"""A training step in C."""

from typing import Any

import numpy as np

from sprat.arrays import real_number, whole_number
from sprat.compiler import F32, F64, HALT, I64, Tensor, slot, wrap
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.source import Source
from sprat.export.c.state import FORMAT, HEAD, fingerprint, places_in, unfrozen
from sprat.export.c.text import comment
from sprat.export.checks import Subject
from sprat.export.lowering import ChipBuilder
from sprat.export.ports import Ports
from sprat.export.steps import Origin, Step, with_constants_folded
from sprat.graph.rewrites.preparing import lowered
from sprat.kernels import batch as batches
from sprat.nn.shapes import each_shape
from sprat.randomness import Stream, derive
from sprat.train.objective import TASK_OF_LOSS, Loss, Objective
from sprat.train.optimizers import Adam, Optimizer
from sprat.train.updating import Update

_BATCH_NORM_SAMPLES = 8


def _objective(subject: Subject, loss: Loss | None, smoothing: float, class_weights: object) -> Objective:
    task = subject.task
    loss = loss or next(name for name, own in TASK_OF_LOSS.items() if own == task)
    objective = Objective.checked(loss, smoothing, class_weights, task if callable(loss) else None)
    if objective.task != task or (subject.outputs.are_several and not callable(loss)):
        raise ValueError(
            f"The loss {loss!r} does not suit a model whose task is {task!r}, or that has several "
            "outputs. Set model.task, or give a function."
        )
    return objective


class Training:
    """The steps of one update, and the C that declares and runs them. The options are those of `export_c`."""

    def __init__(
        self,
        subject: Subject,
        optimizer: Optimizer | None = None,
        loss: Loss | None = None,
        batch_size: int | None = None,
        label_smoothing: float = 0.0,
        class_weights: object = None,
        clip_norm: float | None = None,
        target_shape: Any = None,
    ) -> None:
        self.subject, self.parameters = subject, unfrozen(subject.model)
        self.optimizer = Adam() if optimizer is None else optimizer
        self.clip_norm = None if clip_norm is None else real_number(clip_norm, "clip_norm", 1e-30)
        self.objective = _objective(subject, loss, label_smoothing, class_weights)
        if not isinstance(self.optimizer, Optimizer):
            raise TypeError(f"The optimizer must be one such as sprat.Adam(1e-3), not {optimizer!r}.")
        output = subject.outputs.shapes[0]
        usual = output[:-1] if subject.task == "classes" else output
        self.targets = Ports((usual,) if target_shape is None else each_shape(target_shape))
        if not self.parameters:
            raise ValueError(
                "The model has nothing to train: it has no weights, or all its layers are frozen."
            )
        learned = [parameter for parameter in self.parameters.values() if parameter.learned]
        # Batch norm learns nothing sound from one sample at a time.
        default = 1 if len(learned) == len(self.parameters) else _BATCH_NORM_SAMPLES
        self.batch_size = default if batch_size is None else whole_number(batch_size, "batch_size")
        self.initial = np.concatenate([parameter.array.ravel() for parameter in self.parameters.values()])
        self.weights = slot(self.initial.shape)
        self.live = places_in(list(self.parameters.values()), self.weights)
        size, count = sum(parameter.array.size for parameter in learned), self.optimizer.lowered[0].moments
        self.moments = slot((count * size,))
        self.moment_places = [places_in(learned, self.moments, k * size) for k in range(count)]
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
        subject, size = self.subject, self.batch_size
        problem = self.objective.problem(subject.model, subject.inputs.shapes, self.targets.shapes)
        builder = ChipBuilder(self.live, size, training=True)
        program = builder.program
        builder.batch = builder.batch._replace(
            control=self._named("control", slot((batches.CONTROL_WORDS,), I64))
        )
        inputs = self._named("inputs", slot((size, *subject.inputs.shape, 1)))
        targets = self._named("targets", slot((size, *self.targets.shape, 1)))
        batches.halt_unless_finite(program, inputs)
        given = [*subject.inputs.views(inputs), *self.targets.views(targets)]
        walk = lowered(builder, problem.loss_alone, given, assumptions=[], is_fixed=builder.is_fixed)
        program.origin = Origin("loss")
        dz = problem.lower(
            builder, walk.outputs[0], walk.outputs[1], self._named("totals", slot((1, 2), F64))
        )
        # A batch norm's running statistics wait until the loss has accepted the batch.
        program.steps.sort(key=lambda step: self.weights.base in step.bases(written=True))
        walk.backward([dz])
        gradients, program.origin = builder.gradients(), Origin("optimizer")
        rule, numbers = self.optimizer.lowered
        rate, settings = self._named("&learning_rate", slot((1,))), wrap(np.array(numbers, np.float32))
        slots = {v: (self.live[v], *[moments[v] for moments in self.moment_places]) for v in gradients}
        Update(rule, rate, settings, self.clip_norm, slots, {}).lower(builder, gradients)
        return with_constants_folded(program.steps)

    @property
    def state_bytes(self) -> int:
        return HEAD.size + 4 * (self.weights.size + self.moments.size + 1)

    def declarations(self, name: str, arena_bytes: int) -> str:
        upper, rate = name.upper(), self.optimizer.lr
        target = "the class index" if self.subject.task == "classes" else "the wanted output"
        moments = ""
        if self.moments.size:
            moments = f"    float moments[{self.moments.size}]; /* the optimizer's */\n"
        default_rate = "" if callable(rate) else f"#define {upper}_LEARNING_RATE {c_literal(rate, F32)}\n"
        checksum = fingerprint(self.subject.model, self.parameters)
        step = comment(
            f"One step of {type(self.optimizer).__name__} on {upper}_BATCH_SIZE samples, one after the other "
            f"in `inputs`, and on {target} of each in `targets`. Returns their loss "
            f"({self.objective.name}) before the step. Returns NaN, and makes no update, if an input or the "
            "loss is not finite or a target is out of range."
        )
        return f"""\
#define {upper}_BATCH_SIZE {self.batch_size} /* samples in one step */
#define {upper}_TARGET_SIZE {self.targets.spans[-1].stop} /* floats in one sample's target */
#define {upper}_TRAIN_ARENA_BYTES {arena_bytes} /* for {name}_train, and enough for all else */
#define {upper}_SAVED_BYTES {HEAD.size + self.initial.nbytes} /* of a state, for sprat.load_c_weights */
#define {upper}_STATE_MODEL {checksum:#x}u /* a stored state fits if its `model` is this */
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
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Compile this file without -ffinite-math-only, or one NaN could ruin what was learned."
#endif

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
