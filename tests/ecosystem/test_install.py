"""The package as users get it: in a new environment, with no extras, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from needs import lack, need

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")][0]
    return found or lack(f"Python {version} is not installed.")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("sprat-*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_trains_and_exports(version, source, request, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    need(*["git"] * (source == "git"))
    run(interpreter(version), "-m", "venv", "--without-pip", tmp_path / "env")
    python, sprat = tmp_path / "env/bin/python", tmp_path / "env/bin/sprat"
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", package)

    assert json.loads(run(sprat, "train", "--json", cwd=tmp_path))["accuracy"] > 0.9
    run(sprat, "export", "model.safetensors", "--format", "c", "--out", "c", "--name", "motion", cwd=tmp_path)
    assert "int motion_predict(" in (tmp_path / "c/motion.c").read_text()
    installed = Path(run(python, "-c", "import sprat; print(sprat.__file__)", cwd=tmp_path).strip()).parent
    assert installed.is_relative_to(tmp_path) and (installed / "py.typed").exists()
    refused = subprocess.run([sprat, "search", installed / "tasks/sample"], cwd=tmp_path, capture_output=True)
    assert b'.[search]"' in refused.stderr and b"Traceback" not in refused.stderr
