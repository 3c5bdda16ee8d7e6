"""Real files, cell for cell, against pandas told exactly how each one is written."""

import tarfile

import numpy as np
import pytest
from tables.helpers import inputs, names

from sprat.data import read_recordings, read_table
from sprat.data.tables import read_like

# The columns that are not measurements, the sample rate, and what pandas needs to be told.
LOGS = {
    "arduino/punch.csv": ([], None, {}),
    "arduino/upper_cut.csv": ([], None, {}),
    "phyphox_raw_data.csv": ([0], 100, {}),
    "phyphox_bom/jumping.csv": ([0], 100, {}),
    "phyphox_bom/walking.csv": ([0], 100, {}),
    "xsens.txt": ([0], None, {"sep": "\t", "skiprows": 4, "index_col": False}),
    "yei.txt": ([0], 110, {"skiprows": 1, "header": None}),
    "ngimu_sensors.csv": ([0], 50, {}),
    "actigraph.csv": ([0], 1, {"skiprows": 10}),
    "air_quality.csv": ([0, 1], 1 / 3600, {"sep": ";", "decimal": ",", "usecols": range(15)}),
    "occupancy.txt": ([0], 1 / 60, {}),
    "sensor_logger.csv": ([0, 1], 100, {}),
    "phyphox_semicolon.csv": ([0], 100, {"sep": ";"}),
    "metawear.csv": ([0, 1, 2], 100, {}),
    "voltage_tab_decimal_comma.csv": ([0], 150, {"sep": "\t", "decimal": ","}),
}
ADULT = {"header": None, "skipinitialspace": True, "na_values": "?"}
TABLES = {
    "iris.csv": (4, [], {"header": None}),
    "penguins.csv": ("species", [], {}),
    "penguins_raw.csv": ("Species", ["Sample Number", "Individual ID", "Date Egg"], {}),
    "winequality-red.csv": ("quality", [], {"sep": ";"}),
    "winequality-white.csv": ("quality", [], {"sep": ";"}),
    "adult-train.csv": (14, [], ADULT),
    "adult-test.csv": (14, [], ADULT),
}


@pytest.fixture(scope="module")
def find(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    for name in "device-files", "device-files-no-licence", "tabular", "imu/magic-wand-edge-impulse":
        with tarfile.open(real_data / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return lambda name: next(folder.rglob(name))


@pytest.mark.parametrize("name", LOGS)
def test_logs(find, name):
    import pandas as pd

    others, rate, options = LOGS[name]
    frame = pd.read_csv(find(name), **options).dropna(how="all")
    frame = frame.drop(columns=frame.columns[others])
    dataset = read_recordings(find(name), window=1)
    np.testing.assert_array_equal(inputs(dataset)[:, 0], frame.to_numpy(np.float32))
    assert "header" in options or dataset.schema["columns"] == list(frame.columns)
    assert dataset.schema["sample_rate"] == (rate and pytest.approx(rate, rel=0.01))
    assert not any("gaps" in note for note in dataset.notes)


@pytest.mark.parametrize("name", TABLES)
def test_tables(find, name):
    import pandas as pd

    label, others, options = TABLES[name]
    frame = pd.read_csv(find(name), **options).drop(columns=others)
    dataset = read_table(find(name), label)
    assert names(dataset) == frame.pop(label).tolist()
    numbers = frame.select_dtypes("number").astype(np.float32)
    words = frame.drop(columns=numbers.columns).fillna("(missing)")
    expected = pd.concat(
        [numbers.fillna(numbers.median()), *(pd.get_dummies(words[[c]], prefix_sep="=") for c in words)],
        axis=1,
    ).rename(columns=str)
    assert sorted(expected.columns) == sorted(dataset.schema["features"])
    np.testing.assert_array_equal(inputs(dataset), expected[dataset.schema["features"]].to_numpy(np.float32))


def test_the_adult_test_file_has_the_same_classes(find):
    test = read_like(read_table(find("adult-train.csv"), -1).schema, find("adult-test.csv"))
    assert np.bincount(test.class_labels()).tolist() == [12_435, 3_846]


def test_sensor_sets(find, real_data):
    assert np.bincount(read_recordings(find("arduino"), window=119, step=119).class_labels()).tolist() == [
        17,
        18,
    ]
    wand = read_recordings(find("magic-wand"))
    assert (len(wand), wand[0][0].shape, wand.schema["sample_rate"]) == (648, (150, 6), 100)
    hapt = read_recordings(real_data / "imu/hapt_train.csv.xz", window=128, label="activity", group="subject")
    assert (len(hapt), len(read_like(hapt.schema, real_data / "imu/hapt_test.csv.xz"))) == (7415, 2996)


def test_real_tables_keep_every_input_and_get_no_group(real_data, tmp_path):
    with tarfile.open(real_data / "tables.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    tables = {path.stem: read_table(path, "target") for path in tmp_path.rglob("*.csv")}
    assert len(tables) == 12 and not any(table.schema["left_out"] for table in tables.values())
    kinds = {name: table.split()[1].split_kind for name, table in tables.items()}
    assert kinds == dict.fromkeys(tables, "random") | {"boston": "time"}  # its rows go town by town
