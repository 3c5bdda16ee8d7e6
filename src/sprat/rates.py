"""Refusing signals that were sampled at another rate than the one that a model learns."""

import math
from typing import Any

from sprat.samples import is_unaltered, schema_under


def refuse_other_rate(schema: Any, data: Any) -> None:
    """The shapes may well fit, but every tone and rhythm would be off."""
    if not isinstance(schema, dict) or not (learned := schema.get("sample_rate")):
        return
    own = schema_under(data) or {}
    if not (rate := own.get("sample_rate")):
        return
    tolerance = max(schema.get("rate_tolerance", 0), own.get("rate_tolerance", 0))
    if abs(math.log(rate / learned)) <= math.log1p(tolerance) + 1e-9 or not is_unaltered(data):
        return
    if own.get("kind") == "sound":
        remedy = f"Give read_audio rate={learned:g}."
    else:
        remedy = "Resample to it, or raise rate_tolerance= if the difference is harmless."
    raise ValueError(f"The data's sample rate is {rate:g} Hz, but the model's is {learned:g} Hz. {remedy}")
