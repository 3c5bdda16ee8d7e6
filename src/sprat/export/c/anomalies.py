"""What an anomaly model adds in C: saying what is unusual, and learning a new normal."""

from dataclasses import replace
from typing import Any

import numpy as np

from sprat import nn
from sprat.compiler import F32, Tensor, round_up, slot, wrap
from sprat.compiler.c_syntax import c_literal
from sprat.compiler.target import CHIP
from sprat.export.arena import ARENA_ALIGNMENT
from sprat.export.c.learn_selftest import learn_selftest
from sprat.export.c.parts import Job, Part
from sprat.export.c.text import c_array, comment
from sprat.export.checks import Subject
from sprat.export.lowering import float_prediction
from sprat.export.steps import Origin, Recording
from sprat.graph.variable import Variable
from sprat.kernels import normal as kernels
from sprat.nn.detector import KINDS, NORMAL, Detector
from sprat.nn.layers.anomaly import Modes
from sprat.train.normal import FORMAT, HEAD, Learner


def anomaly_part(job: Job) -> Part:
    detector = Detector(job.subject.model)
    normal_bytes = HEAD.size + Learner(detector.modes).block.nbytes
    traits_bytes = round_up(4 * detector.modes.traits, ARENA_ALIGNMENT)
    extracting, extracting_bytes = _extracting(job, detector)
    finding, finding_bytes = _finding(job, detector)
    learning, learning_bytes = _learning(job, detector)
    public = _public(job, detector, traits_bytes), learn_selftest(job, detector, traits_bytes)
    return Part(
        _declarations(job, detector),
        "\n".join([extracting, finding, learning, *public]),
        traits_bytes + max(extracting_bytes, finding_bytes, learning_bytes),
        f"Learning: {normal_bytes:,} bytes of RAM for a {job.name}_normal",
    )


def live_normal(modes: Modes, pointer: str) -> tuple[dict[Variable, Tensor], dict[Any, str]]:
    """Places for the arrays of a learned normal, and their names in C behind a pointer to it."""
    parameters = modes.named_parameters()
    live: dict[Variable, Tensor] = {parameters[name]: slot(parameters[name].shape) for name in NORMAL}
    return live, {live[parameters[name]].base: f"{pointer}->{name}" for name in NORMAL}


def _subject(job: Job, model: nn.Module, counts: tuple[float, ...] | None) -> Subject:
    return replace(Subject.of(model), options=job.subject.options._replace(counts=counts))


def _extracting(job: Job, detector: Detector) -> tuple[str, int]:
    subject = _subject(job, detector.extractor, job.subject.options.counts)
    body, arena_bytes = job.predicting(float_prediction(subject), {})
    return f"static int extract_traits({job.parameters})\n{body}", arena_bytes


def _finding(job: Job, detector: Detector) -> tuple[str, int]:
    """From traits to the score, the most unusual one and its deviation: by the exported normal or a new."""
    subject, (live, slots) = _subject(job, detector.finder, None), live_normal(detector.finder[0], "normal")
    exported, exported_bytes = job.predicting(float_prediction(subject), {})
    learned, learned_bytes = job.predicting(float_prediction(subject, live), slots)
    own = "const float *input, float *output, void *arena"
    return (
        f"static int find_exported({own})\n{exported}\n"
        f"static int find_learned(const {job.name}_normal *normal, {own})\n{learned}",
        max(exported_bytes, learned_bytes),
    )


def _learning(job: Job, detector: Detector) -> tuple[str, int]:
    modes, program = detector.modes, Recording(CHIP)
    state = kernels.State(*map(slot, kernels.shapes(modes.modes, modes.traits).values()))
    traits, aim = slot((modes.traits,)), np.array([modes.false_alarms], np.float32)
    program.origin = Origin("normal")
    program.call(kernels.learn_one, state, traits, wrap(modes.usual), wrap(modes.least))
    program.call(kernels.set_threshold, state.threshold, state.histogram, wrap(aim))
    slots = {array.base: f"normal->{name}" for name, array in state._asdict().items()}
    body, arena_bytes = job.source.body(program.steps, slots | {traits.base: "traits"})
    signature = f"static void learn_traits({job.name}_normal *normal, const float *traits, void *arena)"
    return f"{signature}\n{{\n{body}}}\n", arena_bytes


