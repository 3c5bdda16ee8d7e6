"""What data sets read from tables and recordings have in common."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.data.dataset import Dataset, Subset, class_counts
from sprat.data.split import check_split
from sprat.data.tables.meaning.choice import Understood
from sprat.data.tables.meaning.roles import Role
from sprat.data.tables.meaning.schema import RowSchema, Schema
from sprat.data.tables.reading.spool import release, sweep
from sprat.data.tables.samples import splits
from sprat.data.tables.samples.splits import Division
from sprat.samples import checked_index


class Origin(NamedTuple):
    """Where a sample starts: a line from 1, or in a Parquet file or frame a row from 0."""

    file: str
    line: int


class Samples(Dataset):
    """Samples are `(x, label)`, or `(x,)` where the source has no labels."""

    def __init__(self, understood: Understood, rows: Array | None, schema: RowSchema) -> None:
        data, self._labels, choice = understood
        self._data, self._rows, self._choice, self._schema = data, rows, choice, schema
        self.classes = schema.classes
        self.notes = list(data.notes)
        """What a user should be told about this reading, a sentence each."""
        if choice.groupings:
            self.groups = self._units(choice.groupings[0], slice(None))

    def __len__(self) -> int:
        return len(self._data.numbers if self._rows is None else self._rows)

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its inputs anew. Pickled, overlapping windows would each be written out."""
        return {name: value for name, value in vars(self).items() if name != "_storage"}

    @property
    def schema(self) -> Schema:
        """Plain JSON with all that `read_like` needs to read other files in the same way."""
        return self._record().json()

    def _record(self) -> RowSchema:
        return self._schema

    @abstractmethod
    def _inputs(self) -> Array:
        """For each row, the sample that starts there."""

    @abstractmethod
    def _divide_ungrouped(
        self, samples: Array, labels: Array | None, ratio: float, seed: int
    ) -> Division: ...

    @abstractmethod
    def _ungrouped_blocks(self, samples: Array, kind: str) -> Array | None: ...

    @functools.cached_property
    def _storage(self) -> Storage:
        x = Field(self._inputs())
        return Storage((x, Field(self._labels.y)) if self._labels else (x,), self._rows)

    def storage(self) -> Storage:
        return self._storage

    def divide(self, samples: Array, test_ratio: float, seed: int) -> Division:
        """By the user's folders, else by group, else as suits the data. `samples` are in order."""
        check_split(len(samples), test_ratio, seed)
        labels = self.classes_of(samples)
        parts = np.array([source.part for source in self._data.origins.sources], np.int8)
        if parts.any() and (division := splits.by_folder(samples, parts[self._files(samples)])):
            return division
        if self._choice.split == "random":
            return splits.at_random(samples, labels, test_ratio, seed)
        for name in self._choice.groupings if self._choice.split != "time" else ():
            noun = "recording" if self._choice.roles.get(name) is Role.RECORDING else "group"
            division = splits.by_unit(
                samples, labels, self._units(name, samples), f"{noun} ({name})", test_ratio, seed
            )
            # A column that Sprat chose must leave every class to train on.
            if division and (
                name == self._choice.group or splits.has_all(labels, self.classes_of(division.train))
            ):
                return self._without_copies(samples, division._replace(kind=noun, group=name))
        division = self._divide_ungrouped(samples, labels, test_ratio, seed)
        if self._choice.split == "group" and division.kind != "recording":
            raise ValueError(
                "split='group' needs several groups. Name their column with group=, or their place in the "
                "paths with pattern=."
            )
        return division

    def _without_copies(self, samples: Array, division: Division) -> Division:
        return division

    @property
    def blocks(self) -> Array | None:
        """For each sample a number that it shares with those it depends on. None if they are independent."""
        return self.blocks_of(np.arange(len(self)), "given", None)

    @property
    def block_names(self) -> dict[int, str]:
        """Where the blocks are groups."""
        return self.names_of_blocks("given", None)

    def _blocking(self, kind: str, group: str | None) -> str | None:
        return next(iter(self._choice.groupings), None) if kind == "given" else group

    def blocks_of(self, samples: Array, kind: str, group: str | None) -> Array | None:
        if (name := self._blocking(kind, group)) is not None:
            return self._units(name, samples)
        return self._ungrouped_blocks(samples, kind)

    def names_of_blocks(self, kind: str, group: str | None) -> dict[int, str]:
        name = self._blocking(kind, group)
        return {} if name is None else dict(enumerate(sorted(self._data.texts[name].values)))

    def _units(self, name: str, samples: Any) -> Array:
        """Numbered by their names, so that a split does not depend on how the file is written."""
        codes, values = self._data.texts[name]
        ranks = np.argsort(np.argsort(np.array(values, object))).astype(np.int32)
        units = ranks.take(codes[self.rows_of(samples)])
        release(codes)
        return np.asarray(units)

    def _files(self, samples: Array) -> Array:
        return np.asarray(self._data.origins.locate(self.rows_of(samples))[0])

    def classes_of(self, samples: Array) -> Array | None:
        """In the smallest type that holds them, and without making the inputs."""
        if self._labels is None or self.classes is None:
            return None
        labels = np.empty(len(samples), np.min_scalar_type(len(self.classes)))
        for part in sweep(samples):
            labels[part] = self._labels.y[self.rows_of(samples[part])]
            release(self._labels.y)
        return labels

    def fitted(self, samples: Array, *, keep_shape: bool = False) -> "Samples":
        """The same samples, with all that is learnt from data learnt from `samples` alone."""
        return self

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        storage = self.storage()
        row = storage.locate(checked_index(index, len(self)))
        return tuple([field.take(row) for field in storage.fields])

    def rows_of(self, samples: Any) -> Any:
        return samples if self._rows is None else self._rows[samples]

    @property
    def folders(self) -> set[int]:
        """Which of train/, val/ and test/ the files lie in."""
        return {source.part for source in self._data.origins.sources}

    @property
    def group_names(self) -> list[str]:
        """The values of the column by which the samples are grouped."""
        groupings = [
            name for name in self._choice.groupings if self._choice.roles.get(name) is not Role.RECORDING
        ]
        return self._data.texts[groupings[0]].values if groupings else []

    @property
    def columns(self) -> list[str]:
        return self._choice.columns

    @property
    def has_labels(self) -> bool:
        return self._labels is not None

    def class_labels(self) -> Array | None:
        if self._labels is None or self.classes is None:
            return None
        return np.asarray(self._labels.y[self.rows_of(slice(None))])

    def locate(self, samples: Array) -> tuple[list[str], list[int]]:
        """The file and the line of each."""
        files, lines = self._data.origins.locate(self.rows_of(samples))
        names = np.array([source.name for source in self._data.origins.sources], object)
        return names[files].tolist(), lines.tolist()

    def origins(self, samples: Any = None) -> Iterator[Origin]:
        return map(Origin, *self.locate(np.arange(len(self)) if samples is None else np.asarray(samples)))

    def split(
        self, *, test_ratio: float = 0.2, seed: int = 0, keep_shape: bool = True
    ) -> tuple["Part", "Part"]:
        """`(train, test)`, encoded by what `train` holds. Their `rule` says how they were kept apart.

        With `keep_shape`, a category that only `test` has leaves an input that is always 0.
        """
        division = self.divide(np.arange(len(self)), test_ratio, seed)
        whole = self.fitted(division.train, keep_shape=keep_shape)
        return _parts(whole, division)

    def __repr__(self) -> str:
        schema = self.schema
        lines = [f"{len(self):,} samples of shape {tuple(schema['sample_shape'])}"]
        lines.append(f"Columns: {', '.join(schema['columns'])}")
        if left_out := ", ".join(f"{name} ({reason})" for name, reason in schema["left_out"].items()):
            lines.append(f"Left out: {left_out}")
        return "\n".join([*lines, *class_counts(self), *self.notes])


