"""Safetensors files with a JSON description: the container of models and checkpoints."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sprat.arrays import Array, whole_number
from sprat.files import PathLike, as_path, reading, replacing, system

MOST_NESTING = 100  # of the description
MALFORMED = LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError
"""What JSON of the wrong form raises in the code that takes it apart."""


def write_tensors(
    path: PathLike, kind: str, version: int, description: Any, tensors: Mapping[str, Array]
) -> None:
    arrays = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    try:
        text = json.dumps(description, default=_plain, allow_nan=False)
        # One entry, because safetensors writes several in an order that changes from run to run.
        header = json.dumps(
            {"kind": kind, "version": version, "crc32": _checksum(text, arrays), "description": text}
        )
        _parsed(text)  # what could not be read again is not written
    except (TypeError, ValueError, RecursionError) as error:
        raised = TypeError if isinstance(error, TypeError) else ValueError
        raise raised(f"A {kind}'s classes and metadata must be plain JSON: {error}.") from None
    try:
        content = safetensors.numpy.save(arrays, {"sprat": header})
    except safetensors.SafetensorError as error:
        raise ValueError(f"The {kind} cannot be saved ({error}). Is its metadata past 100 MB?") from None
    with replacing(path) as file:
        file.write(content)


def read_tensors(path: PathLike, kind: str, newest: int) -> tuple[Any, dict[str, Array]]:
    system.open_shared(as_path(path)).close()  # for the system's own words on a missing file or a folder
    try:
        with reading(path), safetensors.safe_open(as_path(path), "numpy") as file:
            header = json.loads((file.metadata() or {})["sprat"])
            found, version = header["kind"], whole_number(header["version"], "its version")
            if found == kind and version <= newest:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if header["crc32"] == _checksum(header["description"], arrays):
                    return _parsed(header["description"]), arrays
    except (safetensors.SafetensorError, *MALFORMED) as error:
        raise ValueError(f"{path} is not a Sprat {kind} file, or it is damaged: {cause(error)}") from None
    if found != kind:
        raise ValueError(f"{path} is a Sprat {found!s:.50}, not a {kind}.")
    if version > newest:
        raise ValueError(
            f"{path} has format version {version}, and this Sprat reads up to {newest}. Upgrade Sprat."
        )
    raise ValueError(f"{path} is damaged: its contents do not match its checksum.")


def cause(error: Exception) -> str:
    """One of `MALFORMED` in words, of a length that a file cannot blow up."""
    return f"it lacks {error!s:.300}" if isinstance(error, KeyError) else f"{error!s:.300}"


def _parsed(text: str) -> Any:
    """Python follows nested data by recursion, as when it copies a model."""
    level = [content := json.loads(text)]
    for _ in range(MOST_NESTING):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [item for items in inner for item in items if isinstance(item, dict | list)]):
            return content
    raise ValueError(f"the description is nested more than {MOST_NESTING} deep")


def _checksum(text: str, arrays: Mapping[str, Array]) -> int:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not")
