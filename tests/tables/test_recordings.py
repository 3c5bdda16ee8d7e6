"""In these logs x is the row's number, so a window shows which rows it holds."""

import pickle

import numpy as np
import pytest
from tables.helpers import inputs, names, table

from sprat.data import DataLoader, read_recordings
from sprat.data.tables import Origin, read_like
from sprat.data.tables.meaning.columns import find_triads


def log(count, first=0, step=10, header="timestamp,x,y,z"):
    return table(header, [(k * step, first + k, 0.5, -1) for k in range(count)])


def timed(times, name="time"):
    return table(f"{name},x", [(time, k) for k, time in enumerate(times)])


def firsts(dataset):
    x = inputs(dataset)[:, :, 0]
    assert (np.diff(x) == 1).all()
    return x[:, 0].tolist()


def rows_of(dataset):
    return set(inputs(dataset)[:, :, 0].ravel().tolist())


@pytest.mark.parametrize(
    "files",
    [
        ["up.1.csv", "up.2.csv", "down.a.b.csv"],
        ["up/1.csv", "up/day/2.txt", "down/1.CSV"],
        ["training/up.1.csv", "testing/up.2.csv", "training/down.1.csv"],
    ],
)
def test_files_of_equal_length_are_samples(write, tmp_path, files):
    paths = [write(log(5, 100 * k), name) for k, name in enumerate(files)]
    for junk in "README.txt", ".hidden.csv", "__MACOSX/up.csv", ".ipynb_checkpoints/up.csv", "info.json":
        write("junk", junk)
    dataset = read_recordings(tmp_path)
    found = zip(firsts(dataset), names(dataset), dataset.origins(), strict=True)
    assert sorted(found) == [
        (100 * k, n, Origin(str(paths[k]), 2)) for k, n in enumerate(["up", "up", "down"])
    ]
    assert dataset.schema["sample_shape"] == [5, 3]
    assert dataset.schema["left_out"] == {"timestamp": "a time"}


def test_files_of_other_lengths_need_a_window(write, tmp_path):
    write(log(5), "a.csv")
    write(log(9, 100), "b.csv")
    with pytest.raises(ValueError, match=r"5 rows from .*a\.csv.* 9 from .*b\.csv.*window="):
        read_recordings(tmp_path)
    dataset = read_recordings(tmp_path, window=4)
    assert (firsts(dataset), names(dataset)) == ([0, 100, 102, 104], ["a", "b", "b", "b"])
    with pytest.raises(ValueError, match=r"No window fits the classes 'a'.*one class is left"):
        read_recordings(tmp_path, window=6)
    with pytest.raises(ValueError, match="longest unbroken stretch has 9"):
        read_recordings(tmp_path, window=10)


def test_axes_are_matched_by_name(write, tmp_path):
    write("x,y,z\n1,2,3\n", "a.csv")
    write("Z;Y;X\n3;2;1\n", "b.csv")
    assert inputs(read_recordings(tmp_path)).tolist() == [[[1, 2, 3]]] * 2
    write("x,y\n1,2\n", "c.csv")
    with pytest.raises(ValueError, match=r"c\.csv has no column 'z'"):
        read_recordings(tmp_path)


@pytest.mark.parametrize("many_pieces", [False, True])
def test_windows_cross_nothing(write, request, many_pieces):
    if many_pieces:
        request.getfixturevalue("small_pieces")
    rows = [[k + 50 * (k >= 215), k, "pq"[k >= 45], 1 + (k >= 95), "ab"[k >= 165]] for k in range(400)]
    rows[265][1] = rows[316][4] = ""
    rows.insert(367, ["t", "x", "who", "trial", "activity"])
    dataset = read_recordings(write(table("t,x,who,trial,activity", rows)), window=20, step=20, group="who")
    stretches = [(0, 45), (45, 95), (95, 165), (165, 215), (215, 265), (266, 316), (317, 367), (367, 400)]
    expected = [row for start, stop in stretches for row in range(start, stop - 19, 20)]
    assert firsts(dataset) == expected
    assert names(dataset) == ["ab"[row >= 165] for row in expected]
    assert dataset.schema["columns"] == ["x"]
    assert [what in " ".join(dataset.notes) for what in ("gaps", "missing value", "no label")] == [True] * 3


def test_windows_are_views_and_batch_as_they_index(write):
    dataset = read_recordings(write(log(3000)), window=500, step=1)
    assert np.shares_memory(dataset[0][0], dataset[1][0])
    assert not dataset[0][0].flags.writeable
    x, y = next(iter(DataLoader(dataset, 3)))
    assert (x.tolist(), x.dtype, y.dtype) == (
        [dataset[k][0].tolist() for k in range(3)],
        np.float32,
        np.int64,
    )
    assert len(pickle.dumps(dataset)) < 200_000


