"""Sound files as the parts of a task."""

from pathlib import Path

from sprat.data import Dataset
from sprat.data.audio.clips import Clips
from sprat.data.audio.folder import read_clips
from sprat.data.tables import Schema
from sprat.data.tables.meaning.naming import PART_NAMES
from sprat.tasks.sources.images import labelling_of
from sprat.tasks.sources.options import DataOptions


def read_sound(path: Path, options: DataOptions) -> Clips:
    clips, fault = read_clips(path, labelling_of(options), options.seconds, options.rate, options.task)
    if fault:
        raise ValueError(fault)
    return clips


def parts_of_clips(clips: Clips) -> dict[str, Dataset]:
    """A single part is the one to train on, whatever its folder is called."""
    parts = [(name, part) for k, name in enumerate(PART_NAMES) if len(part := clips.part(k))]
    return {"train" if k == 0 else name: part for k, (name, part) in enumerate(parts)}


def as_sound(schema: Schema) -> Schema:
    """A model that was trained on arrays can read sound files too, if it knows their rate."""
    shape = schema["sample_shape"]
    if shape[1:] not in ([], [1]) or not schema.get("sample_rate"):
        raise ValueError(
            f"The model takes samples of shape {tuple(shape)}, and was not trained on sound of a known rate. "
            "Read the files with sprat.data.read_audio, and pass them to model.predict."
        )
    return {"longest": 2 * shape[0] - 1} | schema
