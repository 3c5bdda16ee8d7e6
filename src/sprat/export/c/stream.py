"""The C functions of a stream."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sprat.compiler import HALT, U8, Tensor
from sprat.compiler.c_syntax import c_literal, c_type
from sprat.export.c.anomalies import live_normal
from sprat.export.c.parts import Job, Part
from sprat.export.c.stream_selftest import stream_selftest
from sprat.export.c.text import comment
from sprat.export.checks import Subject
from sprat.export.int8.lowering import ON_HOST
from sprat.export.int8.weights import with_int8_weights
from sprat.export.lowering import NONE_LIVE
from sprat.export.steps import Form, Step
from sprat.export.stream.integers import in_integers
from sprat.export.stream.lowering import Fields, StreamBuilder, Streaming, lower_stream, with_chances
from sprat.export.stream.settings import Settings, settings_for
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.spectrum import Spectrum
from sprat.graph.variable import Variable
from sprat.kernels.int8 import SLACK
from sprat.nn.detector import Detector, is_detector

_OPEN_FIELDS = {
    "threshold": "the probability that an event needs",
    "smoothing": "in readings: the mean age of what `smoothed` averages",
    "dead_time": "in readings: the least from one event to the next",
    "background": "for each class, whether it is no event",
    "smoothed": "to read: the running average of each class's probability",
    "latest": "to read: what predict gives for the last hop's window",
    "valid": "to read: 0 unless that window was whole and finite",
}
_OTHER_KINDS = "table", "vectors", "images", "patches"


def is_on_signals(subject: Subject) -> bool:
    """By its data or, where that is unknown, by its input and its layers."""
    schema, shape = subject.model.metadata.get("data"), subject.inputs.shape
    if subject.inputs.are_several or not shape or shape[0] == 1:
        return False
    if isinstance(schema, dict) and schema.get("kind") in _OTHER_KINDS:
        return False
    if len(shape) == 1:
        ops = [node.op for node in subject.graph.nodes]
        return any(isinstance(op, Recurrent | Spectrum) or getattr(op, "axes", 0) == 1 for op in ops)
    return len(shape) == 2 or (len(shape) == 3 and min(shape[1:]) == 1 and shape[0] > max(shape[1:]))


def stream_part(job: Job) -> Part | None:
    if not (job.stream or is_on_signals(job.subject)):
        return None
    streaming = _lowered(job, settings_for(job.subject, job.stream))
    definitions, arena_bytes = _definitions(job, streaming)
    members, size = _members(job, streaming)
    remark = (
        f"Stream: {size:,} bytes of RAM and {arena_bytes:,} of arena; "
        f"{streaming.multiply_adds:,} multiply-adds every {streaming.settings.hop:,} readings"
    )
    declarations = _declarations(job, streaming, members, arena_bytes)
    return Part(
        declarations, definitions + "\n" + stream_selftest(job, streaming), remark=remark, streaming=streaming
    )


def _lowered(job: Job, settings: Settings, live: Mapping[Variable, Tensor] = NONE_LIVE) -> Streaming:
    subject, prediction = job.subject, job.prediction
    if not (graph := prediction.graph):
        graph = (prediction.form is Form.INT8_WEIGHTS and with_int8_weights(subject.graph)) or subject.graph
        return lower_stream(subject, settings, StreamBuilder(live), with_chances(graph, subject.task))
    own, twin = (
        lower_stream(subject, settings, StreamBuilder(), graph, lower, prediction.is_exact)
        for lower in (in_integers(subject.options, by_rows=True), in_integers(ON_HOST, by_rows=False))
    )
    own.fields.add("slack", (SLACK,), U8)
    return replace(own, twin=twin)


def _learns(job: Job) -> bool:
    return job.subject.task == "anomaly" and is_detector(job.subject.model)


def _is_single(fields: Fields, name: str) -> bool:
    return name not in ("background", "smoothed", "average", "latest") and fields.first[name].shape == (1,)


def _members(job: Job, streaming: Streaming) -> tuple[str, int]:
    """Those of the struct, and its size. Each fills whole words."""
    lines, size = [], 8
    for name, first in streaming.fields.first.items():
        count = -(-first.nbytes // 4) * 4 // first.itemsize
        member = (
            f"    {c_type(first.dtype)} {name}{'' if _is_single(streaming.fields, name) else f'[{count}]'};"
        )
        lines.append(member + (f" /* {_OPEN_FIELDS[name]} */" if name in _OPEN_FIELDS else ""))
        size += count * first.itemsize
    lines.sort(key=lambda line: ("/*" not in line, "[" in line and "/*" not in line))
    lines.insert(
        sum("/*" in line for line in lines), "\n    /* The rest is private. */\n    int32_t filled, ticks;"
    )
    normal = [f"    const {job.name}_normal *normal; /* to use in place of the exported one, or NULL */"]
    return "\n".join(normal * _learns(job) + lines), size + 4 * _learns(job)


def _declarations(job: Job, streaming: Streaming, members: str, arena_bytes: int) -> str:
    name, upper, settings = job.name, job.name.upper(), streaming.settings
    if job.subject.task == "values":
        result = "Returns 0 when `latest` holds new values, and else -1."
    elif settings.background:
        result = "Returns the class of an event that it completes, or -1."
    else:
        result = "Returns the new class when the state changes, the first one included, and else -1."
    pushing = comment(
        f"Takes one reading of each channel, raw as for {name}_predict. {result}",
        f"The model sees the newest window after {streaming.window} readings, and then every {settings.hop}. "
        "A window with a value that is not finite is passed over. The arena, aligned to 16 bytes, is free "
        "between calls.",
    )
    return f"""\
