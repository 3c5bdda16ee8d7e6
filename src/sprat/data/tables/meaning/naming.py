"""The classes, groups and parts that the paths of files give."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import evidence, hints, patterns
from sprat.data.tables.meaning.hints import part_of
from sprat.data.tables.meaning.path_columns import FIRST_WORD, LAST_WORD, Column, columns_of, levels
from sprat.data.tables.meaning.path_labels import find_label, pattern_of
from sprat.data.tables.reading import cells

PART_NAMES = "train", "val", "test"
_TAKE = re.compile(r"[\W_]*\d[-_ T\d]*\)?$")  # as in walk_2, walk (2) and walk 2024-01-31
_ASIDE = re.compile(r"(_[^/]+)/")  # a class such as _background_noise_, whose files are named freely


class Naming(NamedTuple):
    """Each list but `notes` has one entry a path."""

    labels: list[str] | None
    groups: list[str] | None
    parts: list[str]
    pattern: str
    notes: list[str]
    fault: str | None = None
    """Why there are no labels, for a caller that needs them."""


def read_paths(
    paths: Sequence[str],
    pattern: str | None = None,
    classes: Sequence[Any] | None = None,
    *,
    parent: str = "",
    labels: Sequence[str] | None = None,
    traits: Array | None = None,
) -> Naming:
    """Read paths that are relative to the folder named `parent`, by a pattern or by their own layout.

    With a model's `classes`, and the `pattern` of its training data, they are read in the first way that
    gives those classes. `labels` are for files that hold their own. `traits` has a row of measurements for
    each file, by which people are told from takes.
    """
    # macOS stores the accents of a name apart from their letters.
    paths = [unicodedata.normalize("NFC", path) for path in paths]
    pattern = unicodedata.normalize("NFC", pattern) if isinstance(pattern, str) else pattern
    if classes is not None:
        return _known(paths, pattern, set(map(cells.key, classes)), parent)
    if pattern is not None:
        return _by_pattern(paths, pattern)
    stems = list(map(patterns.stem, paths))
    wholes = levels(stems)
    columns = [column for whole in wholes for column in columns_of(whole)]
    part = _find_part(wholes, columns, paths)
    roles = {} if part is None else {part: "part"}
    columns = [column for column in columns if not column.overlaps(part)]
    label, notes, fault = None, list[str](), None
    if labels is None:
        label, notes, fault = find_label([w for w in wholes if w is not part], columns, roles, paths[0])
    if label is not None:
        roles[label], labels = "label", label.values
    parts = _parts(part, paths)
    others = [column for column in columns if not column.overlaps(label)]
    if (group := _find_group(others, labels or [""] * len(paths), parts, traits)) is not None:
        roles[group] = "group"
    pattern = pattern_of(roles, others, paths[0])
    if group is not None or notes:
        notes.insert(0, f"The paths are read as pattern={pattern!r}.")
    named, grouped = (None if column is None else column.values for column in (label, group))
    return Naming(named, grouped, parts, pattern, notes, fault)


def find_parts(paths: Sequence[str], pattern: str | None = None) -> list[str]:
    """For each path 'train', 'val' or 'test'."""
    if pattern is not None:
        return _by_pattern(paths, pattern).parts
    if not any(map(part_of, {name for path in paths for name in path.split("/")})):
        return ["train"] * len(paths)
    wholes = levels(list(map(patterns.stem, paths)))
    return _parts(_find_part(wholes, [c for whole in wholes for c in columns_of(whole)], paths), paths)


def _parts(part: Column | None, paths: Sequence[str]) -> list[str]:
    if part is None:
        return ["train"] * len(paths)
    named = {value: part_of(value) or "train" for value in part.distinct}
    return [named[value] for value in part.values]


def _find_part(wholes: list[Column], columns: list[Column], paths: Sequence[str]) -> Column | None:
    """Alone among other names, "train" is a class, as "bus" is."""
    words = [half for c in columns for form in (FIRST_WORD, LAST_WORD) for half in c.halves(form) or ()]
    for column in sorted([*wholes, *columns, *words], key=lambda column: column.level):
        parts = {value: part_of(value) for value in column.distinct}
        named = {value for value, part in parts.items() if part}
        kinds = set(parts.values()) - {None}
        is_folder = column is wholes[0] and "/" in paths[0]
        if len(named) == len(column) == len(kinds) and (len(kinds) > 1 or is_folder):
            return column
        if column is wholes[0] and len(kinds) > 1 and len(kinds) == len(named) and _are_twins(named):
            stray = next(path for path, value in zip(paths, column.values, strict=True) if value not in named)
            raise ValueError(
                f"{stray} lies beside the parts for training and testing. Move it into one, or away. If "
                "they are classes, give a pattern= such as '{label}/{file}'."
            )
    return None


def _are_twins(names: set[str]) -> bool:
    """Whether they differ in their part alone, unlike stress_test and strength_training."""
    return len({tuple(word for word in cells.words(name) if not part_of(word)) for name in names}) == 1


def _find_group(
    columns: list[Column], labels: Sequence[str], parts: list[str], traits: Array | None
) -> Column | None:
    """The column whose files are most alike. Else the likeliest by its prefix, and of those the first."""
    ranked = []
    for column in columns:
        is_person = column.prefix in hints.PERSON_PREFIXES
        fewest = 2 if is_person or column.prefix in hints.SESSION_PREFIXES else 3
        pairs, files = column.pairs(labels), len(set(zip(column.values, labels, parts, strict=True)))
        if len(column) < fewest or pairs <= len(set(labels)) or "" in column.distinct:
            continue
        if len(column) > 0.9 * len(labels) or column.is_letter or _numbers_pieces(column, columns, labels):
            continue
        is_named = column.is_word or column.is_date or column.prefix not in {"", *hints.FILE_PREFIXES}
        is_take = column.prefix in hints.TAKE_PREFIXES or (files > 0.9 * len(labels) and not is_named)
        alike = 0.0
        if traits is not None:
            x = evidence.within(evidence.standardised(traits), evidence.numbered(np.array(labels)))
            own = evidence.likeness(x, evidence.numbered(np.char.zfill(column.values, 12)))
            alike = 0.0 if is_take and own.is_ordered else own.mean  # takes drift alike as machines warm up
        if alike > 0.1 or not is_take:
            has_name = column.is_word or bool(column.prefix)
            ranked.append(((is_person, alike > 0.1, not is_take, has_name, column.is_date, alike), column))
    if not ranked:
        return None
    best = max(ranked, key=lambda item: item[0])[1]
    coarser = [c for _, c in ranked if c.pairs(best.values) == len(best) and not c.is_date and len(c) >= 5]
    return best if best.prefix in hints.PERSON_PREFIXES else min([best, *coarser], key=len)


def _numbers_pieces(column: Column, columns: list[Column], labels: Sequence[str]) -> bool:
    """Whether it counts the files that share a long id, as in 0a7c2a8d_nohash_1 and yes.1cmhq8ed.s2."""

    def count(*own: Column) -> int:
        return len(set(zip(labels, *[each.values for each in own], strict=True)))

    ids = [c for c in columns if len(c) > len(column) and min(map(len, c.distinct)) >= 6 and not c.is_date]
    return not column.is_word and any(count(c) < 0.9 * count(c, column) for c in ids if not c.is_word)


def _by_pattern(paths: Sequence[str], pattern: str) -> Naming:
    patterns.check_pattern(pattern)
    found = []
    for path, fields in zip(paths, patterns.cut(pattern, paths), strict=True):
        if fields is None and pattern.startswith("{label}/") and (aside := _ASIDE.match(path)):
            fields = {"label": aside[1], "group": path if "{group}" in pattern else "", "part": ""}
        if fields is None:
            raise ValueError(
                f"{path} does not fit the pattern {pattern!r}. Mend either, or move the file away."
            )
        if fields["part"] and not part_of(fields["part"]):
            raise ValueError(f"In {path}, the part {fields['part']!r} is not named like train, val or test.")
        found.append(fields)
    labels, groups = (
        [each[role] for each in found] if found[0][role] else None for role in ("label", "group")
    )
    fault = None if labels else f"The pattern {pattern!r} has no {{label}}. Add it, or give label=."
    return Naming(labels, groups, [part_of(each["part"]) or "train" for each in found], pattern, [], fault)


def _known(paths: Sequence[str], pattern: str | None, known: set[str], parent: str) -> Naming:
    """New data may be one part, one class's folder or one file of what the pattern describes."""
    fitting = None if pattern is None else _fitting(paths, pattern)
    parts = fitting.parts if fitting and "{part}" in fitting.pattern else find_parts(paths)
    ways = [*filter(None, [fitting and fitting.labels]), *_ways(paths, known, parent)]
    labels = next((way for way in ways if known.issuperset(map(cells.key, set(way)))), None)
    fault = None
    if labels is None:
        path = next(p for p, n in zip(paths, ways[0], strict=True) if cells.key(n) not in known)
        unknown = sorted({name for name in ways[0] if cells.key(name) not in known})
        fault = (
            f"Unknown classes {cells.listing(unknown)}, first in {path}. The model knows "
            f"{cells.listing(sorted(known))}. Name the files or folders as they were named in training."
        )
    return Naming(labels, fitting and fitting.groups, parts, pattern or "", [], fault)


