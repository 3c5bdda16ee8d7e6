"""Reading data as a stored schema says. No rule is tried on a column that the schema knows."""

from sprat.data.tables.meaning import hints
from sprat.data.tables.meaning.choice import Choice, Understood
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.label_column import without_markers
from sprat.data.tables.meaning.labels import Labels, known_labels
from sprat.data.tables.meaning.open_labels import is_anomaly_label, open_labels, source_names
from sprat.data.tables.meaning.paths import PATH, by_row, name_files
from sprat.data.tables.meaning.roles import Role, clock_of, first_roles
from sprat.data.tables.meaning.schema import RecordingsSchema, RowSchema, TableSchema
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.numbers import check_units
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.scan import Scanner

_ROLES = {role.value: role for role in Role}
_GROUPINGS = Role.GROUP, Role.SUBJECT, Role.UNIT, Role.RECORDING


def understand_like(scanner: Scanner, schema: RowSchema, labelled: bool | None) -> Understood:
    """The schema's columns under the schema's names, whatever this source calls them."""
    is_log = isinstance(schema, RecordingsSchema) and not schema.channels
    turns = schema.turns if isinstance(schema, RecordingsSchema) else None
    inputs = [*turns.readings, turns.column] if turns else schema.columns
    found, taken, label = _matched(scanner, schema, inputs, labelled)
    if labelled is None and label and not is_log and not found.cells[own := found.find(label, "the label")]:
        label = label if Columns(scanner.full_head()).cells[own] else None
    roles = _roles(found, [name for k, name in enumerate(found.names) if k not in taken], schema)
    groupings = [name for role in _GROUPINGS for name in roles if roles[name] is role]
    categorical = list(schema.categories) if isinstance(schema, TableSchema) else []
    target = label if schema.task == "values" else None
    texts = [*categorical, turns.column] if turns else list(categorical)
    if label and not target:
        texts.append(label)
    written = set(texts)
    numbers = [name for name in inputs if name not in written]
    clock = clock_of(found, roles) if is_log else None
    data = scanner.read(
        Plan(numbers, texts, target, clock, optional=groupings, verbatim=label, is_log=is_log)
    )
    check_units(data.units, schema.cell_units or {})
    groupings = [name for name in groupings if name in data.texts]

    labels = None if data.target is None else Labels(data.target, None)
    may_name = isinstance(schema, RecordingsSchema) or schema.task == "anomaly"
    by_path = schema.label is None and may_name and labelled is not False
    if schema.task == "anomaly" and labelled is not False:
        classes = schema.classes or []
        text = without_markers(data.texts[label], classes) if label else None
        if by_path and not label:
            text = by_row(source_names(data, schema.pattern, classes), data)
        labels, by_path = open_labels(text, classes, data), False
    elif label is not None and labels is None:
        labels = known_labels(
            without_markers(data.texts[label], schema.classes or []), schema.classes or [], data.origins
        )
    if by_path or schema.pattern is not None:
        naming = name_files(data, schema.pattern, schema.classes or [])
        if by_path and naming.labels is not None and schema.classes:
            labels = known_labels(by_row(naming.labels, data), schema.classes, data.origins)
        elif by_path and labelled:
            raise ValueError(naming.fault)
        if naming.groups is not None:
            data.texts[PATH] = by_row(naming.groups, data)
            groupings.insert(sum(roles[name] in _GROUPINGS[:2] for name in groupings), PATH)
    group = next((name for name in groupings if roles.get(name) is Role.GROUP), None)
    choice = Choice(schema.columns, categorical, label, group, roles, groupings, clock, schema.pattern)
    return Understood(data, labels, choice)


def _matched(
    scanner: Scanner, schema: RowSchema, inputs: list[str], labelled: bool | None
) -> tuple[Columns, set[int], str | None]:
    """The source's columns, the positions of those that the schema uses, and the label if it is read."""
    label, layout = schema.label, scanner.head.layout
    if not schema.has_header and not isinstance(scanner.options.header, list):
        names = schema.all_columns
        if len(layout.names) == len(names) - 1:  # no labels, unless the last column is only empty
            is_whole = layout.width >= len(names)
            names = names if is_whole else [name for name in names if name != label]
        if not len(layout.names) <= len(names) <= layout.width:
            raise ValueError(
                f"{scanner.head.where} has {len(layout.names)} columns, which go by position. It needs the "
                f"{len(schema.all_columns)} of the training data, or all of them but the label."
            )
        scanner.rename(names)
    found = Columns(scanner.head)
    if schema.task == "anomaly" and label is None:  # test data may have labels where training had none
        label = next((name for name in found.names if is_anomaly_label(name) and name not in inputs), None)
    own = cells.find_names(inputs if label is None else [*inputs, label], found.names)
    needed = [*inputs, label] if labelled and label is not None else inputs
    if absent := [name for name in needed if own[name] is None]:
        has = (
            f"It has {cells.listing(found.names)}." if layout.header else "Give its names with header=[...]."
        )
        raise ValueError(
            f"{found.where} lacks the columns {cells.listing(absent)} of the training data. {has}"
        )
    positions = [position for position in own.values() if position is not None]
    if len(taken := set(positions)) < len(positions):
        raise ValueError(f"{found.where} needs the columns {cells.listing(own)}, spelt exactly so.")
    return found, taken, None if labelled is False or label is None or own[label] is None else label


def _roles(found: Columns, names: list[str], schema: RowSchema) -> dict[str, Role]:
    """A column that training did not have is judged by its first rows and its name."""
    roles: dict[str, Role] = {}
    for name, place in cells.find_names(schema.left_out, names).items():
        if place is not None and found.cells[names[place]]:
            role, column = _ROLES.get(schema.left_out[name], Role.UNCHOSEN), found.cells[names[place]]
            lasts = 4 * sum(map(str.__ne__, column, column[1:])) < len(column)
            roles[names[place]] = Role.RECORDING if role is Role.ID and lasts else role
    new = [name for name in names if name not in roles]
    roles |= first_roles(found, new)
    for words, role in (hints.PEOPLE, Role.SUBJECT), (hints.RECORDINGS, Role.RECORDING):
        roles |= {name: role for name in new if name not in roles and hints.core(name) in words}
    return roles
