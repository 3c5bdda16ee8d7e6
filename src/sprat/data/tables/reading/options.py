"""What a user can say about how a file is written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from sprat.arrays import whole_number

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Overrides(TypedDict, total=False):
    """The keywords that every reader takes. `ReadOptions` says what they mean."""

    separator: str | None
    decimal: str | None
    header: bool | list[str] | None
    skip: int | None
    encoding: str | None
    missing: list[str | float] | None
    sheet: str | None
    bad_lines: str | None


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


@dataclass
class ReadOptions:
    """None leaves the choice to Sprat."""

    separator: str | None = None
    """One character. A space stands for any run of spaces."""
    decimal: str | None = None
    header: bool | list[str] | None = None
    """Whether a row of names comes first, or the names themselves."""
    skip: int | None = None
    """The number of lines above the table and its header."""
    encoding: str | None = None
    missing: list[str | float] | None = None
    """Further words or numbers that stand for no value."""
    sheet: str | None = None
    bad_lines: str | None = None
    """Either "skip" or "stop". By default a log may lack a few damaged lines, and a table none."""

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = SEPARATOR_NAMES.get(self.separator, self.separator)
            if not isinstance(self.separator, str) or len(self.separator) != 1 or self.separator in '"\r\n\0':
                raise ValueError(f"separator must be one character, or 'tab', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.bad_lines not in (None, "skip", "stop"):
            raise ValueError(f"bad_lines must be 'skip' or 'stop', not {self.bad_lines!r}.")
        if not isinstance(self.header, bool | None):
            if not isinstance(self.header, list | tuple):
                raise TypeError(f"header must be True, False or a list of names, not {self.header!r}.")
            self.header = [str(name) for name in self.header]
        if self.skip is not None:
            self.skip = whole_number(self.skip, "skip", 0)
        if self.missing is not None:
            self.missing = [str(marker) for marker in as_list(self.missing)]
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is no encoding. Try 'cp1252' or 'utf-16'.") from None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "ReadOptions":
        known = [field.name for field in fields(cls)]
        if unknown := options.keys() - known:
            raise TypeError(
                f"There is no option {min(unknown)}=. Those about the file are {', '.join(known)}."
            )
        return cls(**options)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
