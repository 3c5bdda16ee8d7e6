"""Columns that tell who or what: a unit's rows resemble each other, or share a label."""

import functools
import re

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.paths import PATH
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.scan import Text
from sprat.data.tables.reading.spool import Spool, changes, recode, sweep

FEWEST_UNITS = 8
"""Fewer values are an ordinary category, such as a species, however alike their rows are."""
_BORDER = r"(?:[\W_]+|(?<=\d)(?=[^\W\d]))"
_ID_PARTS = [
    re.compile(form)
    for form in (rf"^(.+){_BORDER}[^\W_]+$", rf"^(.+){_BORDER}[^\W_]+[\W_][^\W_]+$", r"^[^\W_]+[\W_]+(.+)$")
]
_ALSO_ORDINARY = {"subject", "run", "take", "experiment", "session", "trial"}


def named(words: frozenset[str], survey: Survey, names: list[str]) -> list[str]:
    """A name is enough for values that look like ids. A 'subject' may also be art or maths."""

    def is_unit(name: str) -> bool:
        values, codes = survey.data.texts[name].values, evidence.numbered(survey.values(name))
        if survey.window is None and len(values) > 0.95 * survey.count:
            return False
        are_numbered = all(re.search(r"\d", value) for value in values[:100] if value)
        if survey.window is not None or are_numbered or hints.core(name) not in _ALSO_ORDINARY:
            return True
        return _Judge(survey).strength(name, codes, fewest=4) > 0

    taken = [name for name in names if survey.is_text(name) and hints.core(name) in words and is_unit(name)]
    survey.units |= {name: survey.data.texts[name] for name in taken}
    return taken


def found(survey: Survey, names: list[str]) -> list[str]:
    """Each as a whole, or by a part of its values, as in P07_3."""
    if not len(survey.rows):
        return []
    known = {name: evidence.numbered(survey.values(name)) for name in [*survey.people, *survey.units]}
    if survey.window is not None:
        people = [
            own for name, own in known.items() if name in survey.people or hints.core(name) in hints.PEOPLE
        ]
        lasting = {
            n: as_text(survey, n) for n in names if _lasts(survey, n) and not _describes(survey, n, people)
        }
        survey.units |= lasting
        return sorted(lasting, key=lambda name: len(lasting[name].values))
    judge, candidates = _Judge(survey), []
    for name in [name for name in names if survey.is_text(name) or survey.is_whole(name)]:
        for form, codes in _forms(survey, name):
            if strength := judge.strength(name, codes, 3 if name == PATH else FEWEST_UNITS, form is None):
                candidates.append((round(strength, 1), codes.max(), name, form, codes))
    taken: list[str] = []
    for _, _, name, form, codes in sorted(candidates, key=lambda each: each[:2], reverse=True):
        # A cow's age is alike in all her rows because she is, so it must tell more than the cow does.
        finer = [own for own in known.values() if evidence.follows(codes, own) > 0.99]
        if name not in taken and all(judge.holds_beyond(name, codes, own) for own in finer):
            taken.insert(0 if finer else len(taken), name)
            known[name] = codes
            survey.units[name] = as_text(survey, name, form)
    return taken


def _describes(survey: Survey, name: str, people: list[Array]) -> bool:
    """Whether it is a fact about a person, such as their weight."""
    codes = evidence.numbered(survey.values(name))
    return not survey.is_text(name) and any(evidence.follows(codes, own) == 1 for own in people)


def _forms(survey: Survey, name: str) -> list[tuple[re.Pattern[str] | None, Array]]:
    present, codes = np.unique(survey.values(name), return_inverse=True)
    forms: list[tuple[re.Pattern[str] | None, Array]] = [(None, codes)]
    if survey.is_text(name) and name != PATH and 2 * len(present) > len(codes):
        texts = [survey.data.texts[name].values[int(code)] for code in present]
        for form in _ID_PARTS:
            if all(re.search(r"\d", text) and form.match(text[:200]) for text in texts[:20] if text):
                forms.append(
                    (form, evidence.numbered(np.array([_part(form, text) for text in texts]))[codes])
                )
    return forms


