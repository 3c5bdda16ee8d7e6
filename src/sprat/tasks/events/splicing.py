"""One long signal with known events, made of a data set's windows."""

import itertools
from collections.abc import Iterator

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.samples import storage_of
from sprat.tasks.events.matching import Span

_MOST_WINDOWS_A_PIECE = 6


def spliced(dataset: Dataset, background: list[int], windows: int, seed: int) -> tuple[Array, list[Span]]:
    """About `windows` long, with samples used again if need be. Events and any background take turns."""
    storage, labels = storage_of(dataset), dataset.class_labels()
    assert storage and labels is not None
    field, rows = storage.fields[0], storage.locate(np.arange(len(dataset)))
    window, pieces = field.array.shape[1], _pieces(field.array, rows, labels)
    quiet = [own for own in pieces if labels[own[0]] in background]
    eventful = [own for own in pieces if labels[own[0]] not in background]
    random = np.random.default_rng(seed)
    turns = zip(*[_dealt(side, random) for side in (quiet, eventful) if side], strict=True)
    parts, spans, length = [], list[Span](), 0
    for own in itertools.chain.from_iterable(turns):
        start, label = length, int(labels[own[0]])
        # Clips must not lie in step with the hops, as no real event does.
        cut = int(random.integers(window // 4 + 1))
        first = window - cut if label in background else window
        for row, step in zip(rows[own], [first, *np.diff(rows[own])], strict=True):
            parts.append(np.asarray(field.take(row)[-step:], np.float32))
            length += int(step)
        if spans and spans[-1].label == label:  # it goes on
            start = spans.pop().start
        spans.append(Span(start, length, label))
        if length >= windows * window and (label in background or not quiet):
            break
    return np.concatenate(parts), [span for span in spans if span.label not in background]


def _dealt(pieces: list[Array], random: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from (pieces[k] for k in random.permutation(len(pieces)))


def _pieces(windows: Array, rows: Array, labels: Array) -> list[Array]:
    """Runs of samples that are unbroken in time. Only views of one log overlap or touch."""
    window, steps = windows.shape[1], np.diff(rows)
    is_log = windows.strides[0] == windows.strides[1]
    follows = is_log & (steps > 0) & (steps <= window) & (np.diff(labels) == 0)
    follows &= np.diff(rows // (_MOST_WINDOWS_A_PIECE * window)) == 0
    return np.split(np.arange(len(rows)), np.flatnonzero(~follows) + 1)
