"""Which stretch of their paths names the class of files."""

from collections import Counter
from typing import NamedTuple

from sprat.data.tables.meaning import hints, patterns
from sprat.data.tables.meaning.path_columns import Column, are_takes
from sprat.data.tables.reading import cells

MOST_NUMBERED_FILES = 20
_MOST_LIKELY_CLASSES = 200  # past which nobody meant each name as a class


class Found(NamedTuple):
    label: Column | None
    notes: list[str]
    fault: str | None = None


def find_label(wholes: list[Column], columns: list[Column], roles: dict[Column, str], path: str) -> Found:
    """`wholes` are folders and names, `columns` their words and numbers, and `path` is the first file's."""
    if not wholes:
        return Found(None, [], "The names of the files tell only their part. Give label=.")
    stems = wholes[0].paths
    depths = [each.count("/") for each in stems]
    if min(depths) < max(depths) and wholes[0].level == min(depths):
        loose = stems[depths.index(min(depths))]
        return Found(None, [], f"{loose} lies beside the folders of the classes. Move it into one, or away.")
    varying = [column for column in columns if len(column) > 1]
    if not varying or (len(wholes[0]) == 1 and wholes[0].level >= min(depths)):
        return Found(wholes[0], [])
    whole = {each.level: each for each in wholes}

    def reading(label: Column, group: Column | None = None) -> str:
        named = roles | {label: "label"} | ({} if group is None else {group: "group"})
        rest = [c for c in columns if not c.overlaps(label) and not c.overlaps(group)]
        return f"pattern={pattern_of(named, rest, path)!r}"

    first = next((c for c in varying if c.level == varying[0].level and not _is_aside(c)), varying[0])
    rivals = [c for c in varying if c is not first and _may_name(c, first)]
    rival = max(rivals, key=_is_active, default=None)
    core = first if rival is None else _settle(first, rival, first.level < min(depths))
    if core is None:
        assert rival is not None
        return Found(
            None,
            [],
            f"The classes may be names like {min(first.distinct)!r} or like {min(rival.distinct)!r}, and the "
            f"others people or sessions. Give {reading(first, rival)} or {reading(rival, first)}.",
        )
    name = whole[core.level]
    inside = [c for c in varying if c.level > core.level]
    is_full = core.level < min(depths) and _only_count(inside, name)
    is_stated = is_full or (core.level == min(depths) and bool(inside))  # CLASS/0001.csv, or LABEL.ID.csv
    label = _widened(core, name, [c for c in columns if c.level == core.level], roles, is_stated)
    if label is None or (core.level >= min(depths) and _only_counts_files(label, core)):
        if len(wholes[0]) == 1 and min(depths):
            return Found(wholes[0], [])
        return Found(
            None,
            [],
            f"Names such as {path} only number the files, so there are no classes. Give the folder that has "
            f"one such folder a class, or label= for a column. If each is a class, give {reading(name)}.",
        )
    if "" in label.distinct:
        odd, usual = (stems[label.values.index(value)] for value in ("", max(label.distinct)))
        fault = f"{odd} has no class where {usual} has {max(label.distinct)!r}. Name the files alike, or"
        return Found(None, [], f"{fault} give each class a folder.")
    notes = []
    has_people = rival is not None and rival.is_word and rival.level == core.level  # as in yes_anna_1
    is_explained = has_people or any(c.level == core.level for c in roles)
    if len(label) < len(name) <= _MOST_LIKELY_CLASSES and not is_explained:
        merged = sorted(
            {n for n, own in zip(name.values, label.values, strict=True) if own == label.values[0]}
        )
        notes.append(
            f"Names such as {cells.listing(merged[:3])} count as the one class {label.values[0]!r}, and so "
            f"on for {cells.listing(sorted(label.distinct), 6)}. For {len(name):,} classes, give "
            f"{reading(name)}."
        )
    elif core.is_word and 1 < len(core) <= len(label) / 2:
        notes.append(
            f"Names such as {min(label.distinct)!r} are {len(label):,} classes. If they are takes of "
            f"{len(core):,}, give {reading(core)}."
        )
    if rival is not None and (other := rival if core is first else first).level != core.level:
        notes.append(f"If names such as {min(other.distinct)!r} are the classes, give {reading(other)}.")
    return Found(label, notes)


def _is_aside(column: Column) -> bool:
    """Whether it tells who or when."""
    return column.is_date or column.prefix in hints.PERSON_PREFIXES | hints.SESSION_PREFIXES


def _is_active(column: Column) -> bool:
    return column.prefix in hints.LABELS or (column.is_word and any(map(hints.is_activity, column.distinct)))


def _is_manner(column: Column) -> bool:
    return 2 * len(hints.MANNERS.intersection(map(str.lower, column.distinct))) > len(column)


def _may_name(column: Column, first: Column) -> bool:
    """Whether it could be the class in place of `first`."""
    if not column.is_word:
        is_plain = column.prefix in {"", *hints.TAKE_PREFIXES, *hints.FILE_PREFIXES} or _is_aside(column)
        return not is_plain and _is_aside(first) and column.crosses(first)
    if column.is_letter or (_is_manner(column) and first.is_word and column.level == first.level):
        return False
    is_shared = not first.is_word and len(first) >= 2 * len(column) and column.level <= first.level + 1
    is_apart = (
        column.level == first.level or _is_aside(first) or (bool(first.prefix) and not _is_active(first))
    )
    return column.crosses(first) or (is_shared and is_apart) or _gathers(column, first)


