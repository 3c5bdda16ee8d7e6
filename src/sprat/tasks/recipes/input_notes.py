"""What an exported model must tell firmware about its input."""

from typing import Any


def describe_input(schema: dict[str, Any]) -> dict[str, Any]:
    """For `model.metadata["input"]`: a name for each channel, and a note on how samples are made."""
    if schema["kind"] == "recordings":
        rate = f" at {schema['sample_rate']:.6g} Hz" if schema.get("sample_rate") else ""
        note = f"A sample is {schema['window']} consecutive readings{rate}, the oldest first."
        return {"names": [] if schema.get("channels") else schema["columns"], "note": note}
    if schema["kind"] == "table":
        notes = ["A name such as coat=long is 1 for that category and 0 for any other."] * bool(
            schema["categories"]
        )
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
