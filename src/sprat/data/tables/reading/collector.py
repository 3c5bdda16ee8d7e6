"""Putting the blocks of a reading together."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.reading.clock import settle
from sprat.data.tables.reading.damage import Damage
from sprat.data.tables.reading.names import Spellings, Text
from sprat.data.tables.reading.origins import Origins
from sprat.data.tables.reading.plan import Plan
from sprat.data.tables.reading.sources import Source
from sprat.data.tables.reading.spool import Spool

if TYPE_CHECKING:
    from sprat.data.tables.reading.blocks import Block

MOST_TEXTS = 2_000_000
MOST_OPTIONAL_TEXTS = 200_000


class Rows(NamedTuple):
    numbers: Array
    target: Array | None
    times: Array | None
    texts: dict[str, Text]
    origins: Origins
    restarts: Array
    notes: list[str]
    exact: dict[str, Array]
    breaks: Array
    """The rows that follow a damaged line, which was left out."""
    units: dict[str, str]
    """Of the columns whose cells have one."""


class Collector:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._numbers, self._target = Spool(np.float32, len(plan.numbers)), Spool(np.float32)
        self._times = [Spool(np.float64) for _ in range(plan.clock.readings if plan.clock else 0)]
        self._exact = [Spool(np.float64) for _ in plan.exact]
        self._texts = {name: Spellings() for name in [*plan.texts, *plan.optional]}
        self._runs, self._restarts, self._breaks = Spool(np.int64, 3), Spool(np.int64), Spool(np.int64)
        self._notes: dict[str, str] = {}
        self._units: dict[str, tuple[str, str]] = {}
        self._damage = Damage()

    def append(self, block: "Block") -> None:
        before, (_, starts, files, lines) = self._numbers.count, block.origins
        self._runs.append(np.stack([starts + before, files, lines], 1))
        self._restarts.append(block.restarts + before)
        self._breaks.append(block.damage.rows + before)
        self._damage = self._damage if len(self._damage.rows) else block.damage
        self._numbers.append(block.numbers)
        self._target.append(block.target.ravel())
        for spool, rows in zip(self._times + self._exact, [*block.times.T, *block.exact.T], strict=True):
            spool.append(rows)
        for name in list(self._texts):
            self._append_texts(name, *block.texts[name])
        for note in block.notes:  # the first of each kind
            self._notes.setdefault(note.split(" in ")[0], note)
        for name, (unit, place) in block.units.items():
            if (first := self._units.setdefault(name, (unit, place)))[0] != unit:
                raise ValueError(
                    f"{name!r} is in {first[0]} in {first[1]}, but in {unit} in {place}. Convert it."
                )

    def _append_texts(self, name: str, codes: Array, distinct: list[str]) -> None:
        if shorten := self._plan.shortened.get(name):
            distinct = list(map(shorten, distinct))
        self._texts[name].append(codes, distinct)
        if name not in self._plan.texts and len(self._texts[name]) > MOST_OPTIONAL_TEXTS:
            del self._texts[name]
        elif len(self._texts[name]) > MOST_TEXTS:
            raise ValueError(
                f"The column {name!r} has over {MOST_TEXTS:,} different values, too many for categories or "
                "groups. Leave it out with columns=, or give task='values' if it is the label."
            )

    def finish(self, sources: list[Source], missing: Collection[str], limits_damage: bool) -> Rows:
        plan, count, notes = self._plan, self._numbers.count, list(self._notes.values())
        origins = Origins(sources, *self._runs.finish().T).merged()
        damage = self._damage._replace(rows=self._breaks.finish())
        if len(damage.rows):
            if limits_damage:
                damage.check_share(count, origins.file_starts)
            notes.append(damage.note())
        if not count:
            raise ValueError(f"There are no rows of data in {sources[0].name}.")
        return Rows(
            self._numbers.finish(),
            None if plan.target is None else self._target.finish(),
            settle([spool.finish() for spool in self._times]) if self._times else None,
            {name: column.names(name == plan.verbatim, missing) for name, column in self._texts.items()},
            origins,
            self._restarts.finish(),
            notes,
            {name: spool.finish() for name, spool in zip(plan.exact, self._exact, strict=True)},
            np.unique(damage.rows),
            {name: unit for name, (unit, _) in self._units.items()},
        )
