"""Telling a user which training samples were taken for anomalies, and which few for normal."""

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset
from sprat.tasks.anomalies.minorities import Minority, Pattern, Timeline
from sprat.tasks.anomalies.modes import Solution
from sprat.tasks.sources.places import place_words

_MOST_STRETCHES = 5


def notes_on(solution: Solution, found: list[Minority], timeline: Timeline, samples: Dataset) -> list[str]:
    """`samples` are those that the solution has been learned from."""
    notes, is_told = [], np.zeros(len(solution.is_kept), bool)

    def tell(is_own: Array, what: str, remedy: str) -> None:
        count = f"{np.count_nonzero(is_own):,} of {len(is_own):,} training samples"
        notes.append(f"{count} {what}: {_stretches(timeline.visits(is_own), samples)}. {remedy}")

    if_faults = "If they are faults, cut them out."
    if_normal = "If they are normal, record more of them, or give them a class of their own."
    for is_own, pattern in found:
        is_told |= is_own
        if pattern is Pattern.FLEETING:
            tell(is_own, "are brief events at odd times, so they count as anomalies", if_normal)
        elif np.mean(solution.is_alarm[is_own]) > 0.5:
            tell(is_own, "lie far from all others and are rare, so they count as anomalies", if_normal)
        elif pattern is Pattern.RECURRING:
            tell(is_own, "are unlike the others, but last and come back, so they count as normal", if_faults)
        else:
            tell(is_own, "are unlike the others, but not rare, so they count as normal", if_faults)
    if (is_stray := ~solution.is_kept & ~is_told).any():
        tell(is_stray, "lie far from all others, so they count as anomalies", "sprat predict tells why.")
    return notes


def _stretches(visits: list[Array], samples: Dataset) -> str:
    """The longest, in their order."""
    longest = sorted(visits, key=len, reverse=True)[:_MOST_STRETCHES]
    texts = [_stretch(visit, samples) for visit in sorted(longest, key=lambda visit: visit[0])]
    more = len(visits) - len(longest)
    return "; ".join([*texts, f"and {more:,} more"] if more else texts)


def _stretch(visit: Array, samples: Dataset) -> str:
    """By where its first and its last sample start."""
    first, last = place_words(samples, visit[[0, -1]])
    if first == last:
        return " ".join(first)
    is_one_file = first[0] == last[0]
    return " ".join([*first, "to", *(last[1:] if is_one_file else last)])
