"""Lists of the files to hold out, such as Speech Commands' validation_list.txt and testing_list.txt."""

import posixpath
from collections import defaultdict
from pathlib import Path

from sprat.data.tables.meaning.file_tables import Listing
from sprat.data.tables.meaning.hints import part_of
from sprat.data.tables.reading.cells import key, listing

_SHARE = 0.1


def with_lists(root: Path, paths: list[str], found: Listing) -> Listing:
    """Unless the files have their parts already. What no list names is trained on."""
    lists = {
        file: part
        for file in sorted(root.glob("[!.]*.[tT][xX][tT]"))
        if (part := part_of(file.stem)) in ("val", "test") and file.is_file()
    }
    if not lists or len(set(found.parts)) > 1:
        return found
    numbers = {key(posixpath.splitext(path)[0]): k for k, path in enumerate(paths)}
    numbers |= {key(path): k for k, path in enumerate(paths)}
    parts, used = ["train"] * len(paths), {}
    for file, part in lists.items():
        lines = file.read_text("utf-8-sig", "replace").replace("\\", "/").splitlines()
        for number in {numbers.get(key(line.removeprefix("./")), -1) for line in lines} - {-1}:
            parts[number] = used[file.name] = part
    if not used or "train" not in parts:
        return found
    _deal_unlisted(parts, found.labels, sorted(set(used.values())))
    return found._replace(parts=parts, notes=[*found.notes, f"The files in {listing(used)} are held out."])


def _deal_unlisted(parts: list[str], labels: list[str | None], held: list[str]) -> None:
    """A class that the lists leave out, as they do background noise, gives its last files."""
    classes = defaultdict(list)
    for number, label in enumerate(labels):
        classes[label].append(number)
    for own in classes.values():
        if len(own) > len(held) and all(parts[number] == "train" for number in own):
            for part in held * max(int(_SHARE * len(own)), 1):
                parts[own.pop()] = part
