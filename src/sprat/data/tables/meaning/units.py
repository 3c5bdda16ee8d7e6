"""Columns that tell who or what: a unit's rows resemble each other, or share a label."""

import functools
import re

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints
from sprat.data.tables.meaning.paths import PATH
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.meaning.unit_signs import ALIKE_OF_TWO, Judge, lasts
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Scanner, Text
from sprat.data.tables.reading.spool import Spool, recode, sweep

FEWEST_UNITS = 8
"""Fewer values need more than rows that are alike, since those of a species are too."""
_ID = re.compile(r"\d|^\S+$")  # and no phrase
_BORDER = r"(?:[\W_]+|(?<=\d)(?=[^\W\d]))"
_ID_PARTS = [
    re.compile(form)
    for form in (rf"^(.+){_BORDER}[^\W_]+$", rf"^(.+){_BORDER}[^\W_]+[\W_][^\W_]+$", r"^[^\W_]+[\W_]+(.+)$")
]
_ALSO_NUMBERS = {"run", "take", "trial"}
_ALSO_ORDINARY = {"subject", "experiment", "session", *_ALSO_NUMBERS}


def named(words: frozenset[str], survey: Survey, names: list[str]) -> list[str]:
    """Their values must look like ids too. A 'subject' may also be art, and a 'user' a guest."""

    def is_unit(name: str) -> bool:
        values, codes = survey.data.texts[name].values, evidence.numbered(survey.values(name))
        if survey.window is None and len(values) > 0.95 * survey.count:
            return False
        are_numbered = all(re.search(r"\d", value) for value in values[:100] if value)
        if survey.window is not None or len(values) < 2:
            return True
        if are_numbered:  # but a scattered 'run' may be a distance, and 'patient' a flag
            is_plain = (hints.core(name) not in _ALSO_NUMBERS and len(values) > 2) or hints.is_id_name(name)
            steps = survey.steps(name)
            if is_plain or np.count_nonzero(steps) < max(len(steps) / 4, len(values)):
                return True
            return max(each.mean for each in Judge(survey).likenesses(codes)) > 0.1
        if hints.core(name) in _ALSO_ORDINARY:
            return Judge(survey).strength(name, codes, fewest=4) > 0
        least = 0.1 if len(values) > 2 else ALIKE_OF_TWO
        return len(values) >= FEWEST_UNITS or Judge(survey).likenesses(codes)[0].mean > least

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
            n: as_text(survey, n) for n in names if lasts(survey, n) and not _describes(survey, n, people)
        }
        survey.units |= dict(sorted(lasting.items(), key=lambda item: len(item[1].values)))
        return list(lasting)
    judge, candidates = Judge(survey), []
    names = [name for name in names if hints.calendar_place(name) is None]
    names = [name for name in names if name not in survey.swept or hints.is_id_name(name)]
    names = [
        name for name in names if survey.is_text(name) or survey.is_whole(name) or hints.is_id_name(name)
    ]
    for name in names:
        for form, codes in _forms(survey, name):
            if strength := judge.strength(name, codes, 3 if name == PATH else FEWEST_UNITS, form is None):
                candidates.append((round(strength, 1), codes.max(), name, form, codes))
    taken: list[tuple[str, Text]] = []
    for _, _, name, form, codes in sorted(candidates, key=lambda each: each[:2], reverse=True):
        # A cow's age is alike in all her rows because she is, so it must tell more than the cow does.
        finer = [own for own in known.values() if evidence.follows(codes, own) > 0.99]
        if name not in known and all(judge.holds_beyond(name, codes, own) for own in finer):
            taken.insert(0 if finer else len(taken), (name, as_text(survey, name, form)))
            known[name] = codes
    survey.units |= taken
    return [name for name, _ in taken]


def _describes(survey: Survey, name: str, people: list[Array]) -> bool:
    """Whether it is a fact about a person, such as their weight."""
    codes = evidence.numbered(survey.values(name))
    return not survey.is_text(name) and any(evidence.follows(codes, own) == 1 for own in people)


def _forms(survey: Survey, name: str) -> list[tuple[re.Pattern[str] | None, Array]]:
    present, codes = np.unique(survey.values(name)), evidence.numbered(survey.values(name))
    forms: list[tuple[re.Pattern[str] | None, Array]] = [(None, codes)]
    if survey.is_text(name) and name != PATH and 2 * len(present) > len(codes):
        texts = [survey.data.texts[name].values[int(code)] for code in present]
        for form in _ID_PARTS:
            if all(_ID.search(text) and form.match(text[:200]) for text in texts[:20] if text):
                parts = np.array([_part(form, text) for text in texts])
                forms.append((form, evidence.numbered(parts)[codes]))
    return forms


def starts_of_ids(survey: Survey, scanner: Scanner, names: list[str]) -> dict[str, Text]:
    """Ids that were too many to keep are read again, by the longest part that repeats in the first rows."""
    forms = {}
    for name in names:
        first = survey.found.cells[name]
        counts = {form: len({_part(form, cell) for cell in first}) for form in _ID_PARTS}
        if repeating := [form for form, count in counts.items() if 1 < count < 0.9 * len(set(first))]:
            forms[name] = functools.partial(_part, repeating[0])
    texts = scanner.read(Plan([], [], optional=list(forms), shortened=forms)).texts if forms else {}
    return {name: text for name, text in texts.items() if len(text.codes) == survey.count}


def _part(form: re.Pattern[str], text: str) -> str:
    return match[1] if (match := form.match(text[:200])) else text[:200]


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
    written = (np.format_float_positional(number, trim="-") for number in numbers)
    return Text(codes.finish(), [text.replace("nan", "") for text in written])
