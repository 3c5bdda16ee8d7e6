"""The likeness of a model of built-in layers, which needs no tracing."""

from collections.abc import Iterable
from typing import Any

from sprat.graph.running.likeness import Likeness, key_of
from sprat.nn.parameter import Parameter


class _UsersCode(Exception):
    pass


def likeness_of(*layers: Any) -> Likeness | None:
    """Their settings say all about them, as in a model file. None if a user has written any part."""
    facts: list[Any] = []
    found = Likeness(b"", [], {})
    try:
        _describe(layers, facts, found, {})
    except _UsersCode:
        return None
    return Likeness(key, found.variables, found.dials) if (key := key_of(facts)) else None


def _describe(members: Iterable[Any], facts: list[Any], found: Likeness, seen: dict[int, int]) -> None:
    for member in members:
        if (place := seen.setdefault(id(member), len(facts))) < len(facts):
            facts.append(place)  # of a member that is held twice
        elif isinstance(member, Parameter):
            facts.append((member.shape, member.learned))
            found.variables.append(member)
        else:
            if not member._is_built_in or member.is_formula or any(map(callable, vars(member).values())):
                raise _UsersCode
            inside = member.members()
            facts.append((type(member).__name__, member._structure(found.dials), member.trainable, *inside))
            _describe(inside.values(), facts, found, seen)
