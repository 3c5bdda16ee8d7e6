import csv
import io
import json
import sys
from typing import NamedTuple

import pytest

from sprat.cli import app


class Run(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process and in `tmp_path`. With `fails=True`, returns its message."""
    monkeypatch.chdir(tmp_path)

    def cli(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["sprat", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            app.run()
        run = Run(*capsys.readouterr())
        assert bool(end.value.code) == fails, (end.value.code, run)
        return end.value.code if fails else run

    return cli
