"""The finished jobs of searches, a line each. A search resumes by running again with their results."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sprat.data import Dataset
from sprat.files import PathLike, as_path, naming_a_full_disk
from sprat.samples import storage_of
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.search.jobs import Work
from sprat.tasks.search.workers import Job, Workers
from sprat.train.feed import Feed
from sprat.train.identity import data_digest
from sprat.train.probing import Probe

HEADER = b'{"format": "sprat-search", "version": 1}\n'
_PROBED_SAMPLES = 256


class Journal:
    """A job's key covers the data and all settings, so one search never takes another's results."""

    def __init__(self, path: PathLike | None, work: Work) -> None:
        self.path = None if path is None else as_path(path)
        self.results: dict[str, Any] = {}
        self._identity: list[Any] = [work.seed, work.int8, work.target, work.schema["classes"]]
        if self.path:
            parts = [work.folds[0][0], *[val for _, val in work.folds]]
            self._identity += [data_digest(Feed(part, None, None, 0)) for part in parts]
            self.results = read_results(self.path)
            self._identity += [self._name_of(probe) for probe in map(_noise_probe, parts) if probe]

    def run(self, workers: Workers, jobs: Sequence[Job]) -> list[Any]:
        keys = [self._key(job) for job in jobs]
        waiting = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self.results}
        names = list(waiting)
        for position, result in workers(list(waiting.values())):
            self._keep(names[position], result)
        return [self.results[key] for key in keys]

    def _keep(self, key: str, result: Any) -> None:
        self.results[key] = result
        if self.path:
            with naming_a_full_disk(self.path), self.path.open("a", encoding="utf-8") as file:
                print(json.dumps({"job": key, "result": result}), file=file)

    def _name_of(self, probe: Probe) -> str:
        """Noisy samples have no digest. The journal keeps a record of each such set, and knows it by that."""
        names = [key for key in self.results if key.startswith("samples ")]
        for name in names:
            if probe.matches(self.results[name]):
                return name
        self._keep(name := f"samples {uuid.uuid4().hex}", probe.record())
        return name

    def _key(self, job: Job) -> str:
        function, *given = job
        arguments = [asdict(each) if isinstance(each, Recipe) else each for each in given]
        text = json.dumps([self._identity, function.__name__, *arguments], default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def _noise_probe(part: Dataset) -> Probe | None:
    """For a data set whose samples change each time that they are read."""
    if storage_of(part):
        return None
    indices = range(0, len(part), len(part) // _PROBED_SAMPLES + 1)
    probe = Probe(lambda: (part[index] for index in indices), part)
    return probe if probe.is_random() else None


def read_results(path: Path) -> dict[str, Any]:
    """Also starts the file, or ends a line that was cut short, so that more can be added."""
    with naming_a_full_disk(path), path.open("a+b") as file:
        file.seek(0)
        start = file.read(len(HEADER))
        if not HEADER.startswith(start):
            raise ValueError(f"{path} is not a search journal that this Sprat can read. Choose another name.")
        lines = file.readlines()
        file.write(HEADER[len(start) :])
        if lines and not lines[-1].endswith(b"\n"):
            file.write(b"\n")
    return dict(_entries(lines))


def _entries(lines: list[bytes]) -> Iterator[tuple[str, Any]]:
    for line in lines:
        try:
            entry = json.loads(line)
            yield entry["job"], entry["result"]
        except (ValueError, KeyError, TypeError):
            continue  # a crash has cut it short, and its job runs again
