"""The header of an exported model, and what it says of the input."""

import zlib

import numpy as np

from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.export.c.text import comment
from sprat.export.checks import Subject
from sprat.export.ports import Ports
from sprat.export.steps import Prediction
from sprat.graph.operations.lookup import CheckIndex
from sprat.graph.operations.norms import Standardize
from sprat.graph.operations.sources import fixed_values
from sprat.graph.rewrites.precision import is_whole_input

BANNER = "Exported by Sprat"


def usual_range(subject: Subject, prediction: Prediction) -> tuple[Array, Array] | None:
    """For each channel of a single input, where the model says that it lies."""
    scalings = (
        n for n in subject.graph.nodes if isinstance(n.op, Standardize) and is_whole_input(n.inputs[0])
    )
    if prediction.limits or subject.inputs.are_several or not (scaling := next(scalings, None)):
        return prediction.limits
    mean, std, *limits = (np.asarray(fixed_values(node), np.float64) for node in scaling.inputs[1:])
    low, high = mean - 3 * std, mean + 3 * std
    return (low.clip(*limits), high.clip(*limits)) if limits else (low, high)


def _dimensions(shape: Shape) -> str:
    return "".join(f"[{length}]" for length in shape) or "[1]"


def _describe_parts(name: str, ports: Ports) -> str:
    parts = zip(ports.shapes, ports.spans, strict=True)
    return "\n".join(f"  {name} + {span.start}: float {_dimensions(shape)}" for shape, span in parts)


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
    shape = subject.inputs.shape or (1,)
    facts = subject.model.metadata.get("input")
    facts = facts if isinstance(facts, dict) else {}
    paragraphs = [
        f"Input: one sample, laid out as float input{_dimensions(shape)}, with any "
        "channels last. Give raw values, in the units and the order of the training data. Any scaling "
        "that the model has is inside.",
        str(facts.get("note", "")),
    ]
    names, span = list(map(str, facts.get("names", ()))), usual_range(subject, prediction)
    ranges = [f"{low:.4g} to {high:.4g}" for low, high in zip(*span, strict=True)] if span else [""]
    if span is None:
        title = (
            "The model does not record its range. Sprat's images run from 0 to 1, and patches from -1 to 1."
        )
    elif prediction.limits:
        title = "The range, to which inputs are clipped:"
    else:
        title = "The usual range, as the mean +/- 3 standard deviations:"
    if len(names) != shape[-1] and len(ranges) == 1:
        return [*paragraphs, f"{title} {ranges[0]}"]
    names = names if len(names) == shape[-1] else ["channel"] * len(ranges)
    rows = [f"  {k}: {name} {ranges[k % len(ranges)]}" for k, name in enumerate(names)]
    return [*paragraphs, "\n".join([title, *rows])]


def header(
    name: str,
    subject: Subject,
    prediction: Prediction,
    facts: str,
    arena_bytes: int,
    n_classes: int,
    more: str,
) -> tuple[str, str]:
    """The header, and lines for the source that refuse any header with other sizes, inputs or ranges."""
    upper = name.upper()
    text = f"""\
{comment(f"{BANNER}: the model {name}.", facts, *_describe_input(subject, prediction))}\
#ifndef {upper}_MODEL_H
#define {upper}_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {upper}_INPUT_SIZE {prediction.input.size} /* floats in one raw sample */
#define {upper}_OUTPUT_SIZE {prediction.output.size} /* floats in one output */
{_offsets(f"{upper}_INPUT", subject.inputs)}{_offsets(f"{upper}_OUTPUT", subject.outputs)}\
#define {upper}_CLASS_COUNT {n_classes} /* names in {name}_classes */
#define {upper}_ARENA_BYTES {arena_bytes} /* exact; the caller supplies it, aligned to 16 bytes */
#define {upper}_INTERFACE \0 /* {name}.c checks that this header is its own */

/* {"The names of the classes, in UTF-8" if n_classes else "One empty name, as regression has no classes"}. */
extern const char *const {name}_classes[];

{comment(*_describe_output(subject), _MEMORY)}\
int {name}_predict(const float *input, float *output, void *arena);

/* Returns 0 where this chip agrees with Python. Define {upper}_NO_SELFTEST to leave it out. */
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
    has_indices = any(isinstance(node.op, CheckIndex) for node in subject.graph.nodes)
    return [
        _describe_result(subject.task, subject.outputs.shape)
        + " Returns -1 if an index is out of range." * has_indices,
        _describe_parts("output", subject.outputs) * subject.outputs.are_several,
    ]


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
    first = " at the first position" * (len(shape) > 1)
    return f"Writes the probability of each class to `output`, and returns the index of the likeliest{first}."
