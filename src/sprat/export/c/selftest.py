"""A function that checks an exported model, on the chip, against Python's answers."""

import numpy as np

from sprat import nn
from sprat.compiler import F32
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.header import usual_range
from sprat.export.c.text import c_constant
from sprat.export.checks import answers
from sprat.export.steps import Prediction

_CANDIDATES, _MOST_VECTORS, _MOST_VALUES = 32, 4, 256
_TOLERANCE = 1e-3  # of the largest output: far above a chip's rounding, far below any real fault


def selftest(name: str, model: nn.Sequential, prediction: Prediction, exact: bool) -> str:
    """Its inputs are made up, so that none of the user's data ends up in firmware."""
    shape, (low, high) = prediction.input.shape[1:-1], usual_range(prediction) or (0.0, 1.0)
    rng = np.random.default_rng(0)
    spreads = rng.random((_CANDIDATES, *[1] * len(shape)))
    steps = np.rint(spreads * rng.uniform(-32, 32, (_CANDIDATES, *shape))).reshape(
        _CANDIDATES, -1, np.size(low)
    )
    inputs = (low + (high - low) * (steps / 64 + 0.5)).astype(np.float32).reshape(_CANDIDATES, *shape)
    outputs = (prediction.run(inputs) if exact else answers(model, inputs)).reshape(_CANDIDATES, -1)
    # Probabilities of 0 and 1 would hide a fault, so the least certain answers are kept.
    certainty = abs(outputs - 0.5).mean(1) * (model._task != "values")
    count = int(np.clip(_MOST_VALUES // (inputs[0].size + outputs[0].size), 1, _MOST_VECTORS))
    kept, upper = np.argsort(certainty, kind="stable")[:count], name.upper()
    tolerance = 0.0 if exact else _TOLERANCE * (abs(outputs[kept]).max() if model._task == "values" else 1)
    return f"""\
#ifndef {upper}_NO_SELFTEST
{c_constant("selftest_inputs", inputs[kept])}
{c_constant("selftest_outputs", outputs[kept])}
int {name}_selftest(void *arena)
{{
    float output[{upper}_OUTPUT_SIZE];
    int failures = 0;
    for (int32_t i = 0; i < {count}; i++) {{
        {name}_predict(selftest_inputs + i * {upper}_INPUT_SIZE, output, arena);
        for (int32_t j = 0; j < {upper}_OUTPUT_SIZE; j++) {{
            const float error = fabsf(output[j] - selftest_outputs[i * {upper}_OUTPUT_SIZE + j]);
            failures |= !(error <= {c_literal(tolerance, F32)});
        }}
    }}
    return failures;
}}
#endif
"""
