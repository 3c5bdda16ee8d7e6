"""The kernel cache never runs code that its source no longer says."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import sprat
from sprat.compiler import Routine, each, slot
from sprat.kernels.activation import Identity, activate

FACTOR = 2.0
SCRIPT = """
import numpy as np
from sprat.compiler import Routine, each, slot
from {module} import helper

def kernel(y, x):
    for at in each(y.shape):
        y[at] = helper(x[at])

Routine(kernel, slot((3,)), slot((3,)))(y := np.zeros(3, np.float32), np.ones(3, np.float32))
print(y[0])
"""


def printed(folder, script):
    (folder / "script.py").write_text(script)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "SPRAT_CACHE": str(folder / "cache")}
    command = [sys.executable, "script.py"]
    return float(subprocess.check_output(command, cwd=folder, env=environment, text=True))


def run(kernel, *settings):
    y = np.zeros(3, np.float32)
    Routine(kernel, slot((3,)), slot((3,)), *settings)(y, np.ones(3, np.float32))
    return y[0]


def test_an_edited_helper_in_another_file(tmp_path):
    for factor in 2, 3:
        (tmp_path / "helpers.py").write_text(f"def helper(x):\n    return x * {factor}.0\n")
        assert printed(tmp_path, SCRIPT.format(module="helpers")) == factor


def scale(y, x):
    for at in each(y.shape):
        y[at] = x[at] * FACTOR


def test_a_global_that_changes_in_the_same_process(monkeypatch):
    assert run(scale) == 2
    monkeypatch.setitem(globals(), "FACTOR", 5.0)
    assert run(scale) == 5


def test_a_users_activation_in_a_built_in_kernel():
    for factor in 2.0, 3.0:

        @dataclass(frozen=True)
        class Scaled(Identity):
            def apply(self, x, factor=factor):
                return x * factor

        assert run(activate, Scaled()) == factor


def test_an_edit_in_a_subfolder_of_the_package(tmp_path):
    package = shutil.copytree(Path(sprat.__file__).parent, tmp_path / "sprat")
    script = SCRIPT.format(module="sprat.kernels.conv.helpers")
    head, rest = script.split("Routine(kernel")
    (package / "kernels/own.py").write_text(head)
    for factor in 2, 3:
        (package / "kernels/conv/helpers.py").write_text(f"def helper(x):\n    return x * {factor}.0\n")
        assert printed(tmp_path, f"from sprat.kernels.own import *\nRoutine(kernel{rest}") == factor
