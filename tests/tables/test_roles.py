"""Columns are known by their values, whatever they are called."""

import numpy as np
import pandas as pd
import pytest
from tables.helpers import inputs, names

from sprat.data import read_recordings, read_table
from sprat.data.tables import read_like
from sprat.data.tables.meaning.labels import task_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def frame(x, y, **more):
    return pd.DataFrame({f"m{k}": column for k, column in enumerate(np.round(x, 3).T)} | more | {"y": y})


def sides(dataset, of):
    """Of the test part, and of the two parts that the rest splits into."""
    rest, test = dataset.split()
    return [set(of[part.indices].tolist()) for part in (test, *rest.split())]


@pytest.mark.parametrize("form", [lambda u, k: 500 + u, lambda u, k: f"Kuh {u}", lambda u, k: f"a_P{u}_{k}"])
@pytest.mark.parametrize(("likeness", "shares_label"), [(3, True), (3, False), (0, True)])
def test_units_stay_whole_and_are_no_input(rng, form, likeness, shares_label):
    units = rng.permutation(np.repeat(np.arange(40), 5))
    x = likeness * rng.normal(size=(40, 3))[units] + rng.normal(size=(200, 3))
    y = rng.integers(0, 2, 40)[units] if shares_label else rng.integers(0, 2, 200)
    age = rng.integers(2, 30, 40)[units]
    table = read_table(frame(x, y, Tier=list(map(form, units, range(200))), Alter=age), "y")
    assert table.columns == ["m0", "m1", "m2", "Alter"]
    assert sum(map(len, sides(table, units))) == 40
    test = table.split()[1]
    assert (test.split_kind, test.group) == ("group", "Tier")
    assert len(set(zip(test.blocks, units[test.indices], strict=True))) == len(set(test.blocks))
    assert all(
        str(u) in test.block_names[b] or "5" in test.block_names[b]
        for b, u in zip(test.blocks, units[test.indices], strict=True)
    )


@pytest.mark.parametrize(
    ("name", "values", "likeness", "is_group"),
    [
        ("rig", ["M1", "M2"], 2, True),
        ("rig_id", [17, 42], 2, True),
        ("wearer", ["anna", "ben"], 2, True),
        ("arm", ["T1", "T2"], 0.3, False),
        ("type_id", [1, 2], 0.3, False),
        ("sex", ["male", "female"], 2, False),
        ("heated", [0, 1], 2, False),
        ("defect", ["E1", ""], 2, False),
    ],
)
def test_two_values_are_units_only_with_a_sign(rng, name, values, likeness, is_group):
    units = rng.permutation(np.arange(400) % 2)
    x = likeness * np.array([[1, -1, 1], [-1, 1, -1]])[units] + rng.normal(size=(400, 3))
    table = read_table(frame(x, rng.integers(0, 2, 400), **{name: np.array(values)[units]}), "y")
    assert (name not in table.columns, len(set(units[table.split()[1].indices])) == 1) == (is_group,) * 2


def test_the_start_of_an_id_is_found_among_too_many_to_keep(rng, monkeypatch):
    monkeypatch.setattr("sprat.data.tables.reading.collector.MOST_OPTIONAL_TEXTS", 100)
    units = rng.integers(0, 40, 600)
    more = {"Probe": [f"P{unit}-{k}" for k, unit in enumerate(units)], "Satz": [f"{k}x" for k in range(600)]}
    table = read_table(frame(rng.normal(size=(600, 2)), units % 2, **more), "y")
    assert (table.columns, sum(map(len, sides(table, units)))) == (["m0", "m1"], 40)


def test_real_inputs_are_kept_whatever_their_names(rng):
    count = 30_000
    towns = np.arange(count) % 3000
    more = {
        "subject": rng.choice(["art", "bio", "maths", "law", "music", "sport"], count),
        "time": rng.exponential(30, count).round(1),
        "town": [f"town {k}" for k in towns],
    }
    y = rng.normal(size=3000)[towns] + rng.normal(size=count) > 0
    table = read_table(frame(rng.normal(size=(count, 1)), y, **more), "y")
    assert (table.schema["left_out"], table.split()[1].split_kind) == ({}, "random")


