"""The readers that users call, and the choice between a table, a log and a window a row."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack

from sprat.arrays import real_number, whole_number
from sprat.data.tables.meaning.anew import understand
from sprat.data.tables.meaning.choice import Understood, Wishes
from sprat.data.tables.meaning.columns import Columns, find_triads
from sprat.data.tables.meaning.doubts import doubts, rounded, sentinel
from sprat.data.tables.meaning.hints import is_label_name
from sprat.data.tables.meaning.naming import read_paths
from sprat.data.tables.meaning.open_labels import is_anomaly_label
from sprat.data.tables.meaning.paths import PATH, by_row, find_sources
from sprat.data.tables.meaning.row_windows import FEWEST_READINGS, channels_in, may_be_windows, runs_down
from sprat.data.tables.meaning.signals import window_for
from sprat.data.tables.reading.options import Overrides, ReadOptions
from sprat.data.tables.reading.scan import Scanner
from sprat.data.tables.samples.base import Samples
from sprat.data.tables.samples.recordings import Cutting, new_recordings
from sprat.data.tables.samples.table import Table, new_row_windows, new_table

_Samples = TypeVar("_Samples", bound=Samples)
RATE_TOLERANCE = 0.05
_FEWEST_FILES = 12  # from which a normal can be learned, if each is one sample
_CUTS = {"window", "step", "max_gap", "rate_tolerance", "channels"}


def read_table(
    path: Any,
    label: str | int,
    *,
    columns: Sequence[str | int] | None = None,
    group: str | int | None = None,
    categories: Sequence[str | int] | None = None,
    task: str | None = None,
    split: str | None = None,
    pattern: str | None = None,
    **options: Unpack[Overrides],
) -> Table:
    """One sample a row of a file, a folder of files or a data frame.

    Columns are given by name, or by number from 0. Times, ids and columns that restate the label are left
    out unless `columns` lists them. `categories` lists columns of numbers that are codes and not quantities,
    and `task` is "classes" or "values" where the label could be either. Each `group` stays on one side of a
    split. `split` is "group", "time" or "random", in place of the rule that Sprat chose.
    """
    if label is None:
        raise ValueError("A table needs label=, the column to predict.")
    wishes = Wishes(label, group, columns, categories, task, pattern, split)
    return _read(path, wishes, dict(options), _Opened.table)


def read_recordings(
    path: Any,
    *,
    window: int | None = None,
    step: int | None = None,
    label: str | int | None = None,
    group: str | int | None = None,
    columns: Sequence[str | int] | None = None,
    task: str | None = None,
    max_gap: float | None = None,
    rate_tolerance: float = RATE_TOLERANCE,
    split: str | None = None,
    pattern: str | None = None,
    channels: int | None = None,
    **options: Unpack[Overrides],
) -> Samples:
    """Windows of `window` rows, `step` rows apart (by default half a window).

    Classes come from the `label` column, or else from the paths, which a `pattern` such as
    "{label}/{group}_{take}.csv" can describe. Without `window`, each recording is one sample. With
    `channels`, each row is a whole window of that many channels in turn. No window crosses a file, a group,
    a change of label or a gap in time, which is any step above `max_gap` if that is given.
    """
    if window is None and step is not None:
        raise ValueError("step= needs window=, the number of rows in one sample.")
    if channels is not None and (window is not None or max_gap is not None):
        raise ValueError("With channels= each row is a whole window, so window= and max_gap= do not apply.")
    window = None if window is None else whole_number(window, "window")
    cutting = Cutting(
        window,
        window and whole_number(max(window // 2, 1) if step is None else step, "step"),
        None if max_gap is None else real_number(max_gap, "max_gap", 0),
        real_number(rate_tolerance, "rate_tolerance", 0),
    )
    channels = None if channels is None else whole_number(channels, "channels")
    wishes = Wishes(label, group, columns, None, task, pattern, split)
    return _read(path, wishes, dict(options), lambda opened: opened.recordings(cutting, channels))


def read_samples(path: Any, **given: Any) -> Samples:
    """Recordings if they are to be cut, come in captures or are a sensor log. Else a table.

    A table may lack a label. The keywords are those of `read_table` and `read_recordings`.
    """
    is_cut = bool(given.keys() & _CUTS)
    if is_cut and "categories" in given:
        raise ValueError("The data is read as recordings, to which categories= does not apply.")
    if is_cut:
        return read_recordings(path, **given)
    wishes = Wishes(**{name: given.pop(name, None) for name in Wishes._fields})
    return _read(path, wishes, given, _any_kind)


def _read(
    path: Any, wishes: Wishes, options: dict[str, Any], how: Callable[["_Opened"], _Samples]
) -> _Samples:
    sources = find_sources(path, wishes.checked().pattern)
    scanner = Scanner(sources, ReadOptions.of(options), [wishes.label, wishes.group])
    return scanner.settled(lambda: how(_Opened(scanner, wishes)))


def _any_kind(opened: "_Opened") -> Samples:
    wishes, whole = opened.wishes, Cutting(None, None, None, RATE_TOLERANCE)
    is_anomaly = wishes.task == "anomaly"
    are_tables = (
        is_anomaly and len(opened.scanner.sources) < _FEWEST_FILES and not may_be_windows(opened.found)
    )
    if opened.wishes.label is None and not are_tables and opened.files_a_class() is not None:
        if wishes.categories is not None:
            raise ValueError("The data is read as recordings, to which categories= does not apply.")
        return opened.recordings(whole, None)
    understood = opened.understood(None, is_anomaly)
    if understood.labels and wishes.columns is None and opened.channels(understood) == 1:
        return opened.row_windows(understood, None)
    table = new_table(understood, opened.scanner)
    if wishes.categories is None and table.is_captures():
        return opened.recordings(whole, None)
    if wishes.categories is None and not is_anomaly and (window := window_for(understood)):
        opened.notes.append(
            f"This is a sensor log, so each sample is a window of {window} rows. For another length give "
            "window=, or window=1 for single rows."
        )
        return opened.recordings(Cutting(window, window // 2, None, RATE_TOLERANCE), None)
    if find_triads(table.columns) or (is_anomaly and len(table.columns) == 1):
        table.notes.append(
            "Each row is one sample. If this is a sensor log, give window= to learn from stretches."
        )
    return opened.noted(table)


class _Opened:
    """A source whose first rows have been read."""

    def __init__(self, scanner: Scanner, wishes: Wishes) -> None:
        self.scanner, self.found, self.notes = scanner, Columns(scanner.full_head()), []
        is_open = wishes.label is None and "{label}" not in (wishes.pattern or "")
        is_named = is_anomaly_label if wishes.task == "anomaly" else is_label_name
        if is_open and (label := self.found.label(wishes.columns, wishes.group, is_named)):
            wishes = wishes._replace(label=label)
            self.notes.append(f"The labels are those in the column {label!r}.")
        self.wishes = wishes

    def understood(self, window: int | None, by_path: bool) -> Understood:
        return understand(self.scanner, self.found, self.wishes, window, by_path)

    def table(self) -> Table:
        return self.noted(new_table(self.understood(None, False), self.scanner))

    def files_a_class(self) -> int | None:
        """The most, if the paths are meant to name classes."""
        sources = self.scanner.sources
        if len(sources) == len({source.part for source in sources}) and self.wishes.pattern is None:
            return None
        labels = read_paths([source.relative for source in sources], self.wishes.pattern).labels
        return max(Counter(labels or [""] * len(sources)).values())

    def recordings(self, cutting: Cutting, channels: int | None) -> Samples:
        if channels is not None:
            return self.row_windows(self.understood(None, True), channels)
        if cutting.window is None and self.wishes.columns is None and may_be_windows(self.found):
            files = self.files_a_class() if self.wishes.label is None else None
            understood = self.understood(None, True) if (files or 1) <= 3 else None
            if understood and (
                self.channels(understood) or (files and not runs_down(understood.data.numbers))
            ):
                return self.row_windows(understood, None)
        return self.noted(new_recordings(self.understood(cutting.window or 1, True), self.scanner, cutting))

    def channels(self, understood: Understood) -> int | None:
        data, _, choice = understood
        is_wide = not choice.categorical and len(choice.columns) >= FEWEST_READINGS
        return channels_in(data.numbers) if is_wide and may_be_windows(self.found) else None

    def row_windows(self, understood: Understood, channels: int | None) -> Table:
        data, labels, choice = understood
        if channels is None:
            channels = self.channels(understood) or 1
            shape = len(choice.columns) // channels, channels
            self.notes.append(f"Each row is one window of shape {shape}. For other channels, give channels=.")
        if choice.label is None and labels and labels.classes:  # a file is then a recording
            if not choice.groupings and len(data.origins.sources) >= 2 * len(labels.classes):
                data.texts[PATH] = by_row([source.name for source in data.origins.sources], data)
                choice = choice._replace(groupings=[PATH])
            choice = choice._replace(is_series=True)
        return self.noted(new_row_windows(Understood(data, labels, choice), self.scanner, channels))

    def noted(self, samples: _Samples) -> _Samples:
        inputs = [name for name in samples.columns if name in self.found.cells]
        samples.notes += self.notes + doubts(self.found, inputs, sentinel, rounded)
        return samples
