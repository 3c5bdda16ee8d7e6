"""Lines that are no rows of their table: how many may be left out, and how cut ones are known."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sprat.arrays import Array

MOST_IN_A_LOG = 0.01
SKIP_ADVICE = "To leave such lines out, give bad_lines='skip'."

_LEAST_LINES = 20
_LONGEST_REBOOT, _MOST_IN_REBOOTS = 50, 0.15
_LONGEST_CELL, _TAIL = 80, 1 << 14


class Damage(NamedTuple):
    """Lines that were left out."""

    rows: Array = np.zeros(0, np.int64)
    """For each of them, the row that follows it."""
    place: str = ""
    """Of the first."""
    fault: str = ""
    """The sentences that follow its place in a message."""

    def refusal(self, advice: str = SKIP_ADVICE) -> ValueError:
        return ValueError(f"{self.place}{self.fault} {advice}")

    def check_share(self, count: int, file_starts: Array) -> None:
        """Logs of `count` rows may lack a few lines, beside those in which their files start and end.

        Lines in a row, as the messages of a reboot are, count as one while they are few.
        """
        edges = Counter(self.rows[np.isin(self.rows, [*file_starts, count])].tolist())
        within = len(self.rows) - sum(min(lines, 2) for lines in edges.values())
        runs = np.unique(self.rows, return_counts=True)[1]
        if runs.max() <= _LONGEST_REBOOT and within <= _MOST_IN_REBOOTS * count:
            within = len(runs) - sum(lines <= 2 for lines in edges.values())
        if within > max(MOST_IN_A_LOG * (count + len(self.rows)), 1):
            raise self.refusal(
                f"{len(self.rows):,} of {count + len(self.rows):,} lines are damaged, which is over "
                f"{MOST_IN_A_LOG:.0%}. {SKIP_ADVICE}"
            )

    def note(self) -> str:
        if len(self.rows) == 1:
            return f"Left out 1 damaged line, in {self.place}."
        return f"Left out {len(self.rows):,} damaged lines, the first in {self.place}."


def starts_cut(text: str) -> bool:
    """Whether the first line begins with the last digits of a number, as 31 is left of 0.31."""
    lines = text.split("\n", 30)[:-1] or [""]
    first, *others = (re.split(r"[,;|\s]", line.lstrip(" "), maxsplit=1)[0] for line in lines)
    digits = _fixed_digits(others)
    return digits > 0 and re.fullmatch(rf"\.?\d{{0,{digits}}}", first) is not None


def ends_cut(text: str, is_log: bool) -> bool:
    """Whether the last line, which has no line end, stops within a name or, in a log, a number."""
    if not (last := _last_cell(text[-_LONGEST_CELL:])) or any(f"{mark}{last}\n" in text for mark in ",;\t "):
        return False
    end = max(text.rfind("\n"), 0)
    before, digits = _last_cell(text[max(end - _LONGEST_CELL, 0) : end]), len(last.partition(".")[2])
    if digits and "." in before and digits >= len(before.partition(".")[2]):
        return False  # the usual case, which need not look further
    others = [_last_cell(line) for line in text[-_TAIL:].rsplit("\n", 3 * _LEAST_LINES)[1:-1]]
    if len(others) < _LEAST_LINES or last in others:
        return False
    if not re.fullmatch(r"[-+\d.]+", last):
        names = set(others)
        return 5 * len(names) <= len(others) and any(name.startswith(last) for name in names)
    is_label = len(set(others[-8:])) == 1 and others[-1].startswith(last)
    return is_log and (is_label or digits < _fixed_digits(others))


def _last_cell(line: str) -> str:
    cell = line[1 + max(map(line.rfind, ",;|\t:=\n")) :].strip()
    before, _, word = cell.rpartition(" ")
    return word if before.rstrip()[-1:].isdigit() else cell  # after a number, a space separates


def _fixed_digits(cells: Sequence[str]) -> int:
    """The digits after the point, if a format wrote as many in each cell and kept their zeros."""
    fractions = [cell.partition(".")[2] for cell in cells]
    is_fixed = len(cells) >= _LEAST_LINES and len(set(map(len, fractions))) == 1
    is_shown = all(map(str.isdigit, fractions)) and any(each.endswith("0") for each in fractions)
    return len(fractions[0]) if is_fixed and is_shown else 0
