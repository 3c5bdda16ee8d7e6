"""Reading data for the first time: the rules are applied, and what they leave is the inputs."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import clocks, hints, series, units
from sprat.data.tables.meaning.choice import Choice, Understood, Wishes
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.doubts import doubts, rounded
from sprat.data.tables.meaning.label_column import is_target, new_labels
from sprat.data.tables.meaning.labels import Labels, known_labels
from sprat.data.tables.meaning.paths import PATH, by_row, name_files
from sprat.data.tables.meaning.roles import Role, first_roles, later_roles
from sprat.data.tables.meaning.survey import EDGE, Survey
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import Clock, choose_clock
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Rows, Scanner
from sprat.data.tables.reading.spool import Spool, sweep

_MOST_EXACT = 8


def understand(
    scanner: Scanner, found: Columns, wishes: Wishes, window: int | None, by_path: bool
) -> Understood:
    """`window` is None for a table. With `by_path`, the paths give the classes if no column does."""
    label = None if wishes.label is None else found.find(wishes.label, "the label")
    group = None if wishes.group is None else found.find(wishes.group, "the group")
    if label is not None and label == group:
        raise ValueError(f"{label!r} cannot be both the label and the group.")
    forced, chosen = (
        [] if wish is None else found.find_all(wish, f"{name}=", [label, group])
        for name, wish in (("categories", wishes.categories), ("columns", wishes.columns))
    )
    open_ = [name for name in found.names if name not in {label, group, *forced, *chosen}]
    roles = first_roles(found, open_)
    open_ = [name for name in open_ if name not in roles]
    offered = [n for n in found.names if n in {*open_, *forced}] if wishes.columns is None else chosen
    _check_some(offered, roles, found)
    plan, tried = _plan(found, offered, open_, forced, window)
    texts = [*plan.texts, *filter(None, [group])]
    if label is not None and is_target(found.numbers(label), wishes.task):
        plan = plan._replace(target=label)
        for fault in doubts(found, [label], rounded):
            raise ValueError(f"The target {fault}")
    elif label is not None:
        texts.append(label)
    data = scanner.read(plan._replace(texts=texts, verbatim=label, clock=(clock := clock_of(found, roles))))

    labels, pattern = _labels(data, label, wishes, window, by_path)
    survey = Survey(found, data, plan.numbers, labels, window)
    survey.has_clock = clock is not None and not clock.is_counter
    survey.people = [name for name in (group, PATH) if name in data.texts]
    if window is None and len(data.origins.sources) > 2 and PATH not in data.texts:
        data.texts[PATH] = by_row([source.name for source in data.origins.sources], data)
        tried.append(PATH)
    roles |= {name: Role.FREE_TEXT for name in plan.optional if name not in data.texts}
    roles |= later_roles(survey, [name for name in tried if name not in roles])
    groupings = _groupings(survey, roles, group)
    roles.pop(PATH, None)
    columns = [name for name in offered if name not in roles]
    roles |= {name: Role.UNCHOSEN for name in [*open_, *forced] if name not in {*columns, *roles}}
    roles = {
        n: roles.get(n, Role.GROUP) for n in [*filter(None, [group]), *found.names] if n in {*roles, group}
    }
    _check_some(columns, roles, found)

    data, clock = _timed(survey, roles, clock)
    is_series, order = (False, None) if window else _as_series(survey, roles, data.times, clock)
    categorical = [name for name in columns if name in data.texts]
    kept = {name: data.texts[name] for name in [*categorical, *survey.people]} | survey.units
    numbers = _only(data.numbers, [survey.places[name] for name in columns if name not in categorical])
    data = data._replace(numbers=numbers, exact={})
    if label in data.texts and wishes.task is None and (roles or groupings):  # ids and twins could mislead it
        unit = kept[groupings[0]].codes if groupings and window is None else None
        labels = new_labels(data, data.texts[label], None, window, unit)
    data.notes.extend(labels.notes if labels else ())
    choice = Choice(
        columns, categorical, label, group, roles, groupings, clock, pattern, wishes.split, is_series, order
    )
    data.notes.extend(_notes(choice))
    return Understood(data._replace(texts=kept, times=data.times if window else None), labels, choice)


def _check_some(columns: list[str], roles: dict[str, Role], found: Columns) -> None:
    if not columns:
        reasons = ", ".join(f"{name!r} ({role.value})" for name, role in list(roles.items())[:12])
        raise ValueError(
            f"{found.where} has no column to learn from{reasons and ', only '}{reasons}. Name some with "
            "columns=, or give separator= if the columns were not told apart."
        )


def _plan(
    found: Columns, offered: list[str], open_: list[str], forced: list[str], window: int | None
) -> tuple[Plan, list[str]]:
    """How to read the columns that may be inputs and those that are open to the rules, and which to try."""
    opened, inputs = set(open_), set(offered)
    optional = [name for name in open_ if found.numbers(name) is None or _is_named_id(found, name)]
    texts = [
        n for n in offered if n not in opened and window is None and (n in forced or found.numbers(n) is None)
    ]
    numeric = [name for name in open_ if name not in optional]
    edges = numeric if len(numeric) <= 2 * EDGE else numeric[:EDGE] + numeric[-EDGE:]
    exact = []
    for name in edges:
        values = np.nan_to_num(np.asarray(found.numbers(name)))
        is_whole, is_large = not (values % 1).any(), np.abs(values).max(initial=0) > 2**23
        if (
            clocks.direction(np.diff(values))
            or (is_whole and (is_large or name not in inputs))
            or clocks.is_unix(values)
        ):
            exact.append(name)
    exact = exact[:_MOST_EXACT]
    numbers = [name for name in offered if name not in {*texts, *optional}] if texts or optional else offered
    tried = {*optional, *exact, *inputs.intersection(edges)}
    plan = Plan(numbers, texts, exact=exact, optional=optional, is_log=window is not None)
    return plan, [name for name in open_ if name in tried]


def _is_named_id(found: Columns, name: str) -> bool:
    """Such numbers are read as text, so that a later 12b is no error."""
    is_named = hints.is_id_name(name) or hints.core(name) in hints.PEOPLE | hints.RECORDINGS
    return is_named and np.mean(np.nan_to_num(np.asarray(found.numbers(name))) % 1 == 0) > 0.9


def clock_of(found: Columns, roles: dict[str, Role]) -> Clock | None:
    times, counters = ([name for name in roles if roles[name] is role] for role in (Role.TIME, Role.COUNTER))
    forwards = [n for n in times if (v := found.numbers(n)) is None or clocks.direction(np.diff(v)) >= 0]
    return choose_clock(
        {name: found.cells[name] for name in forwards or times if found.cells[name]}, counters
    )


def _labels(
    data: Rows, label: str | None, wishes: Wishes, window: int | None, by_path: bool
) -> tuple[Labels | None, str | None]:
    """And the pattern of the paths, if they tell anything. Their groups become a column."""
    labels = None if data.target is None else Labels(data.target, None)
    if label is not None and labels is None:
        labels = new_labels(data, data.texts[label], wishes.task, window)
    by_path = by_path and label is None
    if not by_path and wishes.pattern is None and len(data.origins.sources) < 2:
        return labels, None
    own = labels.y if labels and labels.classes is not None else np.broadcast_to(0, len(data.numbers))
    naming = name_files(data, wishes.pattern, labels=None if by_path else own)
    if by_path:
        if naming.labels is None:
            raise ValueError(naming.fault)
        text = by_row(naming.labels, data)
        labels = known_labels(text, sorted(text.values), data.origins)
        if wishes.task == "values":
            labels = new_labels(data, text, "values", window)
    if naming.groups is not None:
        data.texts[PATH] = by_row(naming.groups, data)
    data.notes.extend(naming.notes)
    return labels, naming.pattern if by_path or naming.groups or wishes.pattern else None


def _groupings(survey: Survey, roles: dict[str, Role], group: str | None) -> list[str]:
    for name in [name for name, role in roles.items() if role is Role.TURN]:
        if units.are_apart(survey, name):
            roles[name] = Role.UNIT
    people, found, recordings = (
        [name for name in roles if roles[name] is role] for role in (Role.SUBJECT, Role.UNIT, Role.RECORDING)
    )
    return list(dict.fromkeys([*filter(None, [group]), *people, *survey.people, *found, *recordings]))


def _timed(survey: Survey, roles: dict[str, Role], clock: Clock | None) -> tuple[Rows, Clock | None]:
    """With the times of a clock that only the later rules found."""
    best = clock_of(survey.found, roles)
    if (
        survey.has_clock
        or best is None
        or best == clock
        or best.columns[0] not in {*survey.places, *survey.data.exact}
    ):
        return survey.data, clock
    times, column = Spool(np.float64), survey.column(best.columns[0])
    for rows in sweep(column):
        times.append(column[rows].astype(np.float64) * (best.seconds or 1))
    return survey.data._replace(times=times.finish()), best


def _as_series(
    survey: Survey, roles: dict[str, Role], times: Array | None, clock: Clock | None
) -> tuple[bool, Array | None]:
    """The first order in which the rows are a series: by a clock, the calendar, the file or an id."""
    orders: list[tuple[Array | None, bool]] = []
    if clock is not None and not clock.is_counter:
        orders.append((series.order_of(times), True))
    words = {"".join(cells.words(name)): name for name in survey.inputs}
    if len(calendar := [words[word] for word in hints.CALENDAR if word in words]) > 1:
        orders.append((np.lexsort([survey.column(name) for name in reversed(calendar)]), True))
    orders.append((None, False))
    serials = [
        n for n, role in roles.items() if role is Role.ID and n in {*survey.places, *survey.data.exact}
    ]
    orders += [(series.order_of(survey.column(name)), False) for name in serials[:2]]
    found = next(
        ((True, order) for order, has_clock in orders if series.is_series(survey, order, has_clock)), None
    )
    return found or (False, orders[0][0])


def _only(numbers: Array, places: list[int]) -> Array:
    if len(places) == numbers.shape[1]:
        return numbers
    kept = Spool(np.float32, len(places))
    for rows in sweep(numbers):
        kept.append(numbers[rows].take(places, 1))
    return kept.finish()


def _notes(choice: Choice) -> list[str]:
    notes = []
    if twins := choice.with_role(Role.TWIN):
        notes.append(
            f"The label is restated by {cells.listing(twins)}. To learn from it still, give columns=."
        )
    if found := choice.with_role(Role.UNIT):
        notes.append(
            f"Rows that share their {found[0]!r} belong together. To learn from it still, give columns=."
        )
    return notes