#define {upper}_READING_SIZE {streaming.channels} /* values in one reading */
#define {upper}_STREAM_HOP {settings.hop} /* readings from one window to the next */
#define {upper}_STREAM_ARENA_BYTES {arena_bytes}

/* One stream of readings. Its settings may be changed at any time after {name}_stream_init. */
typedef struct {{
{members}
}} {name}_stream;

/* Call it first, and again after a gap in the readings. */
void {name}_stream_init({name}_stream *stream);

{pushing}\
int {name}_stream_push({name}_stream *stream, const {job.input_type} *reading, void *arena);

/* Returns 0 where this chip's stream agrees with Python's. It ends with {name}_stream_init. */
int {name}_stream_selftest({name}_stream *stream, void *arena);
"""


def _first_values(streaming: Streaming) -> str:
    ticks, filled = divmod(streaming.lead, streaming.tick)
    blind = streaming.window + filled
    values = {"filled": str(filled * streaming.channels), "ticks": str(ticks), "blind": str(blind)}
    for name, first in streaming.fields.first.items():
        for k in np.flatnonzero(first):
            place = name if _is_single(streaming.fields, name) else f"{name}[{k}]"
            values[place] = c_literal(first.flat[k].item(), first.dtype)
    return "".join(f"    stream->{place} = {value};\n" for place, value in values.items() if value != "0")


def _function(
    job: Job, own: str, fields: Fields, steps: list[Step], ending: str, more: Any = ()
) -> tuple[str, int]:
    """With its arena."""
    slots = {t.base: "&" * _is_single(fields, key) + f"stream->{key}" for key, t in fields.tensors.items()}
    body, size = job.source.body(steps, slots | dict(more) | {HALT.base: "&halt"}, "return -1;")
    halt = "    int64_t halt = 0;\n" * any(HALT.base in step.bases() for step in steps)
    head = f"KERNEL static int {own}({job.name}_stream *stream, void *arena)"
    return f"{head}\n{{\n{halt}{body}{ending}}}\n", size


def _definitions(job: Job, streaming: Streaming) -> tuple[str, int]:
    name, fields, channels = job.name, streaming.fields, streaming.channels
    reporting, hopping = "    return (int)stream->event;\n", "stream_hop(stream, arena)"
    functions = [_function(job, "stream_hop", fields, streaming.each_hop, reporting)]
    if _learns(job):
        live, slots = live_normal(Detector(job.subject.model).modes, "stream->normal")
        other = _lowered(job, streaming.settings, live)
        functions.append(_function(job, "stream_hop_learned", other.fields, other.each_hop, reporting, slots))
        hopping = f"samples_needed(stream->normal) ? {hopping} : stream_hop_learned(stream, arena)"
    counting = f"    if (++stream->ticks < {streaming.ticks}) return -1;\n    stream->ticks = 0;\n"
    onward = f"    stream->filled = 0;\n{counting * (streaming.ticks > 1)}    return {hopping};\n"
    functions.append(_function(job, "stream_tick", fields, streaming.each_tick, onward))
    texts, sizes = zip(*functions, strict=True)
    text = f"""\
void {name}_stream_init({name}_stream *stream)
{{
    memset(stream, 0, sizeof *stream);
{_first_values(streaming)}}}

int {name}_stream_push({name}_stream *stream, const {job.input_type} *reading, void *arena)
{{
    const int32_t filled = stream->filled;
    for (int32_t c = 0; c < {channels}; c++) stream->readings[filled + c] = reading[c];
    stream->filled = filled + {channels};
    return filled + {channels} < {streaming.tick * channels} ? -1 : stream_tick(stream, arena);
}}
"""
    return "\n".join([*texts, text]), max(sizes)
