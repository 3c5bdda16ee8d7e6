"""The runner of the benchmarks, and how their figures reach the manual."""

import os

import pytest

from benchmarks import __main__ as runner
from benchmarks import pages, report


def test_printed_figures_replace_those_between_their_markers(capsys):
    with report.table("speeds", "Net", "Samples", "Ratio"):
        report.row("iris", 12345, 1.5)
        report.at_least(2, 1.5, "the ratio")
    report.figure("mean", "4.2")
    print("<!-- cut -->\n| A table that a crash has cut short |")
    page = "A <!-- mean -->{}<!-- /mean -->, <!-- cut -->7<!-- /cut -->.\n<!-- speeds -->\n{}<!-- /speeds -->"
    table = "| Net | Samples | Ratio |\n|---|---|---|\n| iris | 12,345 | 1.50 |\n"
    assert pages.filled(page.format("9", "| old |\n"), capsys.readouterr().out) == page.format("4.2", table)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="The benchmarks need Linux.")
def test_the_runner_goes_on_after_a_crash_and_a_miss(tmp_path, monkeypatch, capsys):
    (tmp_path / "benchmarks").mkdir()
    sources = {
        "crash": "1 / 0",
        "miss": f"print('{report.MISSED}the ratio')",
        "cores": "import os; print(len(os.sched_getaffinity(0)))",
    }
    for name, source in (sources | {"__init__": ""}).items():
        (tmp_path / f"benchmarks/{name}.py").write_text(source)
    settings = {
        "ROOT": tmp_path,
        "LOGS": tmp_path / "logs",
        "TIMED": ("crash", "miss"),
        "COUNTED": ("cores",),
    }
    for name, value in settings.items():
        monkeypatch.setattr(runner, name, value)
    monkeypatch.setattr(pages, "fill", (outputs := []).append)
    with pytest.raises(SystemExit) as ending:
        runner.main([])
    assert ending.value.code
    assert outputs[-1] == "1\n"
    assert capsys.readouterr().out.endswith("crash: Failed: see logs/crash.txt\nmiss: Missed: the ratio\n")