def _part(form: re.Pattern[str], text: str) -> str:
    return match[1] if (match := form.match(text[:200])) else text[:200]


class _Judge:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.outcomes = survey, survey.outcomes(survey.rows)
        x, self.names = survey.measurements(survey.rows)
        self.x = evidence.within(x, survey.classes(survey.rows))

    def strength(self, name: str, codes: Array, fewest: int, is_whole_value: bool = True) -> float:
        """How alike the rows of one code are, or 0 if that does not make it a unit."""
        survey, sizes = self.survey, np.bincount(codes)
        repeats, is_number = len(codes) - len(sizes), not survey.is_text(name)
        is_named = hints.is_id_name(name) and is_whole_value
        if len(sizes) < min(fewest, 5 if is_named else 6) or repeats < min(len(codes) / 20, 100):
            return 0.0
        if not is_named and repeats < min(len(codes) / 4, 200):
            return 0.0
        if is_number and sizes.max() > max(3 / len(sizes), 0.1) * len(codes):
            return 0.0
        inputs, label = evidence.likeness(self.x, codes), evidence.likeness(self.outcomes, codes)
        # What is equal in all of a code's rows, as a town's postcode is, only renames it.
        varies = inputs.shares < 0.999
        inputs = inputs._replace(shares=inputs.shares[varies], leaps=inputs.leaps[varies])
        alike = inputs.mean
        shared = label.mean if repeats * self.outcomes.var(0).sum() >= 8 else 0.0
        if is_named:
            return alike + shared + 0.5
        values, leap = survey.values(name), self._leap(name) if is_whole_value else None
        is_dense = np.nanmax(values) - np.nanmin(values) < 3 * len(sizes)
        if is_number and not (is_dense or evidence.unevenness(sizes) < 3 or shared > 0.6):
            return 0.0
        is_numbering = not is_number or (is_dense and (np.nanmin(values) <= 1 or len(sizes) >= 20))
        if leap is not None and leap > 3 and len(sizes) >= fewest and is_numbering:
            return alike + shared + 0.5  # each is a series of its own
        if is_number and (inputs.is_ordered or (label.is_ordered and not alike and not _is_dealt(codes))):
            return 0.0  # a quantity
        if alike and shared < 0.9 and leap is not None and leap < 1.3:
            return 0.0  # the days of one series
        if len(sizes) < fewest:
            return alike + shared if alike > 0.4 and shared > 0.9 else 0.0
        return alike + shared if alike > 0.4 or shared > 0.9 or (alike > 0.15 and shared > 0.6) else 0.0

    def holds_beyond(self, name: str, codes: Array, finer: Array) -> bool:
        if hints.is_id_name(name) or name == PATH:
            return True
        own = np.zeros(finer.max() + 1, np.int64)
        own[finer] = codes
        x, outcomes = (evidence.means_by(each, finer) for each in (self.x, self.outcomes))
        others = [other != name for other in self.names]
        own = evidence.numbered(own)
        alike, shared = evidence.likeness(x[:, others], own).mean, evidence.likeness(outcomes, own).mean
        return own.max() + 1 == len(own) or alike > 0.4 or (shared > 0.9 and self.survey.is_text(name))

    @functools.cached_property
    def _moves(self) -> Array:
        x = self.survey.measurements(np.arange(min(self.survey.count, evidence.MOST_ROWS)))[0]
        return np.diff(x, axis=0) ** 2

    def _leap(self, name: str) -> float | None:
        """If its values come in runs, how much more the other inputs move between runs than within one."""
        is_border = np.diff(self.survey.leading(name)) != 0
        if is_border.sum() < 4 or is_border.mean() > 0.5:
            return None
        moves = self._moves[:, [other != name for other in self.names]].sum(1)
        return float(moves[is_border].mean() / max(moves[~is_border].mean(), 1e-3))


