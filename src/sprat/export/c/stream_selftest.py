"""A function that checks a stream, on the chip, against the same steps in Python."""

from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.compiler import F32
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.parts import Job
from sprat.export.c.selftest import tolerance_of
from sprat.export.c.text import c_constant
from sprat.export.stream.lowering import Streaming
from sprat.export.stream.running import Stream
from sprat.kernels.stream import CHANCE_BITS

_CANDIDATES, _MOST_VALUES = 4, 128
_WINDOWS = 3
_MOST_DOUBT = 0.01  # of a probability, beyond which a chip may rightly find other events


class _Outcome(NamedTuple):
    readings: Array
    events: int
    smoothed: Array  # or none, if the last window was not finite


def stream_selftest(job: Job, streaming: Streaming) -> str:
    """A few made-up readings are pushed over and over."""
    name, upper, hop = job.name, job.name.upper(), streaming.settings.hop
    stream, count = Stream.of_steps(job.subject, streaming), streaming.window + (_WINDOWS - 1) * hop
    windows = job.made_up[0][:_CANDIDATES]
    windows = windows.reshape(len(windows), streaming.window, -1)
    period = min(streaming.window, max(_MOST_VALUES // windows.shape[2], 3) | 1)  # odd, so that hops differ

    def outcome(readings: Array) -> _Outcome:
        stream.reset()
        repeated = readings[np.arange(count) % period]
        events = stream.push(repeated.reshape(count, *job.subject.inputs.shape[1:]))
        smoothed = np.zeros(0, np.float32) if stream.smoothed is None else stream.smoothed
        return _Outcome(readings, len(events), smoothed)

    # Probabilities of 0 and 1 would hide a fault, so the least certain answer is kept.
    outcomes = map(outcome, windows[:, :period])
    readings, events, wanted = min(outcomes, key=lambda each: max(each.smoothed, default=np.inf))
    wanted = wanted[:_MOST_VALUES]
    tolerance = 0.0 if job.prediction.is_exact else tolerance_of(job.prediction)
    if job.subject.class_names:  # in integers where possible, so that no float routine is linked
        wanted = (wanted * 2.0**CHANCE_BITS).astype(np.int32)
        most = round(tolerance * 2**CHANCE_BITS) + 2 ** (CHANCE_BITS - 23)
        check = f"(uint32_t)(stream->average[j] - selftest_results[j]) + {most}u > {2 * most}u"
    elif job.prediction.is_exact:
        check = "memcmp(stream->latest + j, selftest_results + j, 4) != 0"
    else:
        limit = c_literal(tolerance * abs(wanted).max(initial=0), F32)
        check = f"!(fabsf(stream->latest[j] - selftest_results[j]) <= {limit})"
    counting = f"events != {events}" if tolerance < _MOST_DOUBT else f"events > {_WINDOWS}"
    return f"""\
#ifndef {upper}_NO_SELFTEST
{c_constant("selftest_readings", readings)}
{c_constant("selftest_results", np.resize(wanted, max(len(wanted), 1)))}
int {name}_stream_selftest({name}_stream *stream, void *arena)
{{
    int32_t events = 0;
    {name}_stream_init(stream);
    for (int32_t i = 0; i < {count}; i++) {{
        const {job.input_type} *const reading = selftest_readings + i % {period} * {upper}_READING_SIZE;
        events += {name}_stream_push(stream, reading, arena) >= 0;
    }}
    int failures = {counting};
    for (int32_t j = 0; j < {len(wanted)}; j++)
        failures |= {check};
    {name}_stream_init(stream);
    return failures;
}}
#endif
"""