class Part(Subset):
    """One side of a split, in the order of the files. It splits again by the same rules and encoding."""

    dataset: Samples

    def __init__(
        self, dataset: Samples, indices: Array, rule: str, split_kind: str = "given", group: str | None = None
    ) -> None:
        super().__init__(dataset, indices)
        self.rule = rule
        self.split_kind = split_kind
        """One of "given", "group", "recording", "time" and "random"."""
        self.group = group
        """The column whose values stay on one side."""

    @property
    def blocks(self) -> Array | None:
        """For each sample its group, recording or stretch of time. None if the samples are independent."""
        return self.dataset.blocks_of(self.indices, self.split_kind, self.group)

    @property
    def block_names(self) -> dict[int, str]:
        """Where the blocks are groups."""
        return self.dataset.names_of_blocks(self.split_kind, self.group)

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    def locate(self, samples: Array) -> tuple[list[str], list[int]]:
        return self.dataset.locate(self.indices[samples])

    def origins(self, samples: Any = None) -> Iterator[Origin]:
        return self.dataset.origins(self.indices if samples is None else self.indices[samples])

    def __repr__(self) -> str:
        return f"{len(self):,} of {len(self.dataset):,} samples, split {self.rule}"

    def split(self, *, test_ratio: float = 0.2, seed: int = 0) -> tuple["Part", "Part"]:
        return _parts(self.dataset, self.dataset.divide(self.indices, test_ratio, seed))


def _parts(dataset: Samples, division: Division) -> tuple[Part, Part]:
    how = division.rule, division.kind, division.group
    return Part(dataset, division.train, *how), Part(dataset, division.test, *how)
