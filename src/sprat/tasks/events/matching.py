"""Which reported events are right."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple


class Span(NamedTuple):
    """A true event, in readings."""

    start: int
    stop: int
    label: Any


class Matches(NamedTuple):
    found: list[tuple[Span, int]]
    """Each with the position of its report."""
    false: list[tuple[int, Any]]


def match(reports: Iterable[tuple[int, Any]], spans: Iterable[Span], window: int) -> Matches:
    """A report is right if its window overlaps an event of its class that has had no report yet.

    `reports` are positions and classes, in order.
    """
    waiting: dict[Any, deque[Span]] = defaultdict(deque)
    for span in sorted(spans, key=lambda span: span[:2]):
        waiting[span.label].append(span)
    matches = Matches([], [])
    for position, label in reports:
        own = waiting[label]
        while own and own[0].stop + window <= position + 1:
            own.popleft()
        if own and own[0].start <= position:
            matches.found.append((own.popleft(), position))
        else:
            matches.false.append((position, label))
    return matches
