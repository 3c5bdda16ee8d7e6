"""Which value of a motion sensor each channel is, and in which unit."""

import math
import re
import unicodedata
from typing import NamedTuple

from sprat.export.c.inputs import InputFacts

ACCELERATION, ROTATION = 0, 3  # where each one's x lies among a driver's six values
_MOST_HZ = 1000
_UNITS = {  # what 1 g or 1 degree a second is in each
    r"g": (ACCELERATION, 1.0),
    r"mg": (ACCELERATION, 1000.0),
    r"m[/p]?s(-?2|/?s|ec2)": (ACCELERATION, 9.80665),
    r"dps|(°|deg(rees?)?)/?s(ec)?": (ROTATION, 1.0),
    r"mdps": (ROTATION, 1000.0),
    r"rad(ians?)?/?s(ec|-1)?": (ROTATION, math.pi / 180),
}
_NAME = re.compile(r"(?:(a|acc|accel|acceleration|accelerometer)|(g|gyr|gyro|gyroscope))?([xyz])")


class Source(NamedTuple):
    place: int  # among a driver's six values
    factor: float  # from the driver's unit to the model's, or 0 if that is not known


def motion_sources(facts: InputFacts) -> list[Source] | None:
    """None unless the channels are plainly distinct axes of one accelerometer and one gyroscope."""
    if not facts.is_signal or not facts.names or facts.rate > _MOST_HZ:
        return None
    sources = list(map(_source, facts.names, facts.units or [""] * facts.channels))
    found = [source for source in sources if source]
    return found if len({source.place for source in found}) == len(sources) else None


def _source(name: str, unit: str) -> Source | None:
    spelling = re.sub(
        r"[\s_^*·]", "", unicodedata.normalize("NFKC", unit).lower().replace("\N{MINUS SIGN}", "-")
    )
    kind, factor = next(
        (known for form, known in _UNITS.items() if re.fullmatch(form, spelling)), (None, 0.0)
    )
    bare = re.sub(rf"[(\[].*|(?<=[_ ]){re.escape(unit.lower())}$", "", name.lower())
    if not (parts := _NAME.fullmatch(re.sub(r"[\W_]", "", bare))):
        return None
    named = ACCELERATION if parts[1] else ROTATION if parts[2] else kind
    if named is None or kind not in (None, named):
        return None
    return Source(named + "xyz".index(parts[3]), factor)
