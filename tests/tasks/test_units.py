"""The units and the sample rate that a model keeps for its firmware."""

import json

import numpy as np
import pytest

from sprat.tasks.recipes.input_notes import describe_input
from sprat.tasks.sources.given import parts_of
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.reread import read_as

READINGS = np.random.default_rng(0).normal(size=(2, 200, 2)).round(3).tolist()


def log(folder, head, cells="{},{}", step=20):
    for label, rows in zip(("up", "down"), READINGS, strict=True):
        lines = [f"{k * step},{cells.format(*row)}" for k, row in enumerate(rows)]
        (folder / f"{label}.csv").write_text("\n".join([head, *lines]), "utf-8")
    return folder


def described(data, **options):
    return describe_input(parts_of(data, None, DataOptions(**options), 0).schema)


@pytest.mark.parametrize(
    ("head", "cells", "units"),
    [
        ("time_ms,acc_x (m/s^2),gyro_x [°/s]", "{},{}", ["m/s^2", "°/s"]),
        ("time_ms,acc_x_mg,gyro_x_dps", "{},{}", ["mg", "dps"]),
        ("time_ms,acc_x,gyro_x\nms,[g],rad/s", "{},{}", ["g", "rad/s"]),
        ("time_ms,acc_x,gyro_x", "{} g,{}", ["g", ""]),
        ("time_ms,color_g,side (left)", "{},{}", None),
    ],
)
def test_what_files_say(head, cells, units, tmp_path):
    facts = described(log(tmp_path, head, cells), window=16)
    assert (facts.get("units"), facts["rate"]) == (units, 50)


def test_edge_impulse_names_its_units(tmp_path):
    sensors = [{"name": "accX", "units": "m/s2"}, {"name": "gyrX", "units": "deg/s"}]
    for label, rows in zip(("up", "down"), READINGS, strict=True):
        payload = {"interval_ms": 16, "sensors": sensors, "values": rows}
        (tmp_path / f"{label}.json").write_text(json.dumps({"payload": payload}))
    facts = described(tmp_path, window=16)
    assert (facts["units"], facts["rate"]) == (["m/s2", "deg/s"], 62.5)


def test_what_the_user_states(tmp_path):
    """The clock counts in an unknown unit, and the same files still fit the model afterwards."""
    options = DataOptions(window=16, units=["g", "rad/s"], rate=50)
    schema = parts_of(log(tmp_path, "timestamp,acc_x,gyro_x"), None, options, 0).schema
    facts = describe_input(schema)
    assert (facts["units"], facts["rate"]) == (["g", "rad/s"], 50)
    assert len(read_as(schema, tmp_path, labels=True, part="test"))
    arrays = described((np.reshape(READINGS, (40, 10, 2)), np.arange(40) % 2), units="g", rate=100)
    assert (arrays["units"], arrays["rate"]) == (["g", "g"], 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": ["g", "g", "g"]}, "3 units, but a sample has 2 channels"),
        ({"rate": 100}, "clock runs at 50 Hz, not 100"),
        ({"rate": 0}, "rate must be"),
    ],
)
def test_statements_that_cannot_be_true(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        described(log(tmp_path, "time_ms,acc_x,gyro_x"), window=16, **options)
