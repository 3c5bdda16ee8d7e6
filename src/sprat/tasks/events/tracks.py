"""Audacity's label tracks: a line has a start and an end in seconds, and a name, with tabs between."""

import math
from pathlib import Path

from sprat.data.tables.reading import cells
from sprat.tasks.events.matching import Span

_BOMS_OF_UTF16 = b"\xff\xfe", b"\xfe\xff"


def read_track(path: Path, rate: float, window: int) -> list[Span]:
    """A label at one point lasts for a window."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content.startswith(_BOMS_OF_UTF16) else "utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Export the labels from Audacity again.") from None
    spans = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("\\"):  # such a line has the frequencies of the label above
            continue
        try:
            *times, name = (cell.strip().strip('"') for cell in line.split(maxsplit=2))
            start, end = (float(time.replace(",", ".")) * rate for time in times)
        except ValueError:
            start = end = math.nan
        if not 0 <= start <= end < math.inf:
            raise ValueError(
                f"Line {number} of {path} is no label: {line!r:.80}. It needs a start and an end in seconds, "
                "and then the name of a class."
            )
        spans.append(
            Span(round(start), round(end) if end > start else round(start) + window, cells.tidy(name))
        )
    return spans
