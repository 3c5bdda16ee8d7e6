"""What tells a unit from an ordinary category or a whole-numbered measurement."""

import functools
import re

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.paths import PATH
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading.spool import changes

_NUMBERED = re.compile(r"([^\W\d]\D*)\d+")
ALIKE_OF_TWO = 0.4
"""Two values are mostly a flag, so even a name that suggests units needs rows that are this much alike."""


class Judge:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.outcomes = survey, survey.outcomes(survey.rows)
        x, self.names = survey.measurements(survey.rows)
        self.x = evidence.within(x, survey.classes(survey.rows))

    def likenesses(self, codes: Array) -> tuple[evidence.Likeness, evidence.Likeness]:
        """Of the inputs and of the label. An input that only renames the code does not count."""
        some = evidence.some_of(len(codes), max(2000, 20 * (int(codes.max()) + 1)))
        own = evidence.numbered(codes[some])
        inputs = evidence.likeness(self.x[some], own)
        varies = inputs.shares < 1 - 1e-9
        inputs = inputs._replace(shares=inputs.shares[varies], leaps=inputs.leaps[varies])
        return inputs, evidence.likeness(self.outcomes[some], own)

    def strength(self, name: str, codes: Array, fewest: int, is_whole_value: bool = True) -> float:
        """How alike the rows of one code are, or 0 if that does not make it a unit."""
        survey, sizes = self.survey, np.bincount(codes)
        repeats, is_number = len(codes) - len(sizes), not survey.is_text(name)
        is_named = hints.is_id_name(name) and is_whole_value and (not is_number or survey.is_whole(name))
        if len(sizes) < 2 or repeats < min(len(codes) / 20, 100):
            return 0.0
        if not is_named and repeats < min(len(codes) / 4, 200):
            return 0.0
        if is_number and sizes.max() > max(3 / len(sizes), 0.1) * len(codes):
            return 0.0
        inputs, label = self.likenesses(codes)
        alike = inputs.mean
        shared = label.mean if repeats * self.outcomes.var(0).sum() >= 8 else 0.0
        # A town may set most of a price, but only a unit's rows have the very same.
        is_shared = shared > (0.9 if survey.classes(survey.rows[:1]) is not None else 0.999)
        if is_named and (len(sizes) >= 5 or alike > (0.15 if len(sizes) > 2 else ALIKE_OF_TWO)):
            return alike + shared + 0.5
        values, leap = survey.values(name), self._leap(name) if is_whole_value else None
        is_dense = np.nanmax(values) - np.nanmin(values) < 3 * len(sizes)
        is_even = evidence.unevenness(sizes) < 3 or (is_dense and sizes.std() < 0.6 * sizes.mean())
        if is_number and not (is_even or shared > 0.6):
            return 0.0
        if is_number and label.is_ordered and not alike and not (is_shared and _is_dealt(codes)):
            return 0.0  # a quantity that the label follows
        is_numbering = not is_number or (is_dense and (np.nanmin(values) <= 1 or len(sizes) >= 20))
        if leap is not None and leap > 3 and len(sizes) >= fewest and is_numbering:
            return alike + shared + 0.5  # each is a series of its own
        if is_number and inputs.is_ordered:
            return 0.0  # a quantity
        if alike and not is_shared and leap is not None and leap < 1.3:
            return 0.0  # the days of one series
        if len(sizes) < fewest:
            if is_number and self._is_followed(name, codes):
                return 0.0
            is_unit = alike > 0.4 and ((is_shared and len(sizes) > 3) or self._were_enrolled(name, codes))
        else:
            is_unit = alike > 0.4 or is_shared or (alike > 0.15 and shared > 0.6)
        return alike + shared if is_unit else 0.0

    def _were_enrolled(self, name: str, codes: Array) -> bool:
        """Whether a few values are numbered as M1 and M2 are, or were measured in turn and equally often."""
        survey, sizes = self.survey, np.bincount(codes)
        is_together = np.count_nonzero(np.diff(codes)) == codes.max()
        is_even = sizes.std() < 0.1 * sizes.mean()
        if survey.is_text(name):
            matches = [_NUMBERED.fullmatch(value) for value in survey.data.texts[name].values if value]
            stems = {found[1] if found else None for found in matches}
            are_numbered = len(matches) > 1 and len(stems) == 1 and None not in stems
            return are_numbered or (len(sizes) > 3 and is_together and is_even)
        values = survey.values(name)
        return len(sizes) > 3 and bool(np.ptp(values) < len(sizes)) and (is_even or is_together)

    def _is_followed(self, name: str, codes: Array) -> bool:
        """Whether the other inputs mostly rise or fall with a number. A few values show no smoother order."""
        means = evidence.means_by(self.x[:, [other != name for other in self.names]], codes)
        steps, spreads = np.diff(means, axis=0), means.var(0)
        is_one_way = np.abs(steps.sum(0)) > 0.9 * np.abs(steps).sum(0)
        return bool(2 * spreads[is_one_way].sum() > spreads.sum())

    def holds_beyond(self, name: str, codes: Array, finer: Array) -> bool:
        if hints.is_id_name(name) or name == PATH:
            return True
        own = np.zeros(finer.max() + 1, np.int64)
        own[finer] = codes
        x, outcomes = (evidence.means_by(each, finer) for each in (self.x, self.outcomes))
        others = [other != name for other in self.names]
        own = evidence.numbered(own)
        alike, shared = evidence.likeness(x[:, others], own).mean, evidence.likeness(outcomes, own).mean
        if own.max() + 1 == len(own):  # a second name for each unit, or a measurement of it
            return self.survey.is_text(name) or bool(np.ptp(self.survey.values(name)) < 1.2 * len(own))
        return alike > 0.4 or (shared > 0.9 and self.survey.is_text(name))

    @functools.cached_property
    def _moves(self) -> Array:
        x = self.survey.measurements(np.arange(min(self.survey.count, evidence.MOST_ROWS)))[0]
        return np.diff(x, axis=0) ** 2

    def _leap(self, name: str) -> float | None:
        """If its values come in runs, how much more the other inputs move between runs than within one."""
        is_border = np.diff(self.survey.leading(name)) != 0
        if is_border.sum() < 4 or is_border.mean() > 0.5:
            return None
        moves = self._moves[:, [other != name for other in self.names]]
        between, inside = moves[is_border].mean(0), moves[~is_border].mean(0)
        return float(np.median(between[inside > 0] / inside[inside > 0])) if inside.any() else None