@pytest.mark.parametrize("clock", ["date", "calendar", "odometer", "none", "unix"])
@pytest.mark.parametrize("has_classes", [False, True])
def test_the_end_of_a_series_is_tested(rng, clock, has_classes):
    x = np.hstack([rng.normal(size=(300, 3)).cumsum(0), rng.normal(size=(300, 3))])
    y = np.arange(300) // 12 % 2 if has_classes else rng.normal(size=300).cumsum()
    days = pd.date_range("2020-01-01", periods=300)
    more = {
        "date": {"Tag": days.astype(str)},
        "calendar": {"year": days.year, "month": days.month, "day": days.day},
        "odometer": {"km": rng.exponential(40, 300).cumsum()},
        "none": {},
        "unix": {"w": 1_600_000_000 + 3600 * np.arange(300)},
    }[clock]
    order = rng.permutation(300) if clock in ("unix", "calendar") else np.arange(300)
    train, test = read_table(frame(x, y, **more).iloc[order], "y").split()
    assert sorted(order[test.indices]) == list(range(240, 300))
    assert (order[train.indices].max(), test.split_kind) == (235, "time")
    assert order[train.split()[1].indices].min() > order[train.split()[0].indices].max() + 1


@pytest.mark.parametrize("has_ids", [False, True])
def test_repeated_measurements_stay_together_without_a_column_for_their_unit(rng, has_ids):
    units = np.repeat(np.arange(60), 3)
    data = frame(
        rng.normal(size=(60, 4))[units] + rng.normal(0, 0.1, (180, 4)), rng.integers(0, 2, 60)[units]
    )
    data = (
        data.assign(probe=1000 + 10 * units + np.arange(180) % 3).sample(frac=1, random_state=0)
        if has_ids
        else data
    )
    train, test = (set(units[data.index[part.indices]]) for part in read_table(data, "y").split())
    assert not train & test


def test_a_town_that_sets_most_of_a_price_is_an_input(rng):
    towns, doses = rng.integers(0, 100, 1000), np.arange(1000) % 10
    for name, column, effect in (
        ("Ort", [f"o{k}" for k in towns], rng.normal(size=100)[towns]),
        ("Dosis", doses, doses),
    ):
        data = frame(rng.normal(size=(1000, 2)), effect + rng.normal(0, 0.2, 1000), **{name: column})
        assert name in read_table(data, "y").columns


def test_a_split_can_be_asked_for(rng):
    units = np.arange(200) // 5
    data = frame(rng.normal(size=(200, 2)), units % 2, patient=units)
    kinds = [read_table(data, "y", split=split).split()[1].split_kind for split in (None, "time", "random")]
    assert kinds == ["group", "time", "random"]
    with pytest.raises(ValueError, match="group="):
        read_table(data.drop(columns="patient"), "y", split="group").split()
    with pytest.raises(ValueError, match="'group', 'time' or 'random'"):
        read_table(data, "y", split="fair")


def test_over_a_million_copies_stay_together(rng):
    rows = rng.integers(0, 2000, 1_060_000)
    table = read_table(frame(rng.normal(size=(2000, 2))[rows], rng.integers(0, 2, 2000)[rows]), "y")
    train, test = table.split()
    assert not np.isin(rows[test.indices], rows[train.indices]).any()
    assert len(train) + len(test) == len(rows)


def test_a_twin_is_left_out_unless_it_is_asked_for(rng):
    y = rng.integers(0, 2, 100)
    data = frame(rng.normal(size=(100, 2)), y, lebt=np.array(["nein", "ja"])[y])
    assert read_table(data, "y").schema["left_out"] == {"lebt": "restates the label"}
    assert read_table(data, "y", columns=["m0", "lebt"]).columns == ["m0", "lebt"]


