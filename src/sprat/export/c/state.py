"""What a chip keeps of its training, and the way of those weights back into Python."""

import math
import struct
import zlib
from collections.abc import Container, Iterator

import numpy as np

from sprat import nn
from sprat.compiler import Tensor, slot
from sprat.files import PathLike, as_path
from sprat.graph.variable import Variable

FORMAT = int.from_bytes(b"SPW1", "little")  # the last character is the version
HEAD = struct.Struct("<II")  # the format and the model's fingerprint


def unfrozen(model: nn.Module) -> dict[str, Variable]:
    """All that training changes, running statistics included."""

    def below(layer: nn.Layer) -> Iterator[Variable]:
        for member in layer.members().values() if layer.trainable else ():
            yield from below(member) if isinstance(member, nn.Layer) else [member]

    changing = set(below(model))
    return {name: parameter for name, parameter in model.named_parameters().items() if parameter in changing}


def fingerprint(model: nn.Module, learning: Container[str]) -> int:
    """Of the names and shapes of what a state holds, and of the frozen weights that it builds on."""
    checksum = 0
    for name, parameter in model.named_parameters().items():
        content = f"{name}{parameter.shape}".encode() if name in learning else parameter.array.tobytes()
        checksum = zlib.crc32(content, checksum)
    return checksum


def places_in(parameters: list[Variable], block: Tensor, start: int = 0) -> dict[Variable, Tensor]:
    places = {}
    for parameter in parameters:
        size = math.prod(parameter.shape)
        places[parameter] = block.at(slice(start, start + size)).reshape(*parameter.shape)
        start += size
    return places


def load_c_weights(model: nn.Module, state: bytes | PathLike) -> None:
    """Put the weights that a device has learned into the model that was exported.

    `state` is the device's `NAME_state` or its first `NAME_SAVED_BYTES`, as bytes or as a file.
    """
    every = list(model.named_parameters().items())
    if isinstance(state, bytes | bytearray | memoryview):
        content = bytes(state)
    else:
        with as_path(state).open("rb") as file:  # it may be a dump of a whole flash, or a device
            content = file.read(HEAD.size + sum(parameter.array.nbytes for _, parameter in every))
    if len(content) < HEAD.size or HEAD.unpack_from(content)[0] != FORMAT:
        raise ValueError("This is not the state of an exported model. Save the bytes of its NAME_state.")
    # A model's file does not tell that only its last layers were exported as trainable.
    choices = [unfrozen(model), *[dict[str, Variable](every[start:]) for start in range(len(every))]]
    parameters = next((c for c in choices if fingerprint(model, c) == HEAD.unpack_from(content)[1]), None)
    if parameters is None:
        raise ValueError(
            "The state comes from another model. Use the one that was exported, with the same layers frozen."
        )
    count = sum(math.prod(parameter.shape) for parameter in parameters.values())
    if len(content) < (size := HEAD.size + 4 * count):
        raise ValueError(f"The state is cut short: it has {len(content):,} bytes of {size:,}.")
    weights = np.frombuffer(content, "<f4", count, HEAD.size)
    if not np.isfinite(weights).all():
        raise ValueError("The state has weights that are not finite, so the model is left as it was.")
    for parameter, place in places_in(list(parameters.values()), slot((count,))).items():
        parameter.array[...] = weights[place.offset.fixed :][: place.size].reshape(place.shape)