def _gathers(column: Column, first: Column) -> bool:
    """Whether each name in `first` comes with one of a few words, as people who each have one class do."""
    words = {value.lower() for value in column.distinct}
    only_says_file = words & hints.FILE_PREFIXES or words <= hints.TAKE_PREFIXES
    if not first.is_word or only_says_file or _is_manner(column) or column.pairs(first.values) > len(first):
        return False
    if any((hints.NORMAL | hints.ANOMALIES).intersection(cells.words(name)) for name in first.distinct):
        return False  # states of a machine or a patient, and no people
    if _is_active(column):
        return len(first) > len(column)
    shares = Counter(dict(zip(first.values, column.values, strict=True)).values())
    return min(shares.values()) > 1 and column.level <= first.level + 1


def _settle(first: Column, rival: Column, is_folder: bool) -> Column | None:
    """walk/anna.csv or anna/walk.csv. Classes usually come first, and are fewer than people."""
    if _is_active(first) != _is_active(rival):
        return first if _is_active(first) else rival
    if first.is_word:
        firsts, rivals = (len(set(map(cells.key, column.distinct))) for column in (first, rival))
        return first if firsts <= rivals or _is_active(first) else None
    is_id = bool(first.prefix) or not first.distinct & {"0", "1"}
    if _is_aside(first) or not first.crosses(rival) or (is_id and len(first) > len(rival)):
        return rival
    return first if "0" in first.distinct or (is_folder and len(first) <= len(rival)) else None


def _only_count(columns: list[Column], folder: Column) -> bool:
    """Whether the folders hold many files, whose names say nothing of who made them."""
    is_named = any(
        _is_aside(c) or ((c.prefix not in {"", *hints.FILE_PREFIXES} or c.is_word) and c.crosses(folder))
        for c in columns
    )
    return len(folder.values) >= 2 * len(folder) and not is_named


def _only_counts_files(label: Column, core: Column) -> bool:
    if core.is_word or core.prefix in hints.LABELS or len(label) < len(label.values):
        return False
    is_padded = all(len(value) > 2 and value[0] == "0" for value in core.distinct) and not core.prefix
    is_named = _is_aside(core) or core.prefix in hints.TAKE_PREFIXES | hints.FILE_PREFIXES
    return is_padded or is_named or len(label) > MOST_NUMBERED_FILES


def _widened(
    core: Column, name: Column, columns: list[Column], roles: dict[Column, str], is_stated: bool
) -> Column | None:
    """The core with all of its name that belongs to the class: ball_007, but neither walk_2 nor S01_walk."""

    def is_apart(column: Column) -> bool:
        if len(column) == 1 or column.pairs(core.values) == len(core):
            return False
        if _is_aside(column) or column.prefix in hints.TAKE_PREFIXES:
            return True
        if column.is_word:
            are_many = max(len(column), len(core)) >= (2 if _is_active(core) else 3)
            return are_many and not is_stated and not _is_manner(column)
        after = columns[columns.index(column) + 1 :]
        has_unit = bool(after) and after[0].is_word and len(after[0]) == 1 and after[0] is after[-1]
        is_name = core.is_word or name.level >= name.paths[0].count("/")
        return is_name and not is_stated and not has_unit and are_takes(column, core.values)

    place = columns.index(core)
    stops = [c for c in columns if c is not core and is_apart(c)]
    stops += [c for c in roles if c.level == core.level]
    before = [c for c in stops if c.spans[0] < core.spans[0]]
    after = [c for c in stops if c.spans[0] > core.spans[0]]
    end = min((c.spans[0] for c in after), default=None)
    last = [c for c in columns[place:] if c is core or (len(c) > 1 and (end is None or c.spans[0] < end))][-1]
    lead = columns[place - 1] if core.prefix and place and len(columns[place - 1]) == 1 else core
    starts, ends = (lead if before else name).spans, (last if after else name).spans
    return Column(name.paths, [(a[0], b[1]) for a, b in zip(starts, ends, strict=True)], name.level)


def pattern_of(roles: dict[Column, str], others: list[Column], path: str) -> str:
    """The layout as a pattern, written from the path in which most columns have a value."""
    named = {c: "take" if not c.is_word else "name" for c in others if len(c) > 1} | roles
    stems = next(iter(named)).paths if named else [patterns.stem(path)]
    for level in {c.level for c in named} - {c.level for c in roles}:  # a level without a role is one field
        own = [c for c in others if c.level == level]
        if len(own) > 1:
            spans = [(a[0], max(a[1], b[1])) for a, b in zip(own[0].spans, own[-1].spans, strict=True)]
            named = {c: n for c, n in named.items() if c.level != level}
            named[Column(stems, spans, level)] = "name"
    row = max(range(min(len(stems), 1000)), key=lambda k: sum(bool(c.values[k]) for c in named))
    text, at = "", 0
    for column, name in sorted(named.items(), key=lambda item: item[0].spans[row]):
        start, stop = column.spans[row]
        if start >= at and start < stop:
            dashes = [mark for mark in column.values[row] if mark in "-_"] if column.is_date else []
            text += stems[row][at:start] + "".join(f"{{{name}}}{mark}" for mark in [*dashes, ""])
            at = stop
    return text + stems[row][at:] + path[len(patterns.stem(path)) :]