def _is_numbering(values: Array) -> bool:
    """Whether they are 1, 2, 3 and so on. Settings and flags mostly start at 0."""
    distinct = np.unique(values)
    return np.array_equal(distinct, np.arange(len(distinct)) + 1)


def _is_dealt(codes: Array) -> bool:
    """Whether all codes have as many rows, or each has its rows together, as is rare for a quantity."""
    is_together = np.count_nonzero(np.diff(codes)) == codes.max() and (np.diff(codes) < 0).any()
    return bool(evidence.unevenness(np.bincount(codes)) < 0.2 or is_together)


def lasts(survey: Survey, name: str) -> bool:
    """In a log a unit holds one value for long, and unlike a setting or a slow sensor it seldom returns."""
    shortest = 4 if hints.is_id_name(name) else max(survey.window or 0, 8)
    if name == PATH or not (survey.is_text(name) or survey.is_whole(name)):
        return False
    if not len(steps := survey.steps(name)) or np.mean(steps != 0) * shortest > 1:
        return False
    column = survey.column(name)
    starts = np.concatenate([[0], changes(column)])
    values = column[starts]
    count = len(np.unique(values))
    if np.quantile(np.diff(starts, append=survey.count), 0.2) < shortest:
        return False
    if hints.is_id_name(name) or survey.is_text(name):
        return hints.is_id_name(name) or count >= 3
    labels, is_once = survey.labels, count == len(starts)
    if count < (3 if is_once or _is_numbering(values) else 5):
        return False
    if labels is not None and labels.classes is None:
        codes = evidence.numbered(survey.values(name))
        target = evidence.likeness(survey.outcomes(survey.rows), codes)
        if target.is_ordered and target.mean > 0.3:
            return False
    borders = survey.data.origins.file_starts
    if labels is not None and labels.classes is not None:
        borders = np.concatenate([borders, changes(labels.y)])
    steps, most_runs = np.diff(values), count * (len(labels.classes) if labels and labels.classes else 1)
    creeps = bool((np.abs(steps) == 1).all()) and (1 < values[0] < 100 or (steps < 0).any())
    return bool(np.isin(starts, borders).mean() > 0.9 or (len(starts) <= most_runs and not creeps))
