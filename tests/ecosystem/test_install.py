"""The package as users get it: in a new environment, with no extras, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from doc_blocks import blocks, command_lines
from doc_files import write_files_named_in
from export.tools import run_here
from needs import lack, need
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
WHEELS = "--only-binary", ":all:", "--no-binary", "liac-arff"  # no compiler: that one is plain Python
# Hosted notebooks such as Colab lag a year or more behind, and an upgrade there needs a restart.
OLDER = [
    *("click==8.2.1", "numpy==2.0.2", "pillow==11.2.1", "platformdirs==4.3.8", "pyarrow==18.1.0"),
    *("requests==2.32.3", "rich==13.9.4", "safetensors==0.5.3", "urllib3==2.4.0"),
]
JOBS = "Sensors", "Sound", "Anomalies", "Your own model", "A model from elsewhere"
SELF_TEST = """#include "name.h"
static _Alignas(16) unsigned char arena[NAME_ARENA_BYTES];
int main(void) { return name_selftest(arena); }
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")][0]
    return found or lack(f"Python {version} is not installed.")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("sprat-*.whl"))


@pytest.fixture(scope="module", params=["wheel 3.11", "git 3.11", "wheel 3.15"])
def install(request, tmp_path_factory):
    """The new environment's folder of programs."""
    source, version = request.param.split()
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    need(*["git"] * (source == "git"))
    folder = tmp_path_factory.mktemp("env")
    run(interpreter(version), "-m", "venv", folder)
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    pip_install(folder / "bin", package)
    return folder / "bin"


def pip_install(programs, package):
    run(programs / "python", "-m", "pip", "install", "-q", "--no-compile", *WHEELS, package)


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles all its imports


def test_the_package_is_whole(install):
    python, sprat = install / "python", install / "sprat"
    installed = Path(run(python, "-c", "import sprat; print(sprat.__file__)").strip()).parent
    assert installed.is_relative_to(install.parent) and (installed / "py.typed").exists()

    assert json.loads(run(sprat, "train", "--json"))["accuracy"] > 0.9
    run(sprat, "export", "model.safetensors", "--package", "cmake", "--out", "library")
    assert Path("library/CMakeLists.txt").exists()

    for k in range(20):
        (folder := Path("photos", ["red", "blue"][k % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (300 + k, 200), folder.name).save(folder / f"{k}.jpg")
    assert json.loads(run(sprat, "train", "photos", "--size", "16", "--json"))["accuracy"] == 1

    refused = subprocess.run([sprat, "search", installed / "tasks/sample"], capture_output=True)
    assert b"pip install" in refused.stderr and b"Traceback" not in refused.stderr


@pytest.mark.parametrize("job", JOBS)
def test_the_readmes_job_ends_in_c_that_passes_its_self_test(job, install):
    section = re.search(rf"(?s)### {job}\n.*?\n##", (ROOT / "README.md").read_text("utf-8"))[0]
    ((language, code),) = blocks(section)
    write_files_named_in(code)
    if language == "python":
        run(install / "python", "-c", code)
    else:
        for words in command_lines(language, code):
            run_installed(install, words)

    (source,) = Path("firmware").glob("*.c")
    Path("main.c").write_text(SELF_TEST.replace("NAME", source.stem.upper()).replace("name", source.stem))
    run_here("gcc", ".", "-std=c11", "-Ifirmware", "main.c", source)


def run_installed(programs, words):
    match words:
        case ["pip", "install", extras]:  # pip keeps the Sprat that is there, and adds what the extra needs
            pip_install(programs, "sprat" + extras.removeprefix("."))
        case ["sprat", "train", *rest]:
            run(programs / "sprat", "train", *rest, "--epochs", "1")
        case [program, *rest]:
            run(programs / program, *rest)


@pytest.mark.parametrize("others", [["aeon>=1.6"], OLDER], ids=["aeon", "older"])
def test_installs_beside_other_packages(wheel, others):
    planned = run(
        sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", *WHEELS, wheel, *others
    )
    assert "sprat-" in planned.splitlines()[-1]
