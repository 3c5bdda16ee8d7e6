"""The header of an exported model, and what it says of the input."""

import zlib

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.export.c.text import comment
from sprat.export.steps import Prediction
from sprat.kernels.channels import standardize
from sprat.kernels.int8 import quantize

BANNER = "Exported by Sprat"


def usual_range(prediction: Prediction) -> tuple[Array, Array] | None:
    """For each channel, where the model says that its inputs lie."""
    call = prediction.steps[0].call
    if call.kernel not in (standardize, quantize):
        return None
    first, second, *limits = (np.asarray(t.base.keep, np.float64) for t in call.args[2:] if t is not None)
    low, high = (
        (first, first + 256 / second) if call.kernel is quantize else (first - 3 * second, first + 3 * second)
    )
    return (low.clip(*limits), high.clip(*limits)) if limits else (low, high)


def _describe_input(model: nn.Sequential, prediction: Prediction) -> list[str]:
    shape = prediction.input.shape[1:-1]
    facts = model.metadata.get("input")
    facts = facts if isinstance(facts, dict) else {}
    paragraphs = [
        f"Input: one sample, laid out as float input{''.join(f'[{length}]' for length in shape)}, with any "
        "channels last. Give raw values, in the units and the order of the training data. Any scaling "
        "that the model has is inside.",
        str(facts.get("note", "")),
    ]
    names, span = list(map(str, facts.get("names", ()))), usual_range(prediction)
    ranges = [f"{low:.4g} to {high:.4g}" for low, high in zip(*span, strict=True)] if span else [""]
    if span is None:
        title = (
            "The model does not record its range. Sprat's images run from 0 to 1, and patches from -1 to 1."
        )
    elif prediction.steps[0].call.kernel is quantize:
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
    model: nn.Sequential,
    prediction: Prediction,
    facts: str,
    arena_bytes: int,
    n_classes: int,
    more: str,
) -> tuple[str, str]:
    """The header, and lines for the source that refuse any header with other sizes, inputs or ranges."""
    upper, output = name.upper(), prediction.output.shape[1:-1]
    text = f"""\
{comment(f"{BANNER}: the model {name}.", facts, *_describe_input(model, prediction))}\
#ifndef {upper}_MODEL_H
#define {upper}_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {upper}_INPUT_SIZE {prediction.input.size} /* floats in one raw sample */
#define {upper}_OUTPUT_SIZE {prediction.output.size} /* floats in one output */
#define {upper}_CLASS_COUNT {n_classes} /* names in {name}_classes */
#define {upper}_ARENA_BYTES {arena_bytes} /* exact; the caller supplies it, aligned to 16 bytes */
#define {upper}_INTERFACE \0 /* {name}.c checks that this header is its own */

/* {"The names of the classes, in UTF-8" if n_classes else "One empty name, as regression has no classes"}. */
extern const char *const {name}_classes[];

{comment(_describe_output(model._task, output), _MEMORY)}\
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


def _describe_output(task: str, shape: Shape) -> str:
    if task == "values":
        return "Writes the predicted values to `output`, and returns 0."
    if task == "binary":
        return (
            "Writes the probability of class 1 to `output`. Returns 1 if output[0] is above 0.5, and else 0."
        )
    first = " at the first position" * (len(shape) > 1)
    return f"Writes the probability of each class to `output`, and returns the index of the likeliest{first}."
