"""A function that checks an exported model, on the chip, against Python's answers."""

import contextlib

import numpy as np

from sprat.arrays import Array
from sprat.compiler import F32
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.inputs import usual_range
from sprat.export.c.parts import Job
from sprat.export.c.text import c_constant
from sprat.export.checks import Subject
from sprat.export.steps import Form, Prediction
from sprat.graph.running.faults import Diverged

_CANDIDATES, _MOST_VECTORS, _MOST_VALUES = 32, 4, 256
TOLERANCE = 1e-3  # of the largest output: far above a chip's rounding, far below any real fault


def tolerance_of(prediction: Prediction) -> float:
    """After spectra in float, a chip's rounding may move a few int8 values by a whole step."""
    return 0.05 if prediction.form is Form.INT8 else TOLERANCE


def selftest(job: Job) -> str:
    """Its inputs are made up, so that none of the user's data ends up in firmware."""
    name, subject, prediction = job.name, job.subject, job.prediction
    inputs, outputs = made_up(subject, prediction)
    # Probabilities of 0 and 1 would hide a fault, so the least certain answers are kept.
    are_chances = subject.task in ("classes", "binary")
    certainty = abs(outputs - 0.5).mean(1) * are_chances
    count = int(np.clip(_MOST_VALUES // (inputs[0].size + outputs[0].size), 1, _MOST_VECTORS))
    count = min(count, len(inputs))
    kept, upper = np.argsort(certainty, kind="stable")[:count], name.upper()
    if prediction.is_exact:  # by their bits, so that no float routine is linked
        kind, outputs, check = "uint32_t", outputs.view(np.uint32), "found != wanted"
    else:
        tolerance = c_literal(
            tolerance_of(prediction) * (1 if are_chances else abs(outputs[kept]).max()), F32
        )
        kind, check = "float", f"!(fabsf(found - wanted) <= {tolerance})"
    vectors = c_constant("selftest_inputs", inputs[kept]) + c_constant("selftest_outputs", outputs[kept])
    sample, copy = f"selftest_inputs + i * {upper}_INPUT_SIZE", "memcpy"
    loading = f"const {job.input_type} *const input = {sample};"
    if subject.options.chip.name == "avr":  # where a plain constant would lie in RAM
        vectors, copy = "#include <avr/pgmspace.h>\n" + vectors.replace("] = {", "] PROGMEM = {"), "memcpy_P"
        loading = (
            f"{job.input_type} input[{upper}_INPUT_SIZE];\n        {copy}(input, {sample}, sizeof input);"
        )
    return f"""\
#ifndef {upper}_NO_SELFTEST
{vectors}
int {name}_selftest(void *arena)
{{
    float output[{upper}_OUTPUT_SIZE];
    int failures = 0;
    for (int32_t i = 0; i < {count}; i++) {{
        {loading}
        {name}_predict(input, output, arena);
        for (int32_t j = 0; j < {upper}_OUTPUT_SIZE; j++) {{
            {kind} found, wanted;
            memcpy(&found, output + j, 4);
            {copy}(&wanted, selftest_outputs + i * {upper}_OUTPUT_SIZE + j, 4);
            failures |= {check};
        }}
    }}
    return failures;
}}
#endif
"""


def made_up(subject: Subject, prediction: Prediction) -> tuple[Array, Array]:
    """Inputs, with their outputs. Where some are indices, all are 0 or 1."""
    shape, (low, high) = subject.inputs.shape, usual_range(subject, prediction) or (0.0, 1.0)
    rng = np.random.default_rng(0)
    spreads = rng.random((_CANDIDATES, *[1] * len(shape)))
    steps = np.rint(spreads * rng.uniform(-32, 32, (_CANDIDATES, *shape))).reshape(
        _CANDIDATES, -1, np.size(low)
    )
    usual = (low + (high - low) * (steps / 64 + 0.5)).astype(np.float32).reshape(_CANDIDATES, *shape)
    answers = subject.answers if prediction.form is Form.FLOAT else prediction.run
    for values in usual, np.rint(usual), np.ones_like(usual), np.zeros_like(usual):
        inputs = subject.options.as_given(values)
        with contextlib.suppress(IndexError, Diverged):
            outputs = answers(inputs).reshape(_CANDIDATES, -1)
            if (is_sound := np.isfinite(outputs).all(1)).any():
                return inputs[is_sound], outputs[is_sound]
    raise ValueError("The model gives no finite output for inputs from 0 to 1, so it can have no self-test.")
