"""A training step in C."""

import numpy as np

from sprat import nn
from sprat.arrays import whole_number
from sprat.compiler import F32, F64, HALT, I64, Shape, Tensor, integer, slot, wrap
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.source import Source
from sprat.export.c.state import FORMAT, HEAD, fingerprint, places_in, unfrozen
from sprat.export.c.text import comment
from sprat.export.lowering import ChipGraph
from sprat.export.steps import Origin, Step, with_constants_folded
from sprat.kernels import batch as batches
from sprat.kernels.loss import apply_loss
from sprat.kernels.update import MOST_FACTORS, prepare
from sprat.nn.gradients import reduce_gradient
from sprat.randomness import Stream, derive
from sprat.train.objective import TASK_OF_LOSS, Objective
from sprat.train.optimizers import Adam, Optimizer

_BATCH_NORM_SAMPLES = 8


class Training:
    """The steps of one update, and the C that declares and runs them."""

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
        usual = next(name for name, task in TASK_OF_LOSS.items() if task == model._task)
        self.objective = Objective.checked(loss or usual, 0.0, None)
        if not isinstance(self.optimizer, Optimizer):
            raise TypeError(f"The optimizer must be one such as sprat.Adam(1e-3), not {optimizer!r}.")
        if self.objective.task != model._task:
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
        self.live = places_in(list(self.parameters.values()), self.weights)
        size, count = sum(parameter.value.size for parameter in learned), self.optimizer.lowered[0].moments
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
        loss = self.objective._kernel(z.shape[1 : -2 if self.model._task == "classes" else -1], z.shape[1:-1])
        graph.call(apply_loss, totals, HALT, dz, z, targets, None, None, graph.batch, loss)
        # A batch norm's running statistics wait until the loss has accepted the batch.
        program.steps.sort(key=lambda step: self.weights.base in step.bases(written=True))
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
        return HEAD.size + 4 * (self.weights.size + self.moments.size + 1)

    def declarations(self, name: str, arena_bytes: int) -> str:
        upper, rate = name.upper(), self.optimizer.lr
        target = "the class index" if self.model._task == "classes" else "the wanted output"
        moments = f"    float moments[{self.moments.size}]; /* the optimizer's */\n" * bool(self.moments.size)
        default_rate = "" if callable(rate) else f"#define {upper}_LEARNING_RATE {c_literal(rate, F32)}\n"
        checksum = fingerprint(self.model, self.parameters)
        step = comment(
            f"One step of {type(self.optimizer).__name__} on {upper}_BATCH_SIZE samples, one after the other "
            f"in `inputs`, and on {target} of each in `targets`. Returns their loss "
            f"({self.objective.name}) before the step. Returns NaN, and makes no update, if an input or the "
            "loss is not finite or a target is out of range."
        )
        return f"""\
#define {upper}_BATCH_SIZE {self.batch_size} /* samples in one step */
#define {upper}_TARGET_SIZE {self.target_size} /* floats in one sample's target */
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
