"""What can be settled from the first rows: the user's columns, the first rules, and how to read the rest."""

from typing import NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning import clocks, hints
from sprat.data.tables.meaning.choice import Wishes
from sprat.data.tables.meaning.columns import Columns
from sprat.data.tables.meaning.doubts import doubts, rounded
from sprat.data.tables.meaning.label_column import is_target
from sprat.data.tables.meaning.roles import Role, clock_of, first_roles
from sprat.data.tables.reading.plan import Plan

_EDGE = 32  # of a wide table's numbers, so many at each end are tried for a role
_MOST_EXACT = 8


class Draft(NamedTuple):
    label: str | None
    group: str | None
    offered: list[str]
    """The inputs, unless a later rule takes them."""
    roles: dict[str, Role]
    tried: list[str]
    """The columns that are open to the later rules."""
    plan: Plan


def draft(found: Columns, wishes: Wishes, is_log: bool) -> Draft:
    label = None if wishes.label is None else found.find(wishes.label, "the label")
    group = None if wishes.group is None else found.find(wishes.group, "the group")
    if label is not None and label == group:
        raise ValueError(f"{label!r} cannot be both the label and the group.")
    forced, chosen = (
        [] if wish is None else found.find_all(wish, f"{name}=", [label, group])
        for name, wish in (("categories", wishes.categories), ("columns", wishes.columns))
    )
    named = {label, group, *forced, *chosen}
    unnamed = [name for name in found.names if name not in named]
    roles = first_roles(found, [name for name in unnamed if is_log or not clocks.is_duration(found, name)])
    free = [name for name in unnamed if name not in roles]
    offered = [n for n in found.names if n not in roles and n not in (label, group)]
    offered = offered if wishes.columns is None else chosen
    check_some(offered, roles, found)

    optional = [name for name in free if found.numbers(name) is None or _is_named_id(found, name)]
    texts = [n for n in offered if n in named and not is_log and (n in forced or found.numbers(n) is None)]
    inputs, written = set(offered), {*texts, *optional}
    numeric = [name for name in free if name not in written]
    edges = numeric if len(numeric) <= 2 * _EDGE else numeric[:_EDGE] + numeric[-_EDGE:]
    exact = [name for name in edges if _needs_all_digits(_first(found, name), name in inputs)][:_MOST_EXACT]
    target = label if label is not None and is_target(found.numbers(label), wishes.task) else None
    if target is not None and (faults := doubts(found, [target], rounded)):
        raise ValueError(f"The target {faults[0]}")
    plan = Plan(
        [name for name in offered if name not in written],
        [*texts, *(name for name in (group, label) if name is not None and name != target)],
        target,
        clock_of(found, roles),
        exact,
        optional,
        verbatim=label,
        is_log=is_log,
    )
    tried = {*optional, *exact, *inputs.intersection(edges)}
    return Draft(label, group, offered, roles, [name for name in free if name in tried], plan)


def check_some(columns: list[str], roles: dict[str, Role], found: Columns) -> None:
    if not columns:
        reasons = ", ".join(f"{name!r} ({role.value})" for name, role in list(roles.items())[:12])
        raise ValueError(
            f"{found.where} has no column to learn from{reasons and ', only '}{reasons}. Name some with "
            "columns=, or give separator= if the columns were not told apart."
        )


def _first(found: Columns, name: str) -> Array:
    return np.asarray(np.nan_to_num(np.asarray(found.numbers(name))))


def _is_named_id(found: Columns, name: str) -> bool:
    """Such numbers are read as text, so that a later 12b is no error."""
    return hints.is_unit_name(name) and bool(np.mean(_first(found, name) % 1 == 0) > 0.9)


def _needs_all_digits(values: Array, is_input: bool) -> bool:
    """Whether it may be a clock, or an id that float32 would round or that is not read otherwise."""
    may_be_id = not (values % 1).any() and (not is_input or np.abs(values).max(initial=0) > 2**23)
    return bool(may_be_id or clocks.direction(np.diff(values)) or clocks.is_unix(values))
