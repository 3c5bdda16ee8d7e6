"""Puts the tables and figures that a benchmark has printed between their markers in the manual."""

import re

from benchmarks import chart
from benchmarks.folders import ROOT

MARKED = re.compile(r"<!-- ([\w-]+) -->((?:(?!<!-- ).)*)<!-- /\1 -->", re.DOTALL)


def without_notes(text):
    """A miss or a library's warning may have been printed between the rows of a table."""
    if "\n" not in text:
        return text
    return "\n".join(["", *(line for line in text.splitlines() if line.startswith("|")), ""])


def filled(page, output):
    new = {
        name: f"<!-- {name} -->{without_notes(text)}<!-- /{name} -->" for name, text in MARKED.findall(output)
    }
    return MARKED.sub(lambda old: new.get(old[1], old[0]), page)


def fill(output):
    for path in ROOT / "README.md", *ROOT.glob("docs/benchmarks*.md"):
        path.write_text(filled(path.read_text("utf-8"), output), "utf-8")
    chart.main()
