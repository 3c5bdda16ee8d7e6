import contextlib
import random
import sqlite3
import sys
import time

import numpy as np
import pytest

from sprat.data.shared_state import has_shared_state


def log():
    return sys.stdin


class Calls:
    def __init__(self, function):
        self.function, self.noise = function, np.random.default_rng(0).random(3)

    def __getitem__(self, index):
        return self.function()


def test_files_and_connections_are_found_in_globals_and_closures():
    assert has_shared_state(Calls(lambda: log().readline()))
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        assert has_shared_state(Calls(lambda: connection.execute("select 1")))


@pytest.mark.parametrize(
    "draw", [np.random.default_rng(0).random, lambda: np.random.rand(), lambda: random.random()]
)
def test_generators_are_found(draw):
    assert has_shared_state(Calls(draw))


def test_plain_computing_and_waiting_may_use_threads():
    assert not has_shared_state(Calls(lambda: (time.sleep(0), np.fft.rfft(np.ones(8)))))
