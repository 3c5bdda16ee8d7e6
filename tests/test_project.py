"""Rules for the project as a whole."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src/sprat"
FLOORS = [
    {"files"},
    {"compiler"},
    {"arrays", "extras"},
    {"kernels"},
    {"randomness", "samples", "tensor_file"},
    {"data", "graph", "rates"},
    {"by_name", "ops"},
    {"nn"},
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


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those only for annotations count too."""
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    needs = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                inner = [f"{node.module}.{alias.name}" for alias in node.names]
                needs[name] |= {module if module in paths else node.module for module in inner}
    graphlib.TopologicalSorter(needs).prepare()
