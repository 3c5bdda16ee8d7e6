"""Training samples that are alike, and unlike most: a rare way of running, or a fault that has slipped in.

Their values cannot tell which, but their times may. A way of running lasts and comes back, and a knock is
over at once and keeps no rhythm. Where neither shows, their share decides.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.components import components

_MOST_SHARE, _FEWEST_SAMPLES = 0.25, 6
_APART = 1.2  # times the distance that nearly all samples have from their own mode
_LASTING = 3  # samples in a row that do not overlap
_FEWEST_RETURNS, _FEWEST_KNOCKS = 3, 5
_RHYTHM = 0.2  # of the usual wait between two visits, by which the waits of a cycle differ


class Pattern(Enum):
    RECURRING = auto()
    FLEETING = auto()
    UNCLEAR = auto()


class Timeline(NamedTuple):
    """Where the samples lie in the data."""

    places: Array
    """Rising."""
    reach: int
    """How many later places overlap each."""
    is_by_time: bool
    """Whether they are known to follow each other in time. Rows and files may be in any order."""

    def visits(self, is_own: Array) -> list[Array]:
        """The runs of these samples. A single other sample does not end one."""
        own = np.flatnonzero(is_own)
        return np.split(own, np.flatnonzero(np.diff(own) > 2) + 1)

    def pattern_of(self, is_own: Array, families: Array) -> Pattern:
        """`families` has each sample's cloud of modes."""
        visits = self.visits(is_own)
        # An instant lies in all the windows that overlap it. Only a selection of the samples may be here.
        places_a_sample = (np.ptp(self.places) + 1) / len(self.places)
        sizes = np.array([len(visit) for visit in visits])
        lasts = (sizes >= _LASTING) & (sizes * places_a_sample - self.reach >= _LASTING * (self.reach + 1))
        if np.count_nonzero(lasts) >= _FEWEST_RETURNS and sizes[lasts].sum() > 0.75 * sizes.sum():
            return Pattern.RECURRING
        sees_all = self.is_by_time and places_a_sample < _LASTING
        if not sees_all or len(visits) < _FEWEST_KNOCKS or sizes[lasts].sum() >= 0.5 * sizes.sum():
            return Pattern.UNCLEAR
        firsts, ends = np.array([visit[[0, -1]] for visit in visits]).T
        waits = np.diff(self.places[firsts])
        has_rhythm = np.median(abs(waits - np.median(waits))) <= _RHYTHM * np.median(waits)
        # The change from one way of running to another is brief too.
        before = families.take(firsts - self.reach - 1, mode="clip")
        after = families.take(ends + self.reach + 1, mode="clip")
        are_changes = np.mean(before != after) > 0.5
        return Pattern.UNCLEAR if has_rhythm or are_changes else Pattern.FLEETING


class Minority(NamedTuple):
    is_own: Array
    """For each sample."""
    pattern: Pattern


def minorities(distances: Array, labels: Array, timeline: Timeline) -> list[Minority]:
    """From each sample's distance to each mode. A class of its own is none."""
    homes, near = distances.argmin(1), _APART * np.quantile(distances.min(1), 0.98)
    of_modes, found = _families(distances, homes, near), []
    families = of_modes[homes]
    for family in np.unique(families):
        is_own = families == family
        if not _FEWEST_SAMPLES <= np.count_nonzero(is_own) < _MOST_SHARE * len(homes):
            continue
        if np.mean(is_own[labels == np.bincount(labels[is_own]).argmax()]) > 0.5:
            continue
        pattern = timeline.pattern_of(is_own, families)
        # A mode that only collects what fits nowhere is so wide that it reaches the usual samples.
        is_wide = np.median(distances[~is_own][:, of_modes == family].min(1)) <= near
        found.append(
            Minority(is_own, Pattern.UNCLEAR if is_wide and pattern is Pattern.RECURRING else pattern)
        )
    if sum(np.mean(each.is_own) for each in found if each.pattern is Pattern.FLEETING) < _MOST_SHARE:
        return found
    # So many brief events are how this machine runs.
    return [each for each in found if each.pattern is not Pattern.FLEETING]


def _families(distances: Array, homes: Array, near: float) -> Array:
    """For each mode. One that touches a larger one is only a piece of the same cloud."""
    sizes = np.bincount(homes, minlength=distances.shape[1])
    touches = np.eye(len(sizes), dtype=bool)
    for mode in np.flatnonzero(sizes):
        touches[mode] |= (np.quantile(distances[homes == mode], 0.1, 0) < near) & (sizes >= sizes[mode])
    return components(len(sizes), *np.nonzero(touches))
