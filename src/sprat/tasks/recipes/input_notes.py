"""What an exported model must tell firmware about its input."""

import re
from typing import Any

from sprat.data.tables.reading.headers import UNIT

_BRACKETS = re.compile(r"[(\[]([^()\[\]]+)[)\]]$")
# A bare ending counts only where it can mean nothing else: color_g is not in g.
_ENDING = re.compile(r"[_ ](m?dps|rad_?s|deg_?s|m_?p?s2)$|^(?:acc|a[xyz]).*[_ ](m?g)$", re.I)


def describe_input(schema: dict[str, Any]) -> dict[str, Any]:
    """For `model.metadata["input"]`: the channels' names and units, the rate, and how samples are made."""
    facts = _names_and_note(schema)
    units = schema.get("units") or [_unit_of(name, schema) for name in facts.get("names", ())]
    known = {"units": units if any(units) else None, "rate": schema.get("sample_rate")}
    return facts | {key: value for key, value in known.items() if value}


def _unit_of(column: str, schema: dict[str, Any]) -> str:
    """What the cells, a row of units or the column's name say, or else nothing."""
    for key in "cell_units", "header_units":
        if unit := (schema.get(key) or {}).get(column):
            return str(found[1] if (found := _BRACKETS.fullmatch(unit)) else unit)
    if (found := _BRACKETS.search(column)) and UNIT.fullmatch(found[1]):
        return found[1]
    return (found[1] or found[2]) if (found := _ENDING.search(column)) else ""


def _names_and_note(schema: dict[str, Any]) -> dict[str, Any]:
    if schema["kind"] == "recordings":
        rate = f" at {schema['sample_rate']:.6g} Hz" if schema.get("sample_rate") else ""
        note = f"A sample is {schema['window']} consecutive readings{rate}, the oldest first."
        return {"names": [] if schema.get("channels") else schema["columns"], "note": note}
    if schema["kind"] == "sound":
        readings, rate = schema["sample_shape"][0], schema["sample_rate"]
        scale = "They run from -1 to 1: divide 16-bit ones by 32768."
        return {"note": f"A sample is {readings} readings of sound at {rate:g} Hz, the oldest first. {scale}"}
    if schema["kind"] == "table":
        notes = []
        if schema["categories"]:
            notes.append("A name such as coat=long is 1 for that category and 0 for any other.")
        if fill := ", ".join(f"{name} {value:.6g}" for name, value in schema["fill"].items()):
            notes.append(f"For a missing value, give: {fill}.")
        return {"names": schema["features"], "note": " ".join(notes)}
    if schema.get("stretched"):
        steps = schema["sample_shape"][0]
        return {"note": f"A sample is a whole series, stretched to {steps} steps by linear interpolation."}
    if schema["kind"] == "patches":
        return {
            "note": "Patches run row by row, and their values by y, x and RGB. A byte p is p / 127.5 - 1."
        }
    if schema["kind"] == "images" and schema.get("byte_divisor") == 255:
        names = ["red", "green", "blue"] if schema["sample_shape"][2:] == [3] else []
        return {"names": names, "note": "Pixels run from 0 to 1: divide bytes by 255."}
    return {}
