"""The package as users get it: in a new environment, with no extras, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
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
@pytest.mark.parametrize("version", ["3.11", "3.15"])
def test_trains_and_exports(version, source, request, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    need(*["git"] * (source == "git"))
    run(interpreter(version), "-m", "venv", tmp_path / "env")
    python, sprat = tmp_path / "env/bin/python", tmp_path / "env/bin/sprat"
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(python, "-m", "pip", "install", "-q", "--no-compile", *WHEELS, package)

    assert json.loads(run(sprat, "train", "--json", cwd=tmp_path))["accuracy"] > 0.9
    run(sprat, "export", "model.safetensors", "--format", "c", "--out", "c", "--name", "motion", cwd=tmp_path)
    assert "int motion_predict(" in (tmp_path / "c/motion.c").read_text()
    for k in range(20):
        (folder := tmp_path / "photos" / ["red", "blue"][k % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (300 + k, 200), folder.name).save(folder / f"{k}.jpg")
    assert json.loads(run(sprat, "train", "photos", "--size", "16", "--json", cwd=tmp_path))["accuracy"] == 1
    installed = Path(run(python, "-c", "import sprat; print(sprat.__file__)", cwd=tmp_path).strip()).parent
    assert installed.is_relative_to(tmp_path) and (installed / "py.typed").exists()
    refused = subprocess.run([sprat, "search", installed / "tasks/sample"], cwd=tmp_path, capture_output=True)
    assert b'.[search]"' in refused.stderr and b"Traceback" not in refused.stderr


@pytest.mark.parametrize("others", [["aeon>=1.6"], OLDER], ids=["aeon", "older"])
def test_installs_beside_other_packages(wheel, others):
    planned = run(
        sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", *WHEELS, wheel, *others
    )
    assert "sprat-" in planned.splitlines()[-1]
