import collections
import dataclasses
import functools
import random
from pathlib import Path

import numpy as np
import pytest

from sprat import nn
from sprat.data.loading.held import generators, open_file

GLOBAL = np.random.default_rng(0)


class Calls:
    def __init__(self, function):
        self.function, self.noise = function, np.random.default_rng(0).random(3)

    def __getitem__(self, index):
        return self.function()


def test_generators_are_found_in_globals_and_closures():
    enclosed = random.Random(0)
    found = generators(Calls(lambda: GLOBAL.random() + enclosed.random() + random.SystemRandom().random()))
    assert GLOBAL in found and enclosed in found


@dataclasses.dataclass(slots=True)
class Slotted:
    part: object


def with_keyword_default(part):
    return lambda *, part=part: part


@pytest.mark.parametrize(
    "hidden",
    [
        Slotted,
        lambda part: functools.partial(print, part),
        with_keyword_default,
        lambda part: [*[{"box": [number]} for number in range(20_000)], [[[part]]]],
        lambda part: np.array([None, Slotted(part)]),
        lambda part: collections.deque([part]),
    ],
)
def test_files_and_generators_are_found_wherever_they_are_held(hidden):
    rng = np.random.default_rng(0)
    with Path(__file__).open() as file:
        assert open_file(Slotted(hidden(file))) is not None
    assert any(found is rng for found in generators(Slotted(hidden(rng))))
    assert open_file(Slotted(hidden(7))) is None


def test_objects_that_answer_for_any_attribute_are_searched_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(3))
    with np.load(tmp_path / "a.npz") as arrays:
        assert open_file(Slotted(arrays)) is not None
    teacher = nn.MLP([600, 900, 3])
    teacher.predict(np.ones((1, 600)))
    assert open_file(Slotted(teacher)) is None
