"""Which files a path stands for, and what their names and folders say."""

from typing import Any

from sprat.data.tables.reading.sources import Source, list_sources

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
PART_NAMES = ("train", "val", "test")


def find_sources(given: Any) -> list[Source]:
    """The tables in a file, a folder, a list of files or a data frame, each with its part."""
    if isinstance(given, Source):
        return [given]
    if isinstance(given, list | tuple) and given:
        return [source for item in given for source in find_sources(item)]
    sources = list_sources(given)
    if not sources[0].relative:  # a data frame
        return sources
    _refuse_strays(sources)
    if all(source.folders and source.folders[0].lower() in PARTS for source in sources):
        sources = [s._replace(folders=s.folders[1:], part=PARTS[s.folders[0].lower()]) for s in sources]
    elif len(sources) > 1 and all(not s.folders and class_from_path(s).lower() in PARTS for s in sources):
        sources = [s._replace(part=PARTS[class_from_path(s).lower()]) for s in sources]  # train.csv, test.csv
    return sorted(sources, key=lambda source: source.part)  # the first file decides about the columns


def _refuse_strays(sources: list[Source]) -> None:
    """With anything beside them, train and test would be read as classes, or mixed."""
    parts = [PARTS.get(class_from_path(source).lower()) for source in sources]
    if None in parts and len(set(parts)) > 2:
        raise ValueError(
            f"{sources[parts.index(None)].name} lies beside the parts for training and testing. "
            "Move it into one, or away."
        )


def class_from_path(source: Source) -> str:
    return source.folders[0] if source.folders else first_name(source)


def first_name(source: Source) -> str:
    """The file's name up to its first full stop, as in LABEL.ID.csv."""
    return str(source.content.name.split(".")[0])
