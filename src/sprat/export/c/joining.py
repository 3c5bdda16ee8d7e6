"""Joining the parts of an export into its two files, and measuring them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sprat.compiler.c_syntax import INCLUDES
from sprat.compiler.chips import PORTABLE, Chip
from sprat.export.c.cycles import estimated_cycles, float_share, tally
from sprat.export.c.footprint import check_fits_avr, code_bytes, stack_bytes
from sprat.export.c.header import BANNER, header
from sprat.export.c.parts import Job, Part
from sprat.export.c.result import CExport
from sprat.export.c.selftest import selftest_part
from sprat.export.c.source import Source
from sprat.export.c.text import c_array, c_string, comment
from sprat.export.checks import Subject
from sprat.export.prediction import Form, Prediction
from sprat.export.stream.settings import Settings

if TYPE_CHECKING:
    from sprat.export.c.training import Training
    from sprat.export.int8.comparison import Comparison

_PUBLIC = (
    *("classes", "predict", "selftest", "state", "init", "train", "predict_trained"),
    *("stream", "stream_init", "stream_push", "stream_selftest"),
    *("normal", "learn", "learn_init", "learn_selftest", "predict_learned", "finding", "explain"),
)
_NO_FAST_MATH = """\
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#error "Compile this file without -ffast-math, -Ofast or -fassociative-math, which change its results."
#elif defined(__clang__) && __clang_major__ >= 13
#pragma clang fp reassociate(off) /* no macro tells whether it is on */
#endif
"""


def _core_guard(name: str, chip: Chip) -> str:
    if chip is PORTABLE:
        return ""
    remedy = "Check the compiler's -mcpu, or export again with this core as the target, or with none."
    return f'#if !({chip.test})\n#error "{name}.c was exported for {chip.name}. {remedy}"\n#endif\n'


def _float_warning(chip: Chip, prediction: Prediction) -> str:
    if chip.has_fpu or prediction.is_exact:
        return ""
    has_remedy = prediction.form is Form.FLOAT and not prediction.obstacle
    warning = f"Warning: {chip.name} has no FPU, so float runs in software, many times slower."
    return f"{warning} Export in int8, with counts." if has_remedy else warning


def _obstacle_remark(prediction: Prediction) -> str:
    obstacle = prediction.obstacle
    return f"Activations stay in float, as {obstacle} has no integer form" if obstacle else ""


def _summary(job: Job, comparison: Comparison | None) -> str:
    """The header's first sentences."""
    work, form = f"{job.subject.graph.multiply_adds:,} multiply-adds a sample", job.prediction.form.phrase
    sentences = [f"{work} {form}; {comparison}" if comparison else f"{work}, {form}"]
    if remark := _obstacle_remark(job.prediction):
        sentences.append(remark)
    if (chip := job.subject.options.chip) is not PORTABLE:
        sentences.append(f"Built for the target {chip.name}")
    return ". ".join(sentences) + "."


def _predicting(job: Job, training: Training | None) -> tuple[Part, int | None]:
    """NAME_predict, with the functions of training if there are any, and then the RAM that they take."""
    signature = f"int {job.name}_predict({job.parameters})\n"
    body, arena_bytes = job.predicting(job.prediction, {training.weights.base: "weights"} if training else {})
    if not training:
        return Part("", signature + body, arena_bytes), None
    initial = job.source.constant("initial_weights", training.initial)
    definitions, step_bytes = training.definitions(job.name, job.source, initial)
    functions = [
        f"static int predict(const float *weights, {job.parameters})\n{body}",
        f"{signature}{{\n    return predict({initial}, input, output, arena);\n}}\n",
        definitions,
    ]
    most = max(step_bytes, arena_bytes)
    part = Part(training.declarations(job.name, most), "\n".join(functions), arena_bytes)
    return part, training.state_bytes + most


def _further_parts(job: Job, stream: Settings | None) -> Iterator[Part]:
    """Each is loaded only for a model that has it."""
    if job.learns_normal:
        from sprat.export.c.anomalies import anomaly_part

        yield anomaly_part(job)
    if stream:
        from sprat.export.c.stream import stream_part

        yield stream_part(job, stream)
    yield selftest_part(job)


def _source_file(job: Job, parts: list[Part], header_guard: str) -> str:
    name, source = job.name, job.source
    classes = [str(label) for label in job.subject.class_names] or [""]
    sections = [
        comment(f"{BANNER}: the model {name}. See {name}.h.") + f'#include "{name}.h"\n',
        _core_guard(name, job.subject.options.chip),
        INCLUDES,
        header_guard,
        _NO_FAST_MATH,
        source.helpers(),
        *source.functions,
        c_array(f"const char *const {name}_classes[]", map(c_string, classes)),
        *source.constants,
        *[part.definitions for part in parts],
    ]
    return "\n".join(filter(None, sections))


def joined(
    name: str,
    subject: Subject,
    prediction: Prediction,
    comparison: Comparison | None = None,
    training: Training | None = None,
    stream: Settings | None = None,
    *,
    is_draft: bool = False,
) -> CExport:
    """A draft has the prediction alone."""
    chip, counts = subject.options.chip, tally(prediction.steps)
    source = Source(name, (f"{name}_{suffix}" for suffix in _PUBLIC), chip)
    job = Job(name, subject, prediction, source)
    predicting, training_bytes = _predicting(job, training)
    # Flash is measured now, since linkers drop the further parts unless they are called.
    weight_bytes, code = source.constant_bytes, code_bytes(source, chip, float_share(counts))
    if chip.name == "avr":
        check_fits_avr(source)
    parts = [predicting] if is_draft else [predicting, *_further_parts(job, stream)]
    arena_bytes, stack = max(part.arena_bytes for part in parts), stack_bytes(prediction.steps, chip)
    declarations = "".join(f"\n{part.declarations}" for part in parts if part.declarations)
    interface, guard = header(job, _summary(job, comparison), arena_bytes, stack, declarations)
    # Each name also takes a pointer and a zero.
    names_bytes = sum(len(str(label).encode(errors="replace")) + 5 for label in subject.class_names)
    remarks = _obstacle_remark(prediction), *[part.remark for part in parts], _float_warning(chip, prediction)
    return CExport(
        name=name,
        form=prediction.form,
        target=None if chip is PORTABLE else chip.name,
        header=interface,
        source=_source_file(job, parts, guard),
        weight_bytes=weight_bytes,
        flash_bytes=weight_bytes + code + names_bytes,
        arena_bytes=arena_bytes,
        input_bytes=prediction.input.size * prediction.input.dtype.itemsize,
        output_bytes=4 * prediction.output.size,
        stack_bytes=stack,
        multiply_adds=subject.graph.multiply_adds,
        cycles=estimated_cycles(counts, chip),
        comparison=comparison,
        training_bytes=training_bytes,
        _remarks=tuple(filter(None, remarks)),
        _subject=subject,
        _python=subject.copied().answers if prediction.form is Form.FLOAT else prediction.run,
        _streaming=next((part.streaming for part in parts if part.streaming), None),
    )