def _is_dealt(codes: Array) -> bool:
    """Whether all codes have as many rows, or each has its rows together, as is rare for a quantity."""
    is_together = np.count_nonzero(np.diff(codes)) == codes.max() and (np.diff(codes) < 0).any()
    return bool(evidence.unevenness(np.bincount(codes)) < 0.2 or is_together)


def _lasts(survey: Survey, name: str) -> bool:
    """In a log a unit holds one value for long, and unlike a setting or a slow sensor it seldom returns."""
    shortest = 4 if hints.is_id_name(name) else max(survey.window or 0, 8)
    if name == PATH or not (survey.is_text(name) or survey.is_whole(name)):
        return False
    if np.mean(survey.steps(name) != 0) * shortest > 1 if len(survey.steps(name)) else True:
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
    if count < (3 if is_once else 5):
        return False
    if labels is not None and labels.classes is None:
        codes = evidence.numbered(survey.values(name))
        target = evidence.likeness(survey.outcomes(survey.rows), codes)
        if target.is_ordered and target.mean > 0.3:
            return False
    borders = survey.data.origins.file_starts
    if labels is not None and labels.classes is not None:
        borders = np.concatenate([borders, changes(labels.y)])
    steps, most_runs = np.diff(values), count * len((labels and labels.classes) or [0])
    creeps = bool((np.abs(steps) == 1).all()) and (values[0] > 1 or (steps < 0).any()) and values[0] < 100
    return bool(np.isin(starts, borders).mean() > 0.9 or (len(starts) <= most_runs and not creeps))


def as_text(survey: Survey, name: str, form: re.Pattern[str] | None = None) -> Text:
    if survey.is_text(name):
        text = survey.data.texts[name]
        if form is None:
            return text
        values, table = np.unique([_part(form, value) for value in text.values], return_inverse=True)
        return Text(recode(text.codes, table.astype(np.int32)), values.tolist())
    column, codes = survey.column(name), Spool(np.int32)
    numbers = np.unique(np.concatenate([np.unique(column[rows]) for rows in sweep(column)]))
    for rows in sweep(column):
        codes.append(np.searchsorted(numbers, column[rows]))
    return Text(codes.finish(), ["" if np.isnan(n) else cells.key(f"{n:.1f}") for n in numbers.tolist()])


def turns(survey: Survey, names: list[str]) -> list[str]:
    """In a log, a few values that keep changing, and whose rows differ as those of sensors do."""
    if survey.window is None or survey.count < 16:
        return []
    rows = np.arange(min(survey.count, evidence.MOST_ROWS))
    for name in [name for name in names if survey.is_text(name) or survey.is_whole(name)]:
        codes = evidence.numbered(survey.leading(name))
        if not 0 < codes.max() < min(16, len(codes) / 8) or np.mean(np.diff(codes) != 0) < 0.25:
            continue
        waits = np.concatenate([np.diff(np.flatnonzero(codes == code)) for code in range(codes.max() + 1)])
        is_regular = np.mean(waits == codes.max() + 1) > 0.9
        x, others = survey.measurements(rows)
        x = x[:, [other != name for other in others]]
        differs = evidence.likeness(x, codes).mean > 0.3
        times = survey.data.times
        shares_time = times is not None and np.mean(np.diff(times[rows]) == 0) > 0.4
        is_tag = survey.is_text(name) or bool(hints.SENSORS.intersection(cells.words(name)))
        if (is_regular or differs) if is_tag else (is_regular and (differs or shares_time) and x.size):
            survey.units[name] = as_text(survey, name)
            return [name]
    return []


def are_apart(survey: Survey, name: str) -> bool:
    """Whether those that take turns are units with their own labels, and not sensors on one."""
    if hints.core(name) in hints.PEOPLE or survey.labels is None:
        return survey.labels is not None
    y, codes = survey.labels.y[: evidence.MOST_ROWS], survey.leading(name)
    own = y[codes == codes[0]]
    return bool(
        np.mean(y[1:] != y[:-1]) > 0.1 + np.mean(own[1:] != own[:-1]) / 2 or np.mean(y[1:] != y[:-1]) > 0.9
    )
