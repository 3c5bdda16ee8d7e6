"""The units and the sample rate, where a user states what the files do not say."""

import math
from typing import Any

from sprat.arrays import real_number
from sprat.tasks.sources.options import DataOptions


def with_stated(schema: dict[str, Any], options: DataOptions) -> dict[str, Any]:
    stated = {name: value for name, value in options.given().items() if name in options.STATED}
    if stated and schema["kind"] in ("images", "patches"):
        raise ValueError(f"The data is read as images, to which {next(iter(stated))}= does not apply.")
    if options.units is not None:
        schema = schema | {"units": _units(options.units, schema["sample_shape"][-1])}
    if options.rate is not None:
        schema = schema | {"sample_rate": _rate(options.rate, schema)}
    return schema


def _units(given: object, channels: int) -> list[str]:
    units = given.split(",") if isinstance(given, str) else given
    if not isinstance(units, list | tuple) or not all(isinstance(unit, str) for unit in units):
        raise TypeError(f"units= takes a text for each channel, as in ['g', 'g', 'g'], not {given!r}.")
    if len(units) not in (1, channels):
        raise ValueError(
            f"units= names {len(units)} units, but a sample has {channels} channels. Give one for all, or "
            "one for each, in the order of the inputs."
        )
    return [unit.strip() for unit in units] * (channels // len(units))


def _rate(given: float, schema: dict[str, Any]) -> float:
    rate, measured = real_number(given, "rate", 1e-9), schema.get("sample_rate")
    if measured and abs(math.log(rate / measured)) > math.log1p(schema.get("rate_tolerance", 0)) + 1e-9:
        raise ValueError(
            f"The data's clock runs at {measured:g} Hz, not {rate:g}. Sprat does not resample logs, so leave "
            "rate= out, or mend the times."
        )
    return rate
