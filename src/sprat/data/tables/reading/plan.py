"""What is known of a source before it is read, and what a reading asks for."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sprat.data.tables.reading.clock import Clock
from sprat.data.tables.reading.dialect import Dialect

HEAD_ROWS = 2000


class Head(NamedTuple):
    """The first rows of the first source, from which the use of each column is chosen."""

    where: str
    layout: Dialect
    columns: list[list[str]]


class Plan(NamedTuple):
    """The columns to read, by name."""

    numbers: list[str]
    texts: list[str]
    target: str | None = None
    """A further column of numbers, which is kept apart."""
    clock: Clock | None = None
    exact: Sequence[str] = ()
    """Columns to read as float64, with NaN for whatever is no number. A file may lack them."""
    optional: Sequence[str] = ()
    """Further columns of text, each of which is given up if it has very many different values. Likewise."""
    verbatim: str | None = None
    """The column of text in which NA and the like are values."""
    is_log: bool = False
    """A log may have a few damaged lines."""
    shortened: Mapping[str, Callable[[str], str]] = {}
    """For some columns of text, what to keep of each cell."""
