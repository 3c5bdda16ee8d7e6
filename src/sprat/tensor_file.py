"""Safetensors files with a JSON description: the container of models and checkpoints."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sprat.arrays import Array
from sprat.files import PathLike, replacing


def write_tensors(
    path: PathLike, kind: str, version: int, description: Any, tensors: Mapping[str, Array]
) -> None:
    arrays = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    try:
        text = json.dumps(description, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise type(error)(f"A {kind}'s classes and metadata must be plain JSON: {error}.") from None
    # One entry, because safetensors writes several in an order that changes from run to run.
    header = json.dumps(
        {"kind": kind, "version": version, "crc32": _checksum(text, arrays), "description": text}
    )
    content = safetensors.numpy.save(arrays, {"sprat": header})
    with replacing(path) as file:
        file.write(content)


def read_tensors(path: PathLike, kind: str, newest: int) -> tuple[Any, dict[str, Array]]:
    Path(path).open("rb").close()  # for the system's own words on a missing file or a folder
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["sprat"])
            found, version, text = header["kind"], int(header["version"]), header["description"]
            if found == kind and version <= newest:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if header["crc32"] == _checksum(text, arrays):
                    return json.loads(text), arrays
    except (
        safetensors.SafetensorError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path} is not a Sprat {kind} file, or it is damaged ({error!r}).") from None
    if found != kind:
        raise ValueError(f"{path} is a Sprat {found}, not a {kind}.")
    if version > newest:
        raise ValueError(
            f"{path} has format version {version}, and this Sprat reads up to {newest}. Upgrade Sprat."
        )
    raise ValueError(f"{path} is damaged: its contents do not match its checksum.")


def _checksum(text: str, arrays: Mapping[str, Array]) -> int:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not")
