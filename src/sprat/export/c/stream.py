"""The C functions of a stream."""

import numpy as np

from sprat.compiler import HALT
from sprat.compiler.c_syntax import c_literal, c_type
from sprat.export.c.parts import Job, Part
from sprat.export.c.stream_selftest import stream_selftest
from sprat.export.c.text import comment
from sprat.export.checks import Subject
from sprat.export.lowering import ChipBuilder
from sprat.export.steps import Form, Step
from sprat.export.stream.lowering import Streaming, lower_stream
from sprat.export.stream.settings import settings_for
from sprat.graph.operations.recurrent import Recurrent
from sprat.graph.operations.spectrum import Spectrum

_OPEN_FIELDS = {
    "threshold": "the probability that an event needs",
    "smoothing": "in readings: the mean age of what `smoothed` averages",
    "dead_time": "in readings: the least from one event to the next",
    "background": "for each class, whether it is no event",
    "smoothed": "to read: the running average of `latest`",
    "latest": "to read: the probabilities or values of the last hop's window",
    "is_sound": "to read: whether that window was whole and finite",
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
    subject = job.subject
    if not (job.stream or is_on_signals(subject)) or job.prediction.form is not Form.FLOAT:
        return None
    streaming = lower_stream(subject, settings_for(subject, job.stream), ChipBuilder())
    definitions, arena_bytes = _definitions(job, streaming)
    members, size = _members(streaming)
    remark = (
        f"Stream: {size:,} bytes of RAM and {arena_bytes:,} of arena; "
        f"{streaming.multiply_adds:,} multiply-adds every {streaming.settings.hop:,} readings"
    )
    declarations = _declarations(job, streaming, members, arena_bytes)
    return Part(
        declarations, definitions + "\n" + stream_selftest(job, streaming), remark=remark, streaming=streaming
    )


def _is_single(streaming: Streaming, name: str) -> bool:
    return name not in ("background", "smoothed", "latest") and streaming.fields.first[name].shape == (1,)


def _members(streaming: Streaming) -> tuple[str, int]:
    """Those of the struct, and its size. Each fills whole words."""
    lines, size = [], 8
    for name, first in streaming.fields.first.items():
        count = -(-first.nbytes // 4) * 4 // first.itemsize
        member = f"    {c_type(first.dtype)} {name}{'' if _is_single(streaming, name) else f'[{count}]'};"
        lines.append(member + (f" /* {_OPEN_FIELDS[name]} */" if name in _OPEN_FIELDS else ""))
        size += count * first.itemsize
    lines.sort(key=lambda line: ("/*" not in line, "[" in line and "/*" not in line))
    lines.insert(len(_OPEN_FIELDS), "\n    /* The rest is private. */\n    int32_t filled, ticks;")
    return "\n".join(lines), size


def _declarations(job: Job, streaming: Streaming, members: str, arena_bytes: int) -> str:
    name, upper, settings = job.name, job.name.upper(), streaming.settings
    if job.subject.task == "values":
        result = "Returns 0 when `smoothed` holds new values, and else -1."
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

/* One stream of readings. The first four members may be changed at any time after {name}_stream_init. */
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
            place = name if _is_single(streaming, name) else f"{name}[{k}]"
            values[place] = c_literal(first.flat[k].item(), first.dtype)
    return "".join(f"    stream->{place} = {value};\n" for place, value in values.items() if value != "0")


def _definitions(job: Job, streaming: Streaming) -> tuple[str, int]:
    name, tensors = job.name, streaming.fields.tensors
    slots = {t.base: "&" * _is_single(streaming, key) + f"stream->{key}" for key, t in tensors.items()}
    channels, values = streaming.channels, tensors["readings"].size

    def function(own: str, steps: list[Step], result: str) -> tuple[str, int]:
        body, size = job.source.body(steps, slots | {HALT.base: "&halt"}, "return -1;")
        halt = "    int64_t halt = 0;\n" * any(HALT.base in step.bases() for step in steps)
        head = f"KERNEL static int {own}({name}_stream *stream, void *arena)"
        return f"{head}\n{{\n{halt}{body}{result}}}\n", size

    hop, hop_bytes = function("stream_hop", streaming.each_hop, "    return (int)stream->event;\n")
    onward = f"""\
    stream->filled = 0;
    if (++stream->ticks < {streaming.ticks}) return -1;
    stream->ticks = 0;
    return stream_hop(stream, arena);
"""
    tick, tick_bytes = function("stream_tick", streaming.each_tick, onward)
    text = f"""\
{hop}
{tick}
void {name}_stream_init({name}_stream *stream)
{{
    memset(stream, 0, sizeof *stream);
{_first_values(streaming)}}}

int {name}_stream_push({name}_stream *stream, const {job.input_type} *reading, void *arena)
{{
    const int32_t filled = stream->filled;
    for (int32_t c = 0; c < {channels}; c++) stream->readings[filled + c] = reading[c];
    stream->filled = filled + {channels};
    return filled + {channels} < {values} ? -1 : stream_tick(stream, arena);
}}
"""
    return text, max(hop_bytes, tick_bytes)
