"""Patterns such as "{label}/{group}_{take}.csv", which say how a path is cut."""

import re
from collections.abc import Sequence

ROLES = "label", "group", "part"
_FIELD = re.compile(r"\{([^{}/]*)\}")
_SUFFIX = re.compile(r"(\.[a-z][a-z\d]{0,7})?\.(gz|xz|bz2|zst)$|\.[a-z][a-z\d]{0,7}$", re.I)


def stem(path: str) -> str:
    """Without the ending that tells the format, and any compression."""
    return _SUFFIX.sub("", path)


def check_pattern(pattern: object) -> None:
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be text such as '{{label}}_{{take}}.csv', not {pattern!r}.")
    names = _FIELD.findall(pattern)
    if set(_FIELD.sub("", pattern)) & set("{}") or not set(names) & set(ROLES) or len(names) > 16:
        raise ValueError(
            f"The pattern {pattern!r} needs {{label}}, {{group}} or {{part}}, in whole braces and among at "
            "most 16 fields, as in '{label}/{group}_{take}.csv'."
        )


def cut(pattern: str, paths: Sequence[str]) -> list[dict[str, str] | None]:
    """Each path's label, group and part, or None where it does not fit. A field that recurs is joined."""
    levels = [_FIELD.split(level) for level in stem(pattern).split("/")]
    may_nest = levels[-1][::2] == ["", ""] and levels[-1][1] not in ROLES  # as in {label}/{file}

    def fields(path: str) -> dict[str, str] | None:
        names = stem(path).split("/", len(levels) - 1 if may_nest else -1)
        if len(names) != len(levels):
            return None
        found: list[tuple[str, str]] = []
        for name, level in zip(names, levels, strict=True):
            if (values := _values(name, level[::2], level[1::2])) is None:
                return None
            found += zip(level[1::2], values, strict=True)
        return {role: "_".join(value for field, value in found if field == role) for role in ROLES}

    return list(map(fields, paths))


def _values(name: str, texts: list[str], fields: list[str]) -> list[str] | None:
    """Fields end at their next literal text, from both ends inwards, and the label has what is left.

    So it may hold the separator, as in upper_cut_1, and no pattern takes long, as a regular expression could.
    """
    if not fields:
        return [] if name == texts[0] else None
    if not name.startswith(texts[0]) or not name.endswith(texts[-1]):
        return None
    rest, marks = name[len(texts[0]) : len(name) - len(texts[-1])], texts[1:-1]
    widest = next((fields.index(role) for role in ROLES if role in fields), 0)
    while marks[widest : widest + 1] == ["."]:  # but LABEL.ID ends at the first full stop
        widest += 1
    lefts: list[str] = []
    rights: list[str] = []
    for mark in marks[:widest]:
        if (end := rest.find(mark, 1) if mark else _border(rest, 0)) < 0:
            return None
        lefts, rest = [*lefts, rest[:end]], rest[end + len(mark) :]
    for mark in reversed(marks[widest:]):
        if (start := rest.rfind(mark, 0, -1) if mark else _border(rest, -1)) < 0:
            return None
        rest, rights = rest[:start], [rest[start + len(mark) :], *rights]
    return [*lefts, rest, *rights] if rest else None


def _border(text: str, which: int) -> int:
    """Fields with nothing between them meet where letters and digits do."""
    borders = [found.start() for found in re.finditer(r"(?<=\D)(?=\d)|(?<=\d)(?=\D)", text)]
    return borders[which] if borders else -1
