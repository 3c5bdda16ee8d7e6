"""The rules that give each column a role. A column that none takes is an input."""

import enum
from collections.abc import Callable
from functools import partial

import numpy as np

from sprat.data.tables.meaning import clocks, hints, ids, turns, twins, units
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.reading.clock import Clock, choose_clock
from sprat.data.tables.reading.scan import Text


class Role(enum.Enum):
    """The values are the reasons for leaving a column out. Stored schemas hold them."""

    EMPTY = "empty"
    TIME = "a time"
    COUNTER = "a row number"
    TURN = "says whose turn a row is"
    TWIN = "restates the label"
    SUBJECT = "a subject"
    RECORDING = "a recording's id"
    UNIT = "the id of rows that belong together"
    ID = "an id"
    FREE_TEXT = "text that seldom repeats"
    TEXT = "text"
    GROUP = "the group"
    UNCHOSEN = "not chosen"


def _empty(found: Columns, names: list[str]) -> list[str]:
    return [name for name in names if not found.cells[name]]


def _free_text(survey: Survey, names: list[str]) -> list[str]:
    def seldom_repeats(text: Text) -> bool:
        present = survey.count - (text.counts()[text.values.index("")] if "" in text.values else 0)
        return bool(len(text.values) > max(present // 2, min(present * 4 // 5, 256), 20))

    return [name for name in names if survey.is_text(name) and seldom_repeats(survey.data.texts[name])]


def _text_in_a_log(survey: Survey, names: list[str]) -> list[str]:
    return [name for name in names if survey.window is not None and survey.is_text(name)]


# Each rule takes its columns from those that the rules above it left. The first need only the first rows.
BEFORE_READING: list[tuple[Role, Callable[[Columns, list[str]], list[str]]]] = [
    (Role.EMPTY, _empty),
    (Role.TIME, clocks.written_times),
    (Role.TIME, clocks.named_clocks),
    (Role.COUNTER, clocks.named_counters),
]
AFTER_READING: list[tuple[Role, Callable[[Survey, list[str]], list[str]]]] = [
    (Role.TURN, turns.turns),
    (Role.COUNTER, clocks.counters),
    (Role.TIME, clocks.even_clocks),
    (Role.SUBJECT, partial(units.named, hints.PEOPLE)),
    (Role.RECORDING, partial(units.named, hints.RECORDINGS)),
    (Role.TWIN, twins.twins),
    (Role.UNIT, units.found),
    (Role.TIME, clocks.shuffled_clocks),
    (Role.ID, ids.ids),
    (Role.FREE_TEXT, _free_text),
    (Role.TEXT, _text_in_a_log),
]


def first_roles(found: Columns, names: list[str]) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for role, rule in BEFORE_READING:
        roles |= dict.fromkeys(rule(found, [name for name in names if name not in roles]), role)
    return roles


def later_roles(survey: Survey, names: list[str]) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for role, rule in AFTER_READING:
        roles |= dict.fromkeys(rule(survey, [name for name in names if name not in roles]), role)
        survey.inputs = [name for name in survey.inputs if name not in roles]
    return roles


def with_role(roles: dict[str, Role], role: Role) -> list[str]:
    return [name for name, own in roles.items() if own is role]


def clock_of(found: Columns, roles: dict[str, Role]) -> Clock | None:
    """A time that runs backwards is the clock only if none runs forwards."""
    times = with_role(roles, Role.TIME)
    forwards = [n for n in times if (v := found.numbers(n)) is None or clocks.direction(np.diff(v)) >= 0]
    return choose_clock(
        {name: found.cells[name] for name in forwards or times}, with_role(roles, Role.COUNTER)
    )
