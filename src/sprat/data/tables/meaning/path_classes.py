"""Classes that the names of files and folders give."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sprat.data.tables.meaning.columns import RECORDINGS, SUBJECTS
from sprat.data.tables.meaning.labels import Labels, known_labels
from sprat.data.tables.meaning.paths import class_from_path, first_name
from sprat.data.tables.reading import cells
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.scan import Rows, Text
from sprat.data.tables.reading.sources import COMPRESSED, Source
from sprat.data.tables.reading.spool import Spool

_TAKE = re.compile(r"[\W_]*\d[-_ T\d]*\)?$")  # as in walk_2, walk (2) and walk 2024-01-31
_GROUP = re.compile(rf"({'|'.join(sorted(SUBJECTS | RECORDINGS))}|sub|day|[spu])[\W_]*\d+", re.I)
_ACTIVITY = re.compile(
    r"(walk|run|jog|sit|stand|lie|ly|lay|jump|idle|rest|still|fall|wav|shak|punch)(e|.?ing)?", re.I
)


class Naming(NamedTuple):
    classes: list[str]
    """One for each source."""
    note: str | None = None
    has_groups: bool = False
    """Whether the outer folders are people or sessions."""


def label_by_path(data: Rows, classes: list[Any] | None, needed: bool) -> tuple[Labels | None, Text | None]:
    """Each row's class, and its group if the folders are groups. Unknown classes count only if `needed`."""
    sources = data.origins.sources
    if fault := _fault(sources):
        if needed:
            raise ValueError(fault)
        return None, None
    known = set(map(cells.key, classes or ()))
    naming = _new_naming(sources) if classes is None else Naming(_known_names(sources, known))
    if classes is not None and not needed and not known.issuperset(map(cells.key, naming.classes)):
        return None, None
    data.notes.extend(filter(None, [naming.note]))
    text = _by_row(naming.classes, data.origins, len(data.numbers))
    groups = (
        _by_row([s.folders[0] for s in sources], data.origins, len(data.numbers))
        if naming.has_groups
        else None
    )
    return known_labels(text, sorted(text.values) if classes is None else classes, data.origins), groups


def _fault(sources: list[Source]) -> str | None:
    if any(source.content is None for source in sources):
        return "A data frame has no file name to take a class from. Give label=."
    loose = [source for source in sources if not source.folders]
    if 0 < len(loose) < len(sources):
        return f"{loose[0].name} lies beside the folders of the classes. Move it into one, or away."
    return None


def _by_row(names: list[str], origins: Origins, count: int) -> Text:
    keys = {name: cells.key(name) for name in names}
    values = {key: cells.tidy(name) for name, key in keys.items()}
    places = {key: place for place, key in enumerate(values)}
    starts, codes = origins.file_starts, Spool(np.int32)
    for file, length in zip(origins.locate(starts)[0].tolist(), np.diff(starts, append=count), strict=True):
        codes.append(np.full(length, places[keys[names[file]]], np.int32))
    return Text(codes.finish(), list(values.values()))


def _known_names(sources: list[Source], known: set[str]) -> list[str]:
    """The first way of naming that gives only known classes. One class's folder may be given alone."""
    outer, inner = list(map(class_from_path, sources)), list(map(_inner_name, sources))
    ways = [outer, inner, stems := list(map(_stem, inner))]
    if not sources[0].folders:  # run/walk_3.csv beside run/run_3.csv are takes of two classes
        place = 0 if "".join(outer).isdigit() else 3 if len(set(map(cells.key, stems))) > 1 else 1
        ways.insert(place, [s.content.absolute().parent.name for s in sources])
    return next((names for names in ways if known.issuperset(map(cells.key, set(names)))), outer)


def _new_naming(sources: list[Source]) -> Naming:
    outer = list(map(class_from_path, sources))
    if sources[0].folders:
        return _folders_or_files(outer, list(map(_inner_name, sources)))
    if any(len(source.content.suffixes) > 1 + (source.content.suffix in COMPRESSED) for source in sources):
        return Naming(outer)  # LABEL.ID.csv
    stems = Counter(map(_stem, sorted(set(outer))))
    stem, count = stems.most_common(1)[0]
    if _are_takes(outer):
        note = f"Files named {stem!r} and a number are one class. If they are several, give each a folder."
        return Naming(list(map(_stem, outer)), note)
    if count > 1 and 1 < len(stems) <= stems.total() / 2:
        return Naming(
            outer,
            f"{count} different classes are named {stem!r} and a number. If they are takes of one class, "
            f"move them into a folder {stem}/, or name them {stem}.1.csv and so on.",
        )
    return Naming(outer)


def _are_takes(names: list[str]) -> bool:
    """Whether several names come with numbers that count or are dates, unlike those of ball_007, ball_014."""
    numbers: dict[str, list[int]] = {}
    for name in set(names):
        number = re.search(r"\d+", name.removeprefix(stem := _stem(name)))
        numbers.setdefault(cells.key(stem), []).append(int(number[0]) if number else 1)
    repeated = [own for own in numbers.values() if len(own) > 1]
    if len(repeated) < 2 or "" in numbers:
        return False
    are_dates = all(sum(map(str.isdigit, name)) >= 8 for name in names)
    return are_dates or (min(map(min, repeated)) <= 1 and max(map(max, repeated)) <= 2 * len(names))


def _folders_or_files(folders: list[str], inner: list[str]) -> Naming:
    """walk/anna.csv or anna/walk.csv: only the words can tell."""
    names = list(map(_stem, inner)) if _are_takes(inner) else inner
    outer, distinct, pairs = set(folders), set(names), set(zip(folders, names, strict=True))
    is_crossed = len(outer) > 1 and len(distinct) > 1 and len(pairs) >= 1.5 * len(distinct)
    if not is_crossed or re.search(r"\d", "".join(distinct)) or any(map(_ACTIVITY.fullmatch, outer)):
        return Naming(folders)
    if all(map(_GROUP.fullmatch, outer)) or sum(bool(_ACTIVITY.fullmatch(name)) for name in distinct) > 1:
        note = (
            f"The classes are names like {min(distinct)!r}, and folders like {min(outer)!r} are groups. "
            "If the folders are the classes, number what is in them."
        )
        return Naming(names, note, has_groups=True)
    return Naming(
        folders,
        f"The classes are the folders, such as {min(outer)!r}, and not what is in them, such as "
        f"{min(distinct)!r}. If the folders are people or sessions, name them subject1 and so on.",
    )


def _inner_name(source: Source) -> str:
    return source.folders[1] if len(source.folders) > 1 else first_name(source)


def _stem(name: str) -> str:
    return _TAKE.sub("", name)
