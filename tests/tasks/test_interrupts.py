"""Ctrl-C ends the command without a traceback, whenever it comes."""

import subprocess
import sys

import pytest

SCRIPT = """
import runpy, signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise {raised} from error

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
sys.argv[1:] = "profile", "missing.csv"
{start}
"""
STARTS = "runpy.run_module('sprat', run_name='__main__')", "from sprat.cli import main; main()"


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(("module", "raised"), [("click", "KeyboardInterrupt"), ("numpy", "ImportError")])
def test_while_modules_load(module, raised, start):
    code = SCRIPT.format(module=module, raised=raised, start=start)
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")


def test_a_running_command_gets_to_clean_up():
    code = """
import signal, sys
from sprat.cli import main, profile

def interrupted(*_):
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        print("cleaned up")

signal.signal(signal.SIGINT, signal.default_int_handler)
profile.open_dataset, sys.argv[1:] = interrupted, ("profile", ".")
main()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (130, "cleaned up\n", "")
