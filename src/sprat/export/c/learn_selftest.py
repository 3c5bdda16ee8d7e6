"""A function that checks, on the chip, that it learns a normal as Python does."""

import numpy as np

from sprat.arrays import Array
from sprat.compiler import F32
from sprat.compiler.c_syntax import c_literal
from sprat.export.c.parts import Job
from sprat.export.c.selftest import TOLERANCE
from sprat.kernels import normal as kernels
from sprat.nn.detector import Detector
from sprat.train.normal import Learner

_TESTED = kernels.FEWEST + 8  # samples, so that modes merge


def _made_up(count: int) -> Array:
    """Traits in three modes, as the self-test makes them. Each is exact in float."""
    values, key = [], 1
    for sample in range(_TESTED + 1):
        for _ in range(count):
            key = (key * 1664525 + 1013904223) % 2**32
            values.append((key >> 20) / 2048 + sample % 3 * 4)
    return np.array(values, np.float32).reshape(-1, count)


def learn_selftest(job: Job, detector: Detector, traits_bytes: int) -> str:
    """It learns made-up traits, and scores one more. NAME_selftest covers the way from samples to traits."""
    name, count = job.name, detector.modes.traits
    traits, finder = _made_up(count), Detector(detector.model).finder
    Learner(detector.modes).learn(traits[:-1]).put_into(finder[0])
    score = float(finder.predict(traits[-1:])[0, 0])
    return f"""\
#ifndef {name.upper()}_NO_SELFTEST
int {name}_learn_selftest({name}_normal *normal, void *arena)
{{
    float found[3], *const traits = (float *)arena;
    void *const rest = (char *)arena + {traits_bytes};
    uint32_t key = 1;
    {name}_learn_init(normal);
    for (int32_t i = 0; i <= {_TESTED}; i++) {{
        for (int32_t t = 0; t < {count}; t++) {{
            key = key * 1664525u + 1013904223u;
            traits[t] = (float)(key >> 20) / 2048 + (float)(i % 3 * 4);
        }}
        if (i < {_TESTED}) learn_traits(normal, traits, rest);
    }}
    find_learned(normal, traits, found, rest);
    {name}_learn_init(normal);
    return !(fabsf(found[0] - {c_literal(score, F32)}) <= {c_literal(TOLERANCE * score, F32)});
}}
#endif
"""