def _fitting(paths: Sequence[str], pattern: str) -> Naming | None:
    """By the pattern, or by the pattern without the folder of the part."""
    for form in pattern, re.sub(r"[^/]*\{part\}[^/]*/", "", pattern):
        with contextlib.suppress(ValueError):
            return _by_pattern(paths, form)
    return None


def _ways(paths: Sequence[str], known: set[str], parent: str) -> list[list[str]]:
    """Where the class may stand, the likeliest first."""
    stems = list(map(patterns.stem, paths))
    wholes = levels(stems)
    if len(wholes) > 1 and "/" in paths[0] and all(map(part_of, wholes[0].distinct)):
        wholes = [*wholes[1:], wholes[0]]
    ways = [whole.values for whole in wholes]
    ways += [[_TAKE.sub("", value) for value in way] for way in ways]
    if "/" not in paths[0]:  # run/walk_3.csv beside run/run_3.csv are takes of two classes
        are_several = len(set(map(cells.key, ways[len(wholes)]))) > 1
        if "".join(ways[0]).isdigit() and cells.key(parent) in known:
            ways.insert(0, [parent] * len(paths))
        else:
            ways.insert(len(ways) if are_several else 1, [parent] * len(paths))
    names = sorted((re.escape(name) for name in known if not name.isdigit()), key=len, reverse=True)
    anywhere = re.compile(rf"(?<![^\W\d_])({'|'.join(names) or '$^'})(?![^\W\d_])", re.I)
    return [*ways, [found[1] if (found := anywhere.search(path)) else path for path in stems]]
