"""Reading a folder of sound files."""

from pathlib import Path
from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.data.audio.clips import Clips, Origins, cutting_of, doubts, measures, stretches_of, units_of
from sprat.data.audio.cutting import Cutting, cut, cutting_for
from sprat.data.audio.files import Header, audio_paths, header
from sprat.data.audio.pauses import without_pauses
from sprat.data.tables.meaning.evidence import means_by
from sprat.data.tables.meaning.file_listing import listing_anew, listing_like, relative_paths
from sprat.data.tables.meaning.file_tables import Labelling, Listing
from sprat.data.tables.meaning.labels import task_of
from sprat.data.tables.meaning.naming import PART_NAMES, read_paths
from sprat.data.tables.meaning.schema import SCHEMA_VERSION, Schema, SoundSchema
from sprat.data.tables.reading.cells import key, number
from sprat.files import PathLike, as_path


def read_audio(
    path: PathLike,
    *,
    seconds: float | None = None,
    rate: float | None = None,
    pattern: str | None = None,
    label: str | None = None,
    group: str | None = None,
) -> Clips:
    """Clips as `(time, 1)` in [-1, 1], from a WAV, FLAC, Ogg or MP3 file or a folder of them.

    Channels are averaged, and all is resampled to `rate`: by default the files' own, up to 16 kHz. `seconds`
    defaults to what nearly all files fit in, or to 1 for long recordings. A short file is padded with
    silence, a longer one gives its loudest stretch, and a long recording is cut into clips. Classes and
    speakers come from the paths, which a `pattern` such as "{label}_{group}_{take}.wav" can describe, or from
    the columns `label` and `group` of a table that lists the files.
    """
    return read_clips(as_path(path), Labelling(pattern, label, group, {}), seconds, rate)[0]


def read_clips(
    path: Path, labelling: Labelling, seconds: float | None, rate: float | None, task: str | None = None
) -> tuple[Clips, str | None]:
    """Also why the clips have no classes to tell apart, if so."""
    paths = _paths(path)
    listing, fault = listing_anew(path, paths, labelling, "sound files", task)
    rows = [k for k, label in enumerate(listing.labels) if label is not None] or list(range(len(paths)))
    files, listing = _chosen(path, paths, listing, rows)
    headers = list(map(header, files))
    trained = [own for own, part in zip(headers, listing.parts, strict=True) if part == listing.parts[0]]
    cutting = cutting_for(trained, seconds, rate)
    may_group = labelling.pattern is None and not ("label" in listing.facts and listing.groups)
    return _clips(path, files, headers, listing, cutting, task, may_group=may_group), fault


def read_clips_like(
    schema: Schema, path: Path, labels: bool | None, part: str | None, labelling: Labelling
) -> Clips:
    """As a model's data was read, with the labels as they are written. Of several parts, one."""
    paths = _paths(path)
    files, listing = _chosen(path, paths, *listing_like(schema, path, paths, labels, part, labelling))
    headers = list(map(header, files))
    may_group = bool(labels and schema.get("group")) and not listing.groups
    cutting, task = cutting_of(schema), schema["task"]
    clips = _clips(
        path, files, headers, listing, cutting, task, may_group=may_group, needs_labels=bool(labels)
    )
    # The model has settled its classes.
    clips.notes = [note for note in clips.notes if "pattern=" not in note]
    if lower := [file for file, own in zip(files, headers, strict=True) if own.rate < clips.rate]:
        clips.notes.append(
            f"{len(lower):,} files, such as {Path(lower[0]).name}, have a lower rate than the model's "
            f"{clips.rate:g} Hz, so they lack the highest tones that it knows."
        )
    return clips


def _paths(path: Path) -> list[str]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Give a sound file or a folder of them.")
    if not (paths := relative_paths(path, audio_paths)):
        raise ValueError(f"{path} has no WAV, FLAC, Ogg or MP3 file.")
    return paths


def _chosen(path: Path, paths: list[str], listing: Listing, rows: list[int]) -> tuple[list[str], Listing]:
    """These files as the user wrote them, a part at a time."""
    rows = sorted(rows, key=lambda k: PART_NAMES.index(listing.parts[k]))
    labels, parts = [listing.labels[k] for k in rows], [listing.parts[k] for k in rows]
    groups = listing.groups and [listing.groups[k] for k in rows]
    folder = path if path.is_dir() else path.parent
    return [str(folder / paths[k]) for k in rows], listing._replace(labels=labels, groups=groups, parts=parts)


