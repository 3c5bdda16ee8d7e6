"""The finished jobs of searches, a line each. A search resumes by running again with their results."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sprat.files import PathLike, naming_a_full_disk
from sprat.tasks.search.jobs import Work, plain
from sprat.tasks.search.workers import Job, Workers
from sprat.train.feed import Feed
from sprat.train.identity import data_digest

HEADER = b'{"format": "sprat-search", "version": 1}\n'


class Journal:
    """A job's key covers the data and all settings, so one search never takes another's results."""

    def __init__(self, path: PathLike | None, work: Work) -> None:
        self.path = None if path is None else Path(path)
        self.results: dict[str, Any] = {}
        self._identity: list[Any] = [work.seed, work.int8, work.schema["classes"]]
        if self.path:
            parts = [work.folds[0][0], *[val for _, val in work.folds]]
            self._identity += [data_digest(Feed(part, None, None, 0)) for part in parts]
            self.results = read_results(self.path)

    def run(self, workers: Workers, jobs: Sequence[Job]) -> list[Any]:
        keys = [self._key(job) for job in jobs]
        waiting = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self.results}
        names = list(waiting)
        for position, result in workers(list(waiting.values())):
            self.results[names[position]] = result
            if self.path:
                with naming_a_full_disk(self.path), self.path.open("a") as file:
                    print(json.dumps({"job": names[position], "result": result}), file=file)
        return [self.results[key] for key in keys]

    def _key(self, job: Job) -> str:
        text = json.dumps([self._identity, job[0].__name__, *map(plain, job[1:])], default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def read_results(path: Path) -> dict[str, Any]:
    """Also starts the file, or ends a line that was cut short, so that more can be added."""
    with naming_a_full_disk(path), path.open("a+b") as file:
        file.seek(0)
        start = file.read(len(HEADER))
        if not HEADER.startswith(start):
            raise ValueError(f"{path} is not a search journal that this Sprat can read. Choose another name.")
        lines = file.readlines()
        file.write(HEADER[len(start) :] + b"\n" * any(not line.endswith(b"\n") for line in lines[-1:]))
    return dict(_entries(lines))


def _entries(lines: list[bytes]) -> Iterator[tuple[str, Any]]:
    for line in lines:
        try:
            entry = json.loads(line)
            yield entry["job"], entry["result"]
        except (ValueError, KeyError, TypeError):
            continue  # a crash has cut it short, and its job runs again
