"""Rules for the project as a whole."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src/sprat"
FLOORS = [
    {"files"},
    {"compiler"},
    {"arrays", "extras"},
    {"kernels"},
    {"randomness", "samples", "tensor_file"},
    {"nn", "data"},
    {"train"},
    {"export"},
    {"tasks", "sklearn"},
    {"__init__"},
    {"cli"},
]
FLOOR_OF = {part: floor for floor, parts in enumerate(FLOORS) for part in parts}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from ([*name, "__init__"][1] for name in names if name[0] == "sprat")


def test_imports_run_downward():
    upward = [
        (str(path.relative_to(PACKAGE)), other)
        for path in PACKAGE.rglob("*.py")
        if not (part := path.relative_to(PACKAGE).parts[0].removesuffix(".py")).startswith("__")
        for other in imported_parts(path)
        if other != part and FLOOR_OF.get(other, FLOOR_OF["__init__"]) >= FLOOR_OF[part]
    ]
    assert not upward


@pytest.mark.parametrize("page", ["README.md", "docs/models-and-training.md", "docs/architecture.md"])
def test_the_code_in_the_docs_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
