"""The C functions of a stream."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from sprat.compiler import HALT, Tensor, round_up
from sprat.compiler.c_syntax import c_literal, c_type
from sprat.export.c.parts import Job, Part
from sprat.export.c.source import halt_variable
from sprat.export.c.stream_selftest import stream_selftest
from sprat.export.c.text import comment
from sprat.export.lowering import NONE_LIVE
from sprat.export.prediction import Form
from sprat.export.steps import Step
from sprat.export.stream.lowering import Fields, StreamBuilder, Streaming, lower_stream, with_chances
from sprat.export.stream.settings import Settings
from sprat.graph.variable import Variable
from sprat.nn.detector import Detector

_OPEN_FIELDS = {
    "threshold": "the probability that an event needs",
    "smoothing": "in readings: the mean age of what `smoothed` averages",
    "dead_time": "in readings: the least from one event to the next",
    "background": "for each class, whether it is no event",
    "smoothed": "to read: the running average of each class's probability",
    "latest": "to read: what predict gives for the last hop's window",
    "valid": "to read: 0 unless that window was whole and finite",
}


def stream_part(job: Job, settings: Settings) -> Part:
    streaming = _lowered(job, settings)
    definitions, arena_bytes = _definitions(job, streaming)
    members, size = _members(job, streaming)
    remark = (
        f"Stream: {size:,} bytes of RAM and {arena_bytes:,} of arena; "
        f"{streaming.multiply_adds:,} multiply-adds every {streaming.settings.hop:,} readings"
    )
    declarations = _declarations(job, streaming, members, arena_bytes)
    definitions += "\n" + stream_selftest(job, streaming)
    return Part(declarations, definitions, remark=remark, streaming=streaming)


def _lowered(job: Job, settings: Settings, live: Mapping[Variable, Tensor] = NONE_LIVE) -> Streaming:
    subject = job.subject
    if job.prediction.form is Form.FLOAT:
        return lower_stream(subject, settings, StreamBuilder(live), with_chances(subject.graph, subject.task))
    from sprat.export.stream.integers import int8_stream  # which loads all of int8

    return int8_stream(subject, settings, job.prediction)


def _is_single(fields: Fields, name: str) -> bool:
    return name not in ("background", "smoothed", "average", "latest") and fields.first[name].shape == (1,)


def _members(job: Job, streaming: Streaming) -> tuple[str, int]:
    """Those of the struct, and its size. Each fills whole words."""
    public, counters, arrays = list[str](), ["int32_t filled, ticks;"], list[str]()
    size = 8
    if job.learns_normal:
        public.append(f"const {job.name}_normal *normal; /* to use in place of the exported one, or NULL */")
        size += 4
    for name, first in streaming.fields.first.items():
        count, is_single = round_up(first.nbytes, 4) // first.itemsize, _is_single(streaming.fields, name)
        member = f"{c_type(first.dtype)} {name}" + (";" if is_single else f"[{count}];")
        if name in _OPEN_FIELDS:
            public.append(f"{member} /* {_OPEN_FIELDS[name]} */")
        else:
            (counters if is_single else arrays).append(member)
        size += count * first.itemsize
    lines = [*public, "", "/* The rest is private. */", *counters, *arrays]
    return textwrap.indent("\n".join(lines), "    "), size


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
    """The text of the function called `own`, and its arena. `more` names arrays outside the struct."""
    slots = {
        tensor.base: f"&stream->{key}" if _is_single(fields, key) else f"stream->{key}"
        for key, tensor in fields.tensors.items()
    }
    body, size = job.source.body(steps, slots | dict(more) | {HALT.base: "&halt"}, "return -1;")
    head = f"KERNEL static int {own}({job.name}_stream *stream, void *arena)"
    return f"{head}\n{{\n{halt_variable(steps)}{body}{ending}}}\n", size


def _definitions(job: Job, streaming: Streaming) -> tuple[str, int]:
    name, fields, channels = job.name, streaming.fields, streaming.channels
    reporting, hopping = "    return (int)stream->event;\n", "stream_hop(stream, arena)"
    functions = [_function(job, "stream_hop", fields, streaming.each_hop, reporting)]
    if job.learns_normal:
        from sprat.export.c.anomalies import live_normal  # which no other stream needs

        live, slots = live_normal(Detector(job.subject.model).modes, "stream->normal")
        other = _lowered(job, streaming.settings, live)
        functions.append(_function(job, "stream_hop_learned", other.fields, other.each_hop, reporting, slots))
        hopping = f"samples_needed(stream->normal) ? {hopping} : stream_hop_learned(stream, arena)"
    onward = "    stream->filled = 0;\n"
    if streaming.ticks > 1:
        onward += f"    if (++stream->ticks < {streaming.ticks}) return -1;\n    stream->ticks = 0;\n"
    onward += f"    return {hopping};\n"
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