@pytest.mark.parametrize(
    "times",
    [
        lambda rng, n: 20 * np.arange(n),
        lambda rng, n: rng.integers(12, 29, n).cumsum(),
        lambda rng, n: np.arange(n) / 50,
        lambda rng, n: np.arange(n) // 5,
    ],
)
@pytest.mark.parametrize("way", [1, -1])
def test_a_clock_is_no_channel_and_sets_the_order(rng, times, way):
    x = rng.normal(size=(240, 3))
    data = frame(x, np.repeat(["a", "b"], 120), f4=times(rng, 240))
    logs = read_recordings(data[::way], label="y", window=20, step=20)
    assert np.allclose(inputs(logs).reshape(240, 3), x, atol=1e-3)
    assert inputs(read_like(logs.schema, data[::-way])).tolist() == inputs(logs).tolist()


@pytest.mark.parametrize("tags", [["acc", "gyro", "mag"], [7, 3, 5]])
@pytest.mark.parametrize("delay", [0, 2])
def test_sensors_that_take_turns_are_side_by_side(rng, tags, delay):
    x = (rng.normal(size=(64, 3, 2)) + np.c_[[0, 20, -9]]).round(3)
    times = (20 * np.arange(64)[:, None] + delay * np.arange(3)).ravel()
    data = frame(x.reshape(-1, 2), np.repeat(["a", "b"], 96), time_ms=times, von=tags * 64)
    logs = read_recordings(data, label="y", window=16, step=16)
    assert np.allclose(inputs(logs), x.reshape(4, 16, 6))
    assert (logs.columns[2], logs.schema["sample_rate"]) == (f"{tags[1]}_m0", 50)
    assert np.allclose(
        inputs(read_like(logs.schema, data[1:].drop(columns="y")))[0, :, 2:], x[:16, 1:].reshape(16, 4)
    )
    with pytest.raises(ValueError, match="has no rows of"):
        read_like(logs.schema, data[::3])


