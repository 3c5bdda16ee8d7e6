"""A function that checks an exported model, on the chip, against Python's answers."""

import numpy as np

from sprat.arrays import Array
from sprat.compiler import F32
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.parts import Job, Part
from sprat.export.c.preamble import reads_flash_apart
from sprat.export.c.text import c_constant
from sprat.export.prediction import Form, Prediction

_MOST_VECTORS, _MOST_VALUES = 4, 256
TOLERANCE = 1e-3  # of the largest output: far above a chip's rounding, far below any real fault


def tolerance_of(prediction: Prediction) -> float:
    """After spectra in float, a chip's rounding may move a few int8 values by a whole step."""
    return 0.05 if prediction.form is Form.INT8 else TOLERANCE


def selftest_part(job: Job) -> Part:
    inputs, outputs = job.made_up
    # Probabilities of 0 and 1 would hide a fault, so the least certain answers are kept.
    are_chances = job.subject.task in ("classes", "binary")
    certainty = abs(outputs - 0.5).mean(1).round(4) if are_chances else np.zeros(len(outputs))
    count = int(np.clip(_MOST_VALUES // (inputs[0].size + outputs[0].size), 1, _MOST_VECTORS))
    kept = np.argsort(certainty, kind="stable")[:count]
    tolerance = tolerance_of(job.prediction) * (1 if are_chances else abs(outputs[kept]).max())
    return Part("", _definition(job, inputs[kept], outputs[kept], tolerance))


def _definition(job: Job, inputs: Array, outputs: Array, tolerance: float) -> str:
    name, upper = job.name, job.name.upper()
    if job.prediction.is_exact:  # by their bits, so that no float routine is linked
        kind, outputs, check = "uint32_t", outputs.view(np.uint32), "found != wanted"
    else:
        kind, check = "float", f"!(fabsf(found - wanted) <= {c_literal(tolerance, F32)})"
    sample = f"selftest_inputs + i * {upper}_INPUT_SIZE"
    if reads_flash_apart(job.subject.options.chip):
        attribute, copy = "PROGMEM", "memcpy_P"
        loading = (
            f"{job.input_type} input[{upper}_INPUT_SIZE];\n        {copy}(input, {sample}, sizeof input);"
        )
    else:
        attribute, copy = "", "memcpy"
        loading = f"const {job.input_type} *const input = {sample};"
    vectors = c_constant("selftest_inputs", inputs, attribute) + c_constant(
        "selftest_outputs", outputs, attribute
    )
    return f"""\
#ifndef {upper}_NO_SELFTEST
{vectors}
int {name}_selftest(void *arena)
{{
    float output[{upper}_OUTPUT_SIZE];
    int failures = 0;
    for (int32_t i = 0; i < {len(inputs)}; i++) {{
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