def _declarations(job: Job, detector: Detector) -> str:
    name, upper, modes = job.name, job.name.upper(), detector.modes
    arrays = "".join(
        f"    float {array}[{' * '.join(map(str, shape))}];\n"
        for array, shape in kernels.shapes(modes.modes, modes.traits).items()
    )
    learn = comment(
        f"Learn from one more normal sample, and set the threshold for {100 * modes.false_alarms:.3g}% false "
        "alarms. Give samples that do not overlap, from every way in which the machine normally runs. "
        f"Returns how many of the first {upper}_LEARN_FEWEST are still needed; a few hundred do better. "
        f"Returns -1, and changes nothing, if the input is not finite or {name}_learn_init was not called."
    )
    predict = comment(
        f"As {name}_predict, by a learned normal. The exported one takes the place of NULL, of one that "
        "still needs samples, and of one that is not this model's, such as erased flash."
    )
    return f"""\
#define {upper}_LEARN_FEWEST {kernels.FEWEST} /* samples, before a learned normal is used */
#define {upper}_NORMAL_MODEL {detector.fingerprint:#x}u /* a stored normal fits if its `model` is this */

/* All that learning changes. It holds no pointers, so it may be copied to flash and back. */
typedef struct {{
    uint32_t format, model;
{arrays}}} {name}_normal;

/* A channel's mean; its mean and its greatest distance from that; a band's power; its fit to the others. */
enum {{ {", ".join(f"{upper}_TRAIT_{kind.upper()}" for kind in KINDS)} }};

/* A sample's score, and its most unusual trait. */
typedef struct {{
    float score;
    float deviation; /* in spreads, and negative for too little */
    float low_hz, high_hz; /* of the band, or 0 where there is none or the rate is unknown */
    int32_t channel; /* its place in a reading, or for a table that of the column in the input */
    int16_t trait, band; /* one of the above; the band from 0, or -1 */
}} {name}_finding;

/* Start a normal from nothing. */
void {name}_learn_init({name}_normal *normal);

{learn}int {name}_learn({name}_normal *normal, const {job.input_type} *input, void *arena);

{predict}int {name}_predict_learned(const {name}_normal *normal, {job.parameters});

/* As {name}_predict_learned, and says what is unusual. */
int {name}_explain(const {name}_normal *normal, const {job.input_type} *input, {name}_finding *finding,
        void *arena);

/* Returns 0 where this chip learns as Python does. It uses the normal, and ends with {name}_learn_init. */
int {name}_learn_selftest({name}_normal *normal, void *arena);
"""


def _public(job: Job, detector: Detector, traits_bytes: int) -> str:
    name, upper, count = job.name, job.name.upper(), detector.modes.traits
    meanings = (
        f"{{{c_literal(low or 0, F32)}, {c_literal(high or 0, F32)}, {channel}, {KINDS.index(kind)}, "
        f"{-1 if band is None else band}}}"
        for kind, channel, band, low, high in detector.traits
    )
    meaning = "static const struct { float low_hz, high_hz; int32_t channel; int16_t trait, band; }"
    return f"""\
{c_array(f"{meaning} meanings[]", meanings)}
/* Or -1, if it is no normal of this model. */
static int samples_needed(const {name}_normal *normal)
{{
    float seen = 0;
    if (!normal || normal->format != {FORMAT:#x}u || normal->model != {upper}_NORMAL_MODEL) return -1;
    for (int32_t k = 0; k < {detector.modes.modes}; k++) seen += normal->counts[k];
    if (!(seen >= 0)) return -1;
    return seen < {upper}_LEARN_FEWEST ? {upper}_LEARN_FEWEST - (int)seen : 0;
}}

static int are_finite(const float *traits)
{{
    int all = 1;
    for (int32_t t = 0; t < {count}; t++) {{
        uint32_t bits; /* which no compiler flag can assume to be finite */
        memcpy(&bits, traits + t, 4);
        all &= (bits & 0x7f800000) != 0x7f800000;
    }}
    return all;
}}

static int find(const {name}_normal *normal, const {job.input_type} *input, float *found, void *arena)
{{
    float *const traits = (float *)arena;
    void *const rest = (char *)arena + {traits_bytes};
    extract_traits(input, traits, rest);
    if (samples_needed(normal)) find_exported(traits, found, rest);
    else find_learned(normal, traits, found, rest);
    if (!are_finite(traits)) found[0] = NAN;
    return !(found[0] <= 1);
}}

void {name}_learn_init({name}_normal *normal)
{{
    memset(normal, 0, sizeof *normal);
    normal->format = {FORMAT:#x}u;
    normal->model = {upper}_NORMAL_MODEL;
}}

int {name}_learn({name}_normal *normal, const {job.input_type} *input, void *arena)
{{
    float *const traits = (float *)arena;
    void *const rest = (char *)arena + {traits_bytes};
    extract_traits(input, traits, rest);
    if (samples_needed(normal) < 0 || !are_finite(traits)) return -1;
    learn_traits(normal, traits, rest);
    return samples_needed(normal);
}}

int {name}_predict_learned(const {name}_normal *normal, {job.parameters})
{{
    float found[3];
    const int label = find(normal, input, found, arena);
    output[0] = found[0];
    return label;
}}

int {name}_explain(const {name}_normal *normal, const {job.input_type} *input, {name}_finding *finding,
        void *arena)
{{
    float found[3];
    const int label = find(normal, input, found, arena);
    const int32_t t = found[1] > 0 && found[1] < {count} ? (int32_t)found[1] : 0;
    finding->score = found[0];
    finding->deviation = found[2];
    finding->low_hz = meanings[t].low_hz;
    finding->high_hz = meanings[t].high_hz;
    finding->channel = meanings[t].channel;
    finding->trait = meanings[t].trait;
    finding->band = meanings[t].band;
    return label;
}}
"""