def test_animals_that_take_turns_are_recordings_of_their_own(rng):
    x, cows = rng.normal(size=(40, 6, 2)).round(3), np.tile(np.arange(6), 40)
    data = frame(x.reshape(-1, 2), cows % 2, time=np.arange(240) // 6, collar=[f"c{k}" for k in cows])
    logs = read_recordings(data, label="y", window=40)
    assert np.allclose(inputs(logs), x.transpose(1, 0, 2))
    assert logs.split()[1].group == "collar"


@pytest.mark.parametrize(
    ("draw", "is_ordered", "task"),
    [
        (lambda rng, n: rng.binomial(20, 0.55, n), True, "values"),
        (lambda rng, n: rng.binomial(20, 0.55, n), None, "values"),
        (lambda rng, n: rng.poisson(2, n), True, "values"),
        (lambda rng, n: rng.integers(0, 60, n), True, "values"),
        (lambda rng, n: rng.integers(18, 80, n), None, "values"),
        (lambda rng, n: rng.integers(0, 10, n), True, "classes"),
        (lambda rng, n: rng.integers(1, 38, n), None, "classes"),
        (lambda rng, n: 100 + 7 * rng.integers(0, 37, n), False, "classes"),
        (lambda rng, n: rng.zipf(1.5, n) % 37, False, "classes"),
        (lambda rng, n: rng.integers(0, 1000, n), False, "classes"),
    ],
)
def test_classes_or_values_in_every_format(rng, draw, is_ordered, task):
    y = draw(rng, 4000)
    signal = {True: y[:, None] / y.std(), False: 3 * rng.normal(size=(y.max() + 1, 3))[y], None: 0}[
        is_ordered
    ]
    x = signal + rng.normal(size=(4000, 3))
    assert read_table(frame(x, y), "y").schema["task"] == task_of(y, inputs=x) == task


def test_a_capped_remaining_life_is_a_quantity(rng):
    life = np.tile(np.minimum(np.arange(100)[::-1], 15), 4)
    logs = read_recordings(frame(rng.normal(size=(400, 2)), life), label="y", window=16)
    assert logs.classes is None


@pytest.mark.parametrize(
    ("labels", "shifts", "classes"),
    [
        (["AS", "EU", "NA"], [0, 0, 0], ["AS", "EU", "NA"]),
        (["sit", "walk", "NULL"], [0, 3, 6], ["NULL", "sit", "walk"]),
        (["yes", "no", "NA", "NA"], [0, 3, 0, 3], ["no", "yes"]),
        (["yes", "no", "?"], [0, 3, 6], ["no", "yes"]),
    ],
)
def test_na_is_a_class_only_where_it_looks_like_one(rng, write, labels, shifts, classes):
    kinds = rng.integers(0, len(labels), 300)
    data = frame(rng.normal(size=(300, 2)) + np.array(shifts)[kinds, None], np.array(labels)[kinds])
    table = read_table(path := write(data.to_csv(index=False)), "y")
    assert table.classes == classes
    assert names(read_like(table.schema, path)) == names(table)
    assert labels[2] not in read_table(path, "y", missing=[labels[2]]).classes


def test_a_later_file_may_lack_what_is_left_out(rng, write, tmp_path):
    data = frame(
        rng.normal(size=(60, 2)),
        np.arange(60) % 2,
        note=[f"n{k}x" for k in range(60)],
        row=np.arange(60),
    )
    write(data.to_csv(index=False), "train.csv")
    write(data.drop(columns=["note", "row"]).to_csv(index=False), "test.csv")
    assert [len(part) for part in read_table(tmp_path, "y").split()] == [60, 60]


@pytest.mark.parametrize(("clue", "noise"), [("none", 0.03), ("fraction", 0.5), ("cow_id", 0.5)])
def test_shuffled_units_stay_whole_without_a_plain_id(rng, clue, noise):
    units = rng.permutation(np.repeat(np.arange(40), 5))
    more = {} if clue == "none" else {clue: (rng.permutation(900)[:40] / 100 + 0.001)[units]}
    data = frame(rng.normal(size=(40, 4))[units] + rng.normal(0, noise, (200, 4)), units % 2, **more)
    table = read_table(data, "y")
    assert sum(map(len, sides(table, units))) == 40
    assert table.columns == ["m0", "m1", "m2", "m3", *(["fraction"] * (clue == "fraction"))]


def test_a_fact_about_each_unit_is_an_input_even_if_no_two_share_it(rng):
    units = np.arange(120) // 10
    x = rng.normal(size=(12, 3))[units] + rng.normal(0, 0.1, (120, 3))
    table = read_table(frame(x, units % 2, Tier=units, Alter=rng.permutation(60)[units] + 20), "y")
    assert list(table.schema["left_out"]) == [table.split()[1].group] == ["Tier"]


@pytest.mark.parametrize("clock", ["odometer", "calendar"])
def test_a_shuffled_series_is_put_in_order_under_any_names(rng, clock):
    days = pd.date_range("2020-01-01", periods=300)
    more = {"dd": days.day, "mm": days.month, "rok": days.year}
    more = more if clock == "calendar" else {"km": rng.exponential(40, 300).cumsum()}
    x, order = rng.normal(size=(300, 5)).cumsum(0), rng.permutation(300)
    test = read_table(frame(x[:, 1:], x[:, 0], **more).iloc[order], "y").split()[1]
    assert sorted(order[test.indices]) == list(range(240, 300))


@pytest.mark.parametrize("kind", ["run", "patient", "reaction time", "precise", "species", "blobs", "line"])
def test_look_alikes_keep_their_inputs_and_a_random_split(rng, kind):
    x, y, kinds = rng.normal(size=(300, 3)), rng.integers(0, 2, 300), np.arange(300) // 100
    data = {
        "run": frame(x, y, run=rng.integers(1, 11, 300)),
        "patient": frame(x, y, patient=rng.integers(0, 2, 300)),
        "reaction time": frame(x, y, **{"reaction time": np.sort(rng.lognormal(size=300))}),
        "precise": frame(x, x[:, 0] + rng.normal(0, 0.005, 300)),
        "species": frame(x + 6 * kinds[:, None], y, species=np.array(["p", "q", "r"])[kinds]),
        "blobs": frame(x / 50 + rng.normal(size=(20, 3))[np.arange(300) % 20], np.arange(300) % 20),
        "line": frame(x[:, :1] * [1, 2, 3] + x / 1000, x[:, 0] > 0),
    }[kind]
    table = read_table(data, "y")
    assert (table.schema["left_out"], table.split()[1].split_kind) == ({}, "random")


def test_gaps_hide_no_twin(rng):
    y = rng.integers(0, 3, 200)
    twin = np.where(rng.random(200) < 0.1, np.nan, y * 10)
    assert read_table(frame(rng.normal(size=(200, 2)), y, q=twin), "y").columns == ["m0", "m1"]


def test_a_jittery_clock_and_a_spreadsheets_days_keep_the_rate(rng):
    data = frame(rng.normal(size=(240, 2)), np.repeat(["a", "b"], 120))
    steps = rng.uniform(0.5, 1.5, 240) + np.repeat([-0.04, 0.04], 120)
    schema = read_recordings(data.assign(time_s=steps.cumsum()), label="y", window=20).schema
    assert schema["sample_rate"] == pytest.approx(1, rel=0.1)
    serial = read_recordings(data.assign(time=45306.4 + np.arange(240) / 86400), label="y", window=20)
    assert serial.schema["sample_rate"] == pytest.approx(1, rel=1e-4)
    assert len(read_like(serial.schema, data.assign(time=np.arange(240)))) == 22


@pytest.mark.parametrize("drifts", [True, False])
def test_shops_that_share_their_dates_are_series_only_if_each_drifts(rng, drifts):
    x = rng.normal(size=(60, 5, 4))
    x = ((x.cumsum(0) if drifts else x) + rng.normal(0, 20, (5, 4))).reshape(300, 4)
    days = pd.date_range("2020-01-01", periods=60).astype(str).repeat(5)
    data = frame(x[:, 1:], x[:, 0], shop=list("pqrst") * 60, Tag=days)
    assert read_table(data, "y").split()[1].split_kind == ("time" if drifts else "random")


@pytest.mark.parametrize("form", ["{}00{}", "{}.{}", "{}0{}X"])
def test_the_first_digits_of_an_id_may_be_its_unit(rng, write, form):
    units = np.arange(180) // 6
    ids = [form.format(100 + unit, k % 6 + 1) for k, unit in enumerate(units)]
    data = frame(rng.normal(size=(30, 4))[units] + rng.normal(0, 0.5, (180, 4)), units % 2, Probe=ids)
    order = rng.permutation(180)
    table = read_table(write(data.iloc[order].to_csv(index=False)), "y")
    assert (sum(map(len, sides(table, units[order]))), table.split()[1].split_kind) == (30, "group")


def test_a_clock_may_end_as_an_axis_does(rng):
    data = frame(rng.normal(size=(80, 2)), np.repeat(["a", "b"], 40), delay=20 * np.arange(80))
    assert read_recordings(data, label="y", window=20).columns == ["m0", "m1"]


@pytest.mark.parametrize(
    "axes", [(range(10), range(12), [0, 0.5, 1]), [range(1, 21)] * 2, [np.linspace(-1, 1, 15)] * 2]
)
def test_a_sweep_of_settings_keeps_them_and_its_random_split(rng, axes):
    x = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
    table = read_table(frame(x, np.sin(x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, len(x))), "y")
    assert (len(table.columns), table.split()[1].split_kind) == (len(axes), "random")


def test_settings_that_the_target_follows_stay_beside_a_measurement(rng):
    x = np.stack(np.meshgrid(range(12), range(10), range(4), indexing="ij"), -1).reshape(-1, 3)
    table = read_table(frame(x, x @ [2, 1, 0] + rng.normal(size=480), air=rng.normal(size=480)), "y")
    assert table.columns == ["m0", "m1", "m2", "air"]


AMOUNTS = {
    "skewed": lambda rng: rng.lognormal(13, 1, 300).round(),
    "humped": lambda rng: rng.normal(10**6, 10**5, 300).round(),
    "with ties": lambda rng: rng.integers(0, 3000, 300),
    "price": lambda rng: rng.choice(10**6, 300, replace=False),
}


@pytest.mark.parametrize("name", AMOUNTS)
def test_an_amount_that_alone_decides_the_class_is_an_input(rng, name):
    amount = AMOUNTS[name](rng)
    data = frame(rng.normal(size=(300, 2)), amount > np.median(amount), **{name: amount})
    assert read_table(data, "y").columns == ["m0", "m1", name]


def test_scattered_ids_need_a_sign_that_they_were_issued(rng):
    x, y = rng.normal(size=(300, 2)), np.arange(300) // 150
    ids = np.sort(rng.choice(10**6, 300, replace=False))
    shuffled = frame(x, y, q=ids).sample(frac=1, random_state=0)
    for data in (
        frame(x, y, q=ids),
        shuffled.assign(q=shuffled.q + 10**6 * shuffled.y),
        shuffled.rename(columns={"q": "order no"}),
    ):
        assert read_table(data, "y").columns == ["m0", "m1"]
    with pytest.raises(ValueError, match=r"'q' never repeat.*amount.*ids"):
        read_table(shuffled, "y")
    for columns in ["m0", "m1"], ["m0", "q"]:
        assert read_table(shuffled, "y", columns=columns).columns == columns


def test_an_input_that_sets_the_target_without_noise_is_no_twin(rng):
    x, dose = rng.normal(size=(300, 3)), rng.integers(1, 200, 300)
    assert read_table(frame(x, np.exp(x[:, 0])), "y").columns == ["m0", "m1", "m2"]
    assert "q" in read_table(frame(x, np.sqrt(dose), q=dose), "y").columns


def test_a_twin_of_a_target_needs_a_sign_that_it_was_computed(rng):
    x, y = rng.normal(size=(300, 2)), rng.uniform(1, 9, 300)
    for data, label in (
        (frame(x, y.round(2), q=np.log(y.round(2))), "y"),
        (frame(x, y, q=(1.8 * y + 32).round(1)), "y"),
        (frame(x + y[:, None], y, q=np.log(y)), "y"),
        (frame(x, y, log_price=np.log(y)).rename(columns={"y": "price"}), "price"),
    ):
        assert read_table(data, label).columns == ["m0", "m1"]
    with pytest.raises(ValueError, match=r"'q' and the target.*follows from it.*restates"):
        read_table(frame(x, y, q=np.log(y)), "y")
    for columns in ["m0", "m1"], ["m0", "q"]:
        assert read_table(frame(x, y, q=np.log(y)), "y", columns=columns).columns == columns


@pytest.mark.parametrize("count", [4, 5, 7])
@pytest.mark.parametrize("form", ["M-{}".format, lambda unit: unit + 1, lambda unit: "pqrstuv"[unit] * 3])
@pytest.mark.parametrize("shares_label", [False, True])
def test_a_few_units_stay_whole(rng, count, form, shares_label):
    units = np.arange(60 * count) // 60
    y = units % 2 if shares_label else rng.integers(0, 2, len(units))
    x = 3 * rng.normal(size=(count, 5))[units] + rng.normal(size=(len(units), 5))
    table = read_table(frame(x, y, q=list(map(form, units))), "y")
    train, test = table.split()
    assert (test.group, set(units[train.indices]) & set(units[test.indices])) == ("q", set())


@pytest.mark.parametrize("form", [lambda level: level + 1, lambda level: f"{8 << level}GB"])
def test_a_few_settings_that_the_inputs_follow_are_no_units(rng, form):
    levels = rng.permutation(np.arange(240) // 60)
    x = 2.0 ** levels[:, None] + rng.normal(size=(240, 3))
    table = read_table(frame(x, rng.integers(0, 2, 240), q=list(map(form, levels.tolist()))), "y")
    assert (table.schema["left_out"], table.split()[1].split_kind) == ({}, "random")


def test_a_few_units_that_return_in_a_log_are_no_channel(rng):
    units, y = np.arange(1200) // 100 % 4, np.arange(1200) // 400
    logs = read_recordings(frame(rng.normal(size=(1200, 3)), y, q=units + 1), label="y", window=20)
    assert (logs.columns, logs.split()[1].group) == (["m0", "m1", "m2"], "q")
