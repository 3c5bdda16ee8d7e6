"""The README and every page of docs/: their code runs, their links lead somewhere, and they are current.

A page's blocks run in order, in one folder that starts with the files of doc_files.py that it names.
"""

import contextlib
import functools
import importlib.util
import re
import socket
import sys
import tomllib
from pathlib import Path

import pytest
from doc_blocks import BLOCK, blocks, command_lines
from doc_files import DOWNLOADS, images, write_files_named_in
from export.tools import ROOT, board, need, run_here

import sprat
from benchmarks import chart
from scripts import api_page
from sprat import data, nn
from sprat.cli.app import COMMANDS, app, load_command

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NO_CODE = "text", "json"
SHORTER = {"train": "--epochs 1", "search": "--epochs 1 --trials 1 --folds 2 --jobs 1"}
NOT_RUN = {  # a line, and why. `check_names` still looks up what it names.
    r"pip install ": "needs the network; .ci/run installs the extras that the tests use",
    r"apt-get install ": "needs the network; .ci/run installs these packages",
    r"make ": ".ci/run runs the targets itself, except for the benchmarks",
    r"python -m benchmarks\b": "takes minutes, and needs the bench extra",
    r"ray start |sprat search .*--ray ": "needs a cluster; make test-slow runs one",
}


@functools.cache
def commands():
    return {name: load_command(name) for name in COMMANDS}


def check_names(words):
    """The options, extras, targets and scripts that a command line names exist."""
    match words:
        case ["sprat", name, *rest] if name.islower() and name[0] != "-":
            known = {flag for p in commands()[name].params for flag in p.opts + p.secondary_opts}
            assert {word for word in rest if word.startswith("--")} <= {*known, "--help"}, words
        case ["pip", "install", what, *_] if what.startswith(".["):
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert set(what[2:-1].split(",")) <= set(extras), words
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text(), words
        case ["python", "-m", module, *_]:
            assert importlib.util.find_spec(module), words
        case ["python", script, *_]:
            assert (ROOT / script).is_file(), words


def run_command(words):
    check_names(words)
    if any(re.match(pattern, " ".join(words)) for pattern in NOT_RUN):
        return
    match words:
        case [*command, ">", name]:
            with Path(name).open("w") as file, contextlib.redirect_stdout(file):
                run_command(command)
        case ["sprat", name, *rest]:
            assert not app([name, *rest, *SHORTER.get(name, "").split()], standalone_mode=False)
        case ["python", script, *rest]:
            need(*board.CORES["cortex-m4"].tools * ("boards" in script))
            board.execute([sys.executable, ROOT / script, *rest], ".")
        case _:
            raise AssertionError(f"Teach this test to run {words}, or give the reason in NOT_RUN.")


def run_c(code):
    """Built with the exports that the page has made so far. Without a `main` it is only linked."""
    Path("snippet.c").write_text(code + "int main(void) { return 0; }\n" * ("int main(" not in code))
    sources = [path for path in Path().glob("*/*.c") if f'"{path.stem}.h"' in code]
    run_here("gcc", ".", "-std=c11", "snippet.c", *sources, *[f"-I{path.parent}" for path in sources])


def run_page(page):
    found, names = list(blocks(page.read_text("utf-8"))), {"__name__": page.stem}
    write_files_named_in("".join(code for _, code in found))
    for language, code in found:
        if language == "python":
            exec(compile(code, page, "exec"), names)
        elif language == "c":
            run_c(code)
        elif language in ("sh", "console") or re.search(r"(?m)^sprat ", code):
            for words in command_lines(language, code):
                run_command(words)
        else:
            assert language in ("", *NO_CODE), f"No test runs blocks of {language}."


@pytest.fixture
def offline_folder(tmp_path, monkeypatch):
    def refuse(*_):
        raise AssertionError("The manual's code must run without a network.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for name, shape in DOWNLOADS.items():
        monkeypatch.setattr(data, name, lambda shape=shape: (images(shape=shape), images(shape=shape)))
    monkeypatch.setattr(data, "profile", functools.partial(data.profile, seconds=0.01))
    return tmp_path


LONG_PAGES = "anomalies.md", "search.md", "sensor-log-to-chip.md", "sound.md", "streams.md"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page.name in LONG_PAGES), id=page.name)
        for page in PAGES
    ],
)
def test_the_code_runs(page, offline_folder):
    run_page(page)


@pytest.mark.parametrize(
    ("language", "code", "message"),
    [
        ("python", "import sprat\nsprat.Adam(rate=1)", "rate"),
        ("python", "import socket\nsocket.create_connection(('127.0.0.1', 9))", "network"),
        ("sh", "sprat inspect log.csv --label mood", "mood"),
        ("", "sprat search logs/ --ray here --trails 3", "trails"),
        ("console", "$ sprat export absent.safetensors --out firmware", "absent"),
        ("sh", 'pip install ".[cuda]"', "cuda"),
        ("sh", "make all", "all"),
        ("sh", "python -m benchmarks.absent", "absent"),
        ("sh", "cargo build", "NOT_RUN"),
        ("c", "int main(void) { return net_predict(); }", "net_predict"),
        ("c", "int main(void) { return 3; }", "status 3"),
        ("rust", "fn main() {}", "rust"),
    ],
)
def test_a_wrong_page_fails(language, code, message, offline_folder):
    (page := offline_folder / "page.md").write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises((AssertionError, TypeError, ValueError, OSError, RuntimeError), match=message):
        run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_names_in_the_prose_exist(page):
    for span in re.findall(r"`([^`\n]+)`", BLOCK.sub("", page.read_text("utf-8"))):
        check_names(span.replace('"', "").split())
        if found := re.match(r"(sprat|nn|data)((?:\.[A-Za-z_]\w*)+)(\(|$)", span):
            module = {"sprat": sprat, "nn": nn, "data": data}[found[1]]
            functools.reduce(getattr, found[2].split(".")[1:], module)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme]


def test_what_scripts_write_is_current():
    for path, text in (chart.files() | {api_page.PAGE: api_page.page()}).items():
        assert path.read_text("utf-8") == text, f"{path.name} is out of date. Run make docs."
