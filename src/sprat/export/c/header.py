"""The header of an exported model, and what it says of the input."""

import zlib

from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.compiler.c_syntax import c_type
from sprat.export.c.inputs import InputFacts, usual_range
from sprat.export.c.parts import Job
from sprat.export.c.text import c_words, comment, dimensions
from sprat.export.checks import Subject
from sprat.export.ports import Ports
from sprat.export.prediction import Prediction
from sprat.graph.operations.lookup import CheckIndex

BANNER = "Exported by Sprat"


def _describe_parts(name: str, ports: Ports) -> str:
    parts = zip(ports.shapes, ports.spans, strict=True)
    return "\n".join(f"  {name} + {span.start}: float {dimensions(shape)}" for shape, span in parts)


def _offsets(stem: str, ports: Ports) -> str:
    spans = enumerate(ports.spans if ports.are_several else ())
    return "".join(
        f"#define {stem}{k}_OFFSET {s.start}\n#define {stem}{k}_SIZE {s.stop - s.start}\n" for k, s in spans
    )


def _describe_input(subject: Subject, prediction: Prediction) -> list[str]:
    if subject.inputs.are_several:
        return [
            "Input: one sample's inputs, one after the other, with any channels last. Give raw values, in "
            "the units and the order of the training data, and integers as floats.",
            _describe_parts("input", subject.inputs),
        ]
    facts, kind = InputFacts.of(subject), c_type(prediction.input.dtype)
    values = "the sensor's counts, in" if facts.counts else "raw values, in the units and"
    paragraphs = [
        f"Input: one sample, laid out as {kind} input{dimensions(subject.inputs.shape)}, with any channels "
        f"last. Give {values} the order of the training data. Any scaling that the model has is inside.",
        facts.note,
    ]
    if facts.is_signal and not facts.rate:
        paragraphs.append("The sample rate is not recorded. Read as often as the training data was read.")
    if facts.is_signal and not (facts.units and all(facts.units)):
        paragraphs.append("Units that are not stated here are not recorded. Other units give wrong answers.")
    return [*paragraphs, _describe_channels(facts, usual_range(subject, prediction), bool(prediction.limits))]


def _describe_channels(facts: InputFacts, span: tuple[Array, Array] | None, is_clipped: bool) -> str:
    if span is None and (facts.names or facts.units or facts.counts):
        title = "The channels, whose range the model does not record:"
    elif span is None:
        return (
            "The model does not record its range. Sprat's images run from 0 to 1, and patches from -1 to 1."
        )
    elif is_clipped:
        title = "The range, to which inputs are clipped:"
    else:
        title = "The usual range, as the mean +/- 3 standard deviations:"
    ranges = [f"{low:.4g} to {high:.4g}" for low, high in zip(*span, strict=True)] if span else []
    columns = ranges, facts.units, [f"(a count is {count:.9g})" for count in facts.counts]
    if not facts.names and all(len(set(column)) <= 1 for column in columns):
        return " ".join([title, *[column[0] for column in columns if column]])
    filled = [column for column in (facts.names or ["channel"], *columns) if column]
    rows = (" ".join(column[k % len(column)] for column in filled) for k in range(max(map(len, filled))))
    return "\n".join([title, *[f"  {k}: {' '.join(row.split())}" for k, row in enumerate(rows)]])


def _class_constants(upper: str, classes: list[str]) -> str:
    return "".join(
        f"#define {upper}_CLASS_{word} {k}\n" for k, word in enumerate(c_words(classes, {"COUNT"}))
    )


def header(job: Job, summary: str, arena_bytes: int, stack_bytes: int, more: str) -> tuple[str, str]:
    """The header, and lines for the source that refuse any header with other sizes, inputs or ranges."""
    name, subject, prediction = job.name, job.subject, job.prediction
    facts, classes = InputFacts.of(subject), list(map(str, subject.class_names))
    rate = "readings a second" if facts.rate else "not known"
    on_stack = "an input and an output" if subject.options.chip.name == "avr" else "an output"
    testing = comment(
        f"Returns 0 where this chip agrees with Python. It takes the stack of a prediction, and of "
        f"{on_stack}. Define {name.upper()}_NO_SELFTEST to leave it out."
    )
    upper = name.upper()
    text = f"""\
{comment(f"{BANNER}: the model {name}.", summary, *_describe_input(subject, prediction))}\
#ifndef {upper}_MODEL_H
#define {upper}_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {upper}_INPUT_SIZE {prediction.input.size} /* values in one sample */
#define {upper}_OUTPUT_SIZE {prediction.output.size} /* floats in one output */
#define {upper}_WINDOW {facts.window} /* {"readings" if facts.is_signal else "rows"} in one sample */
#define {upper}_CHANNELS {facts.channels} /* values in each */
#define {upper}_SAMPLE_RATE_HZ {facts.rate_text} /* {rate} */
{_offsets(f"{upper}_INPUT", subject.inputs)}{_offsets(f"{upper}_OUTPUT", subject.outputs)}\
#define {upper}_CLASS_COUNT {len(classes)} /* names in {name}_classes */
#define {upper}_ARENA_BYTES {arena_bytes} /* exact; the caller supplies it, aligned to 16 bytes */
#define {upper}_STACK_BYTES {stack_bytes} /* at most, in {name}_predict, with GCC or Clang at -O2 or -Os */
#define {upper}_INTERFACE \0 /* {name}.c checks that this header is its own */

/* {"The names of the classes, in UTF-8" if classes else "One empty name, as regression has no classes"}. */
extern const char *const {name}_classes[{max(len(classes), 1)}];
{_class_constants(upper, classes)}
{comment(*_describe_output(subject), _MEMORY)}\
int {name}_predict({job.parameters});

{testing}\
int {name}_selftest(void *arena);
{more}
#ifdef __cplusplus
}}
#endif

#endif
"""
    checksum = f"{zlib.crc32(text.encode()):#x}u"
    guard = f"""\
#if {upper}_INTERFACE != {checksum}
#error "{name}.h and {name}.c come from different exports. Copy both files again."
#endif
"""
    return text.replace("\0", checksum), guard


_MEMORY = (
    "The three arrays must not overlap. Nothing is kept between calls, so the arena may serve other "
    "purposes meanwhile, and calls with arenas of their own may run at the same time."
)


def _describe_output(subject: Subject) -> list[str]:
    result = _describe_result(subject.task, subject.outputs.shape)
    if any(isinstance(node.op, CheckIndex) for node in subject.graph.nodes):
        result += " Returns -1 if an index is out of range."
    return [result, _describe_parts("output", subject.outputs)] if subject.outputs.are_several else [result]


def _describe_result(task: str, shape: Shape) -> str:
    if task == "values":
        return "Writes the predicted values to `output`, and returns 0."
    if task == "anomaly":
        return (
            "Writes a score to `output`, which passes 1 at the threshold. Returns 1 for an anomaly, else 0."
        )
    if task == "binary":
        return (
            "Writes the probability of class 1 to `output`. Returns 1 if output[0] is above 0.5, and else 0."
        )
    first = " at the first position" if len(shape) > 1 else ""
    return f"Writes the probability of each class to `output`, and returns the index of the likeliest{first}."
