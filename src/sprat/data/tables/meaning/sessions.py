"""Files that are back-to-back cuts of one session, and so are no fairer to test on than its next rows."""

import re

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence
from sprat.data.tables.meaning.paths import first_rows, traits
from sprat.data.tables.reading.scan import Rows

FEWEST_FILES = 16


def sessions(data: Rows, classes: Array | None) -> tuple[Array, Array]:
    """For each source the number of its session, and its place in time. `classes` has one for each row."""
    sources = data.origins.sources
    count, firsts = len(sources), first_rows(data)
    if count < 3:
        return np.arange(count), np.arange(count)
    kinds = [(source.relative.rpartition("/")[0], source.part) for source in sources]
    kind = evidence.numbered(np.array([f"{part} {folder}" for folder, part in kinds]))
    if classes is not None:
        kind = evidence.numbered(kind * (int(classes[firsts].max()) + 2) + classes[firsts])
    by_name = np.array(sorted(range(count), key=lambda k: (kind[k], natural(sources[k].relative))))
    links = [(by_name, np.zeros(count - 1, bool))]
    if data.times is not None:
        starts, ends = data.origins.file_starts, np.zeros(count, np.int64)
        ends[data.origins.locate(starts)[0]] = np.append(starts[1:], len(data.numbers)) - 1
        begin, end = data.times[firsts], data.times[ends]
        slack = (end - begin) * np.maximum(3 / np.maximum(ends - firsts, 1), 0.5)
        for order in by_name, np.lexsort([begin, kind]):
            gaps = begin[order[1:]] - end[order[:-1]]
            links.append((order, (np.abs(gaps) <= slack[order[:-1]]) & (np.diff(begin[order]) > 0)))
    order, follows = max(links, key=lambda link: link[1].sum())
    if not follows.any() and count >= FEWEST_FILES and drift(traits(data)[order], kind[order]):
        follows = ~follows
    numbers, places = np.empty((2, count), np.int64)
    numbers[order] = np.cumsum(np.concatenate([[0], ~follows | (np.diff(kind[order]) != 0)]))
    places[order] = np.arange(count)
    return numbers, places


def natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(24), name)


def drift(x: Array, kinds: Array) -> bool:
    """Without clocks: whether files resemble the next by name far more than the others of their class."""
    rough = evidence.roughness(evidence.within(evidence.standardised(x), kinds), np.diff(kinds) == 0)
    rough = rough[np.isfinite(rough)]
    limit = min(0.75, 1 - 3 / len(x) ** 0.5)
    return len(rough) > 0 and bool(np.mean(rough < limit) >= 0.25)
