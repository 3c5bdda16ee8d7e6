"""The lines of a piece of text, from which those that are no rows are taken out."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from sprat.arrays import Array
from sprat.data.tables.reading import arrow
from sprat.data.tables.reading.cells import COLOUR_CODE
from sprat.data.tables.reading.damage import Damage
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.text import not_text


class Lines:
    """A line that is taken out stays as an empty one, so that the others keep their numbers."""

    def __init__(
        self, content: bytes, origins: Origins, faults: Mapping[int, str], encoding: str | None
    ) -> None:
        """`content` ends with a line feed. `faults` are those of the lines already known to be damaged."""
        self.origins, self.faults = origins, dict(faults)
        if b"\x1b" in content:
            content = re.sub(COLOUR_CODE.encode(), b"", content)
        is_ascii = content.isascii()
        self.set(content if is_ascii else content.replace("\ufeff".encode(), b""))
        if not is_ascii and not _is_utf8(self.content):
            self.faults |= {k: not_text(encoding) for k in range(len(self)) if not _is_utf8(self.raw(k))}
        self.clear(list(self.faults))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def set(self, content: bytes) -> None:
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        self.content, self.offsets = content, np.concatenate([[0], ends + 1])

    def set_strings(self, lines: pa.Array) -> None:
        """Which have no line feeds."""
        ended = arrow.compute.binary_join_element_wise(lines, *arrow.from_texts(["\n", ""]))
        self.offsets = np.frombuffer(ended.buffers()[1], np.int32, len(ended) + 1)
        self.content = ended.buffers()[2][: self.offsets[-1]].to_pybytes()

    def raw(self, line: int) -> bytes:
        return self.content[self.offsets[line] : self.offsets[line + 1]]

    def strings(self) -> pa.Array:
        """With their line feeds."""
        return arrow.from_bytes(self.content, self.offsets)

    def filled(self) -> Array:
        return np.flatnonzero(np.diff(self.offsets) > 1)

    def clear(self, chosen: Array | list[int]) -> None:
        if len(chosen):
            stays = np.ones(len(self), bool)
            stays[chosen] = False
            kept = np.repeat(stays, np.diff(self.offsets))
            kept[self.offsets[1:] - 1] = True
            self.set(np.frombuffer(self.content, np.uint8)[kept].tobytes())

    def replace(self, texts: Mapping[int, str]) -> None:
        if texts:
            parts: list[bytes] = []
            start = 0
            for line in sorted(texts):
                parts += self.content[start : self.offsets[line]], texts[line].encode()
                start = self.offsets[line + 1] - 1
            self.set(b"".join([*parts, self.content[start:]]))

    def damage(self, kept: Array) -> Damage:
        """`kept` has the line of each row."""
        if not self.faults:
            return Damage()
        lines = sorted(self.faults)
        return Damage(np.searchsorted(kept, lines), self.origins.place(lines[0]), self.faults[lines[0]])


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeError:
        return False
    return True
