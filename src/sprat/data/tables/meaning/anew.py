"""Reading data for the first time: the rules are applied, and what they leave is the inputs."""

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import hidden_units, series, units
from sprat.data.tables.meaning.choice import Choice, Understood, Wishes
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.label_column import new_labels
from sprat.data.tables.meaning.labels import Labels, known_labels
from sprat.data.tables.meaning.open_labels import open_labels, source_names
from sprat.data.tables.meaning.paths import PATH, by_row, name_files
from sprat.data.tables.meaning.planning import Draft, check_some, draft
from sprat.data.tables.meaning.roles import Role, clock_of, later_roles, with_role
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.meaning.turns import are_apart
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.clock import Clock
from sprat.data.tables.reading.scan import Rows, Scanner
from sprat.data.tables.reading.spool import Spool, sweep


def understand(
    scanner: Scanner, found: Columns, wishes: Wishes, window: int | None, by_path: bool
) -> Understood:
    """`window` is None for a table. With `by_path`, the paths give the classes if no column does."""
    first = draft(found, wishes, window is not None)
    label, group, plan = first.label, first.group, first.plan
    data = scanner.read(plan)
    labels, pattern = _labels(data, label, wishes, window, by_path)
    survey = Survey(found, data, plan, labels, window, [name for name in (group, PATH) if name in data.texts])
    roles, groupings = _roles(survey, first, scanner)
    columns = [name for name in first.offered if name not in roles]
    check_some(columns, roles, found)

    categorical = [name for name in columns if name in data.texts]
    times, clock = _times(survey, roles, plan.clock)
    choice = Choice(columns, categorical, label, group, roles, groupings, clock, pattern, wishes.split)
    if window is None:
        is_series, order = series.find(
            survey, times if clock and not clock.is_counter else None, with_role(roles, Role.ID), categorical
        )
        choice = choice._replace(is_series=is_series, order=order)
        if not (groupings or is_series or wishes.split in ("time", "random")):
            ids = [name for role in (Role.ID, Role.FREE_TEXT, Role.TIME) for name in with_role(roles, role)]
            hidden = hidden_units.find(survey, ids)
            survey.units |= hidden
            choice = choice._replace(groupings=list(hidden))
    texts = {name: data.texts[name] for name in [*categorical, *survey.people]} | survey.units
    data = data._replace(numbers=_only(data.numbers, [survey.places[name] for name in choice.numeric]))
    if label in data.texts and wishes.task is None and (roles or groupings):  # ids and twins could mislead it
        unit = texts[groupings[0]].codes if groupings and window is None else None
        labels = new_labels(data, data.texts[label], None, window, unit)
    if labels is None and wishes.task == "anomaly":
        labels = open_labels(None, [], data)
    data.notes.extend([*(labels.notes if labels else ()), *_notes(roles)])
    return Understood(data._replace(texts=texts, times=times, exact={}), labels, choice)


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
        names = source_names(data, wishes.pattern, []) if wishes.task == "anomaly" else naming.labels
        if names is None:
            raise ValueError(naming.fault)
        text, by_path = by_row(names, data), names == naming.labels
        if wishes.task == "values":
            labels = new_labels(data, text, "values", window)
        else:
            labels = known_labels(text, sorted(text.values), data.origins)
    if naming.groups is not None:
        data.texts[PATH] = by_row(naming.groups, data)
    data.notes.extend(naming.notes)
    return labels, naming.pattern if by_path or naming.groups or wishes.pattern else None


def _roles(survey: Survey, first: Draft, scanner: Scanner) -> tuple[dict[str, Role], list[str]]:
    """Of the columns left out, in their order, and the columns by which to split."""
    data, tried = survey.data, list(first.tried)
    unique = dict.fromkeys([name for name in first.plan.optional if name not in data.texts], Role.FREE_TEXT)
    if survey.window is None:
        data.texts.update(units.starts_of_ids(survey, scanner, list(unique)))
        if len(data.origins.sources) > 2 and PATH not in data.texts:  # each file may be a unit
            data.texts[PATH] = by_row([source.name for source in data.origins.sources], data)
            tried.append(PATH)
    tried = [name for name in tried if name in data.texts or name not in unique]
    roles = first.roles | unique | later_roles(survey, tried)
    roles |= {name: Role.UNIT for name in with_role(roles, Role.TURN) if are_apart(survey, name)}
    groupings = [*filter(None, [first.group]), *with_role(roles, Role.SUBJECT), *survey.people]
    groupings += [name for name in survey.units if roles[name] is Role.UNIT]
    groupings += with_role(roles, Role.RECORDING)
    if first.group is not None:
        roles[first.group] = Role.GROUP
    used = {*first.offered, first.label} - roles.keys()
    left_out = {name: roles.get(name, Role.UNCHOSEN) for name in survey.found.names if name not in used}
    return left_out, list(dict.fromkeys(groupings))


def _times(survey: Survey, roles: dict[str, Role], clock: Clock | None) -> tuple[Array | None, Clock | None]:
    """Those that were read, or those of a better clock that only the later rules found."""
    best = None if survey.has_clock else clock_of(survey.found, roles)
    if best is None or best == clock or not survey.has_numbers(best.columns[0]):
        return survey.data.times, clock
    times, column = Spool(np.float64), survey.column(best.columns[0])
    for rows in sweep(column):
        times.append(column[rows].astype(np.float64) * (best.seconds or 1))
    return times.finish(), best


def _only(numbers: Array, places: list[int]) -> Array:
    if len(places) == numbers.shape[1]:
        return numbers
    kept = Spool(np.float32, len(places))
    for rows in sweep(numbers):
        kept.append(numbers[rows].take(places, 1))
    return kept.finish()


def _notes(roles: dict[str, Role]) -> list[str]:
    findings = {
        Role.TWIN: "The label is restated by {}.",
        Role.UNIT: "Rows that share their {} belong together.",
    }
    return [
        f"{finding.format(cells.listing(names, 5))} To learn from such a column still, list it in columns=."
        for role, finding in findings.items()
        if (names := with_role(roles, role))
    ]
