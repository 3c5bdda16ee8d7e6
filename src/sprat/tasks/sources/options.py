"""What a user can say about their data."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

OTHER_FORMATS = {
    ".tflite",
    ".h5",
    ".hdf5",
    ".keras",
    ".pb",
    ".pt",
    ".pth",
    ".pkl",
    ".joblib",
    ".mlmodel",
    ".gguf",
}
"""Of models. Sprat writes none of them, so an output of such a name would mislead."""


@dataclass(frozen=True)
class FileOptions:
    """How files are written and named. The fields are the readers' keywords, and None leaves it to Sprat."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | list[str] | None = None
    skip: int | None = None
    encoding: str | None = None
    missing: list[str] | None = None
    sheet: str | None = None
    bad_lines: str | None = None
    rate_tolerance: float | None = None
    pattern: str | None = None
    channels: int | None = None
    channels_first: bool | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def of_files(self) -> dict[str, Any]:
        return {name: value for name, value in self.given().items() if name in FileOptions.__annotations__}


@dataclass(frozen=True)
class LabelOptions(FileOptions):
    """Also which samples are normal, which an anomaly model may not know of new data."""

    label: str | None = None
    normal: Any = None


@dataclass(frozen=True)
class DataOptions(LabelOptions):
    """Also what the data means. A trained model remembers these."""

    split: str | None = None
    group: str | None = None
    columns: list[str] | None = None
    categories: list[str] | None = None
    task: str | None = None
    window: int | None = None
    step: int | None = None
    max_gap: float | None = None
    size: int | None = None
    seconds: float | None = None
    units: list[str] | None = None
    rate: float | None = None

    STATED: ClassVar = "units", "rate"
    """These are noted beside any data, whatever reads it."""

    @classmethod
    def of(cls, keywords: dict[str, Any], others: Iterable[str] = ()) -> Self:
        """`others` are the caller's own keywords, of which one may have been misspelt."""
        names = [field.name for field in fields(cls)]
        if unknown := sorted(keywords.keys() - names):
            from difflib import get_close_matches

            near = get_close_matches(unknown[0], [*names, *others], 1)
            hint = f"Did you mean {near[0]}=?" if near else f"Those of the data are {', '.join(names)}."
            raise TypeError(f"There is no option {unknown[0]}=. {hint}")
        return cls(**keywords)

    def only(self, what: str, *names: str) -> dict[str, Any]:
        """Those given, which must be among `names`: an option is never ignored in silence."""
        if self.normal is not None and self.task != "anomaly":
            raise ValueError("normal= is for learning from normal data alone. Add task='anomaly'.")
        for name in self.given():
            if name not in (*names, *self.STATED, "normal") and (name, self.task) != ("task", "anomaly"):
                raise ValueError(f"The data is read as {what}, to which {name}= does not apply.")
        return {name: value for name, value in self.given().items() if name in names}