def _clips(
    path: Path,
    files: list[str],
    headers: list[Header],
    listing: Listing,
    cutting: Cutting,
    task: str | None,
    *,
    may_group: bool,
    needs_labels: bool = True,
) -> Clips:
    x, numbers, starts = cut(files, cutting)
    is_cut = np.bincount(numbers) > 1
    has_classes = needs_labels and task in (None, "classes") and len(set(listing.labels)) > 1
    if has_classes and is_cut.mean() >= 0.5 and (sounds := without_pauses(x, numbers, starts)):
        x, numbers, starts = sounds
        listing.notes.append("Recordings that are mostly pauses give a clip of each sound in them.")
    peaks, shares, traits = measures(x)
    folder = path if path.is_dir() else path.parent
    names = [Path(file).relative_to(folder).as_posix() for file in files]
    if may_group:
        traits = means_by(traits, numbers)
        listing = _regrouped(listing, names, traits, is_cut)
        if not listing.groups and (stretches := stretches_of(names, listing.labels, traits)):
            listing = listing._replace(groups=stretches, facts=listing.facts | {"group": "files in a row"})
    groups, facts = None, listing.facts
    labels = [listing.labels[k] for k in numbers.tolist()]
    if listing.groups or is_cut.any():
        own = np.array([key(name) for name in listing.groups or names])[numbers]
        groups = units_of(own, labels, numbers, is_cut[numbers])
        facts = facts | {"group": None if groups is None else facts.get("group") or "the file"}
    y, classes = _targets(labels, task or (None if "label" in facts else "classes"), path)
    schema = SoundSchema(
        version=SCHEMA_VERSION,
        kind="sound",
        sample_shape=[cutting.window, 1],
        task="values" if y and classes is None else "classes",
        classes=classes,
        byte_divisor=None,
        sample_rate=cutting.rate,
        longest=cutting.longest,
        continuous=groups is None and bool(is_cut.any()),
        **facts,
    )
    parts = np.array([PART_NAMES.index(part) for part in listing.parts])[numbers]
    origins = Origins(
        np.array(files, object)[numbers], np.where(starts < 0, np.nan, starts / cutting.rate), parts
    )
    cut_off = [file for file, own in zip(files, headers, strict=True) if own.is_cut_off]
    notes = listing.notes + doubts(origins.paths, peaks, shares, cut_off)
    return Clips([x, *y], origins, groups, schema.json(), notes)


def _regrouped(listing: Listing, names: list[str], traits: Array, is_cut: Array) -> Listing:
    """The sound tells speakers from takes. Long recordings among clips, as of noise, are named apart."""
    rows = np.flatnonzero(~is_cut if is_cut.mean() < 0.5 else np.ones_like(is_cut)).tolist()
    labels = [listing.labels[k] for k in rows]
    of_table = list(map(str, labels)) if "label" in listing.facts else None
    naming = read_paths([names[k] for k in rows], labels=of_table, traits=traits[rows])
    if naming.groups is None or naming.labels not in (None, labels):
        return listing
    groups = dict(zip(rows, naming.groups, strict=True))
    return listing._replace(
        groups=[groups.get(k, name) for k, name in enumerate(names)],
        facts=listing.facts | {"pattern": naming.pattern, "group": "the path"},
        notes=naming.notes + [note for note in listing.notes if "pattern=" not in note],
    )


def _targets(labels: list[Any], task: str | None, where: Path) -> tuple[list[Array], list[Any] | None]:
    """No array or one, and any classes. Two spellings of a name are one class."""
    if labels[0] is None:
        return [], None
    values = {label: number(label) for label in dict.fromkeys(labels)}
    y = np.array([values[label] for label in labels], np.float64)  # None becomes NaN
    are_numbers = bool((np.abs(y) < 1e38).all())
    if task_of(y, task or (None if are_numbers else "classes")) == "values":
        if not are_numbers:
            raise ValueError(f"The labels of {where} are no numbers, so they cannot be values.")
        return [y.astype(np.float32)], None
    ordered = sorted(values, key=lambda label: (are_numbers and values[label], label))
    names = {key(label): label for label in ordered}
    places = {name: place for place, name in enumerate(names)}
    return [np.array([places[key(label)] for label in labels], np.int64)], list(names.values())