@pytest.mark.parametrize(
    ("name", "form", "rate"),
    [
        ("Time (s)", lambda k: k / 50, 50),
        ("millis", lambda k: k * 20 + k % 3, 50),
        ("time", lambda k: 1_700_000_000_000_000_000 + k * 20_000_000, 50),
        ("when", lambda k: f"2024-03-01T10:00:{k / 50:06.3f}+05:30", 50),
        ("when", lambda k: f"01/03/2024 10:00:{k // 10:02}", 10),
        ("clock", lambda k: f"10:{k // 60:02}:{k % 60:02}", 1),
        ("counter", lambda k: k, None),
    ],
)
def test_clocks_show_their_rate_and_gaps(write, name, form, rate):
    dataset = read_recordings(
        write(timed(map(form, [*range(110), *range(400, 500)]), name)), window=50, step=50
    )
    assert firsts(dataset) == [0, 50, 110, 160]
    assert dataset.schema["sample_rate"] == (rate and pytest.approx(rate, rel=0.01))


def test_jitter_and_rounding_are_no_gaps(write):
    jittery = np.cumsum(np.random.default_rng(0).uniform(2, 30, 600))
    in_packets = [k // 3 * 30 + k % 3 for k in range(600)]
    for times in jittery, in_packets, np.round(np.arange(600) * 1.2), [f"{k / 40:.2g}" for k in range(600)]:
        assert len(read_recordings(write(timed(times)), window=600)) == 1
    assert len(read_recordings(write(timed(in_packets)), window=3, step=1, max_gap=5)) == 200


def test_another_rate_is_caught(write, tmp_path):
    write(log(40), "set/a.1.csv")
    write(log(40, step=10.2), "set/b.1.csv")
    schema = read_recordings(tmp_path / "set").schema
    slow = write(log(40, step=20), "set/b.2.csv")
    with pytest.raises(ValueError, match=r"sample rate differs.* 50 Hz from .*b\.2\.csv"):
        read_recordings(tmp_path / "set")
    with pytest.raises(ValueError, match=r"50 Hz from .*b\.2\.csv.*training data"):
        read_like(schema, slow)
    assert len(read_like(schema, slow, rate_tolerance=2)) == 1
    assert len(read_like(schema, write(log(40, step=0.01, header="time,x,y,z")))) == 1
    assert "could not be checked" in read_like(schema, write("x,y,z\n" + "1,2,3\n" * 40)).notes[0]


def test_empty_lines_divide_equal_captures_only(write):
    def captures(*ends):
        return write("x\n" + "".join(f"{k}\n" + "\n" * (k + 1 in ends) for k in range(30)))

    assert firsts(read_recordings(captures(10, 20, 30))) == [0, 10, 20]
    assert firsts(read_recordings(captures(10, 20, 30), window=8)) == [0, 10, 20]
    assert firsts(read_recordings(captures(9, 20), window=10, step=10)) == [0, 10, 20]


def test_one_column_with_decimal_commas(write):
    assert inputs(read_recordings(write("volts\n0,5\n-1,25\n2,75\n"))).ravel().tolist() == [0.5, -1.25, 2.75]


@pytest.mark.parametrize("cell", ["about 0.5", "#SPILL!", "inf"])
def test_a_spoilt_first_value_is_not_taken_for_the_name(write, cell):
    log = read_recordings(write(table("volts", [[cell], *([k / 7] for k in range(30))])))
    assert (log.schema["columns"], log[0][0].shape) == (["volts"], (30, 1))
    assert "1 damaged line" in log.notes[0] and "line 2" in log.notes[0]


def test_a_target_is_that_of_the_last_row(write):
    path = write(table("x,speed", [(k, k / 4) for k in range(30)]))
    dataset = read_recordings(path, window=10, step=10, label="speed")
    assert (dataset.classes, [dataset[k][1] for k in range(3)]) == (None, [2.25, 4.75, 7.25])


@pytest.mark.parametrize(
    ("header", "unit", "group", "rule"),
    [
        ("x,who,activity", 200, "who", "by group (who): 1 of 5"),
        ("x,subject,activity", 200, None, "by group (subject): 1 of 5"),
        ("x,session,activity", 200, None, "by recording (session): 1 of 5"),
        ("x,gain,activity", 100, None, "by recording: 2 of 10"),
    ],
)
def test_units_stay_on_one_side(write, header, unit, group, rule):
    path = write(
        table(header, [(k, k // 200 / (1 + ("gain" in header)), "ab"[k // 100 % 2]) for k in range(1000)])
    )
    train, test = read_recordings(path, window=20, step=5, label="activity", group=group).split()
    units = [{row // unit for row in rows_of(part)} for part in (*train.split(), test)]
    assert sum(map(len, units)) == 1000 // unit
    assert set(names(test)) == {"a", "b"}
    assert test.rule == train.rule == f"{rule} are held out"


def test_a_class_with_one_recording_is_split_by_time_with_a_gap(write, tmp_path):
    write(log(1000), "a.csv")
    write(log(1000, 2000), "b.csv")
    train, test = read_recordings(tmp_path, window=20, step=3).split()
    assert test.rule.startswith("by time")
    for first, second in (train, test), train.split():
        early, late = (np.array(sorted(rows_of(part))) for part in (first, second))
        assert np.abs(early[:, None] - late).min() > 20
        assert np.bincount(second.class_labels()) == pytest.approx([len(first) / 8] * 2, rel=0.1)
    write(log(1000, 4000), "b.2.csv")
    train, test = read_recordings(tmp_path, window=20, step=3).split()
    assert test.rule.startswith("by recording, and by time for 1")
    assert {row // 2000 for row in rows_of(train)} & {row // 2000 for row in rows_of(test)} == {0}


def test_overlapping_windows_that_cannot_be_parted_are_refused(write):
    with pytest.raises(ValueError, match="too little data"):
        read_recordings(write(log(30)), window=20, step=2).split()


def test_train_val_and_test_folders_are_honoured(write, tmp_path):
    for k, part in enumerate(["train", "val", "test"]):
        write(log(4, k), f"{part}/a/1.csv")
    rest, test = read_recordings(tmp_path).split()
    assert [firsts(part) for part in (*rest.split(), test)] == [[0], [1], [2]]


def test_takes_of_two_classes_in_a_folder_named_as_one(write, tmp_path):
    for name in "old/walk/1", "old/run/1", "run/walk_3", "run/run_3", "walk/run_1", "walk/run_2":
        write("x,y\n0.5,1.5\n2.5,0.5\n", f"{name}.csv")
    schema = read_recordings(tmp_path / "old").schema
    assert names(read_like(schema, tmp_path / "run", labels=True)) == ["run", "walk"]
    assert names(read_like(schema, tmp_path / "walk", labels=True)) == ["walk", "walk"]


def test_reading_again(write, tmp_path):
    import pandas as pd

    write(log(4), "set/a.csv")
    write(log(4), "set/b.csv")
    schema = read_recordings(tmp_path / "set").schema
    other = read_like(schema, write("Z,Y,X\n" + "3,2,1\n" * 9, "b.7.csv"), labels=True)
    assert (inputs(other).tolist(), other.class_labels().tolist()) == ([[[1, 2, 3]] * 4] * 2, [1, 1])
    assert not read_like(schema, write(log(4), "new.csv")).has_labels
    with pytest.raises(ValueError, match="Unknown classes 'new'"):
        read_like(schema, tmp_path / "new.csv", labels=True)
    frame = read_like(schema, pd.read_csv(write(log(8))))
    assert (firsts(frame), [origin.line for origin in frame.origins()]) == ([0, 4], [0, 4])


@pytest.mark.parametrize(
    ("columns", "triads"),
    [
        ("aX aY aZ gZ gY gX", [[0, 1, 2], [5, 4, 3]]),
        ("gyro_x gyro_y gyro_z temp", [[0, 1, 2]]),
        ("xacc yacc zacc", [[0, 1, 2]]),
        ("x1 y1 z1 x2 y2", [[0, 1, 2]]),
        ("gyrox gyroy gyroz max", [[0, 1, 2]]),
        ("qw qx qy qz", []),
    ],
)
def test_triads(columns, triads):
    assert find_triads(columns.split()) == triads


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ending", ["", "Z", "+01:00"])
@pytest.mark.parametrize("stray", [None, "", "oops", "2024-13-01T00:00:14"])
def test_iso_times_and_unreadable_ones(write, ending, stray):
    times = [
        f"{time}{ending}"
        for time in np.datetime64("2024-01-31T23:59:55") + np.arange(900) * np.timedelta64(20, "ms")
    ]
    times[700] = times[700] if stray is None else stray
    dataset = read_recordings(write(timed(times)), window=900)
    assert (len(dataset), dataset.schema["sample_rate"]) == (1, pytest.approx(50, rel=1e-3))
