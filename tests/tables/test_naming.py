"""Paths are cut into columns, and the layout is stated as a pattern."""

import itertools
import re
import unicodedata

import numpy as np
import pytest
from tables.helpers import inputs, names, table

from sprat.data import read_recordings
from sprat.data.tables import read_like, read_samples
from sprat.data.tables.meaning.naming import read_paths

CLASSES = ["gehen", "upper_cut"]
PEOPLE = ["anna", "ben", "cleo", "dirk", "emil"]


def paths_like(form, classes=CLASSES):
    cases = itertools.product(classes, enumerate(PEOPLE, 1), (1, 2, 3), ("train", "test"))
    return {form.format(c=c, p=p, n=n, t=t, part=part): (c, p, part) for c, (p, n), t, part in cases}


@pytest.mark.parametrize(
    "form",
    [
        "{c}/{n}_{t}.csv",
        "{c}/P{p}-{t}.csv",
        "{c}/K{p}T{t}.csv",
        "{c}/{n}/{t}.csv",
        "{c}_{n}.csv",
        "{c}_{t}/sub_{p}.csv",
        "S0{p}_{c}.csv",
        "S0{p}_{c}/{t}.csv",
        "Kind{p}_{c}_{t}.csv",
        "2024-03-0{t}_{c}_{n}.csv.gz",
        "{c}_subject0{p}_trial{t}.csv",
        "export/Proband {p}/{c}.csv",
    ],
)
def test_the_class_and_the_person_are_found_and_the_pattern_repeats_it(form):
    truth = paths_like(form)
    found = read_paths(list(truth))
    assert found.labels == [c for c, _, _ in truth.values()]
    assert (
        len(set(zip(found.groups, [p for _, p, _ in truth.values()], strict=True)))
        == len(set(found.groups))
        == 5
    )
    assert found.pattern in found.notes[0]
    assert read_paths(list(truth), found.pattern)[:3] == found[:3]
    new = list(paths_like(form, CLASSES[1:]))[:1]
    assert read_paths(new, found.pattern, CLASSES).labels == CLASSES[1:]


@pytest.mark.parametrize(
    "form",
    ["{part}ing_set/{c}/{t}.png", "{c}/{part}/{t}.png", "{c}_{part}_{t}.csv", "seg_{part}/{c}.{t}.csv"],
)
def test_parts_are_no_classes(form):
    truth = paths_like(form)
    found = read_paths(list(truth))
    assert list(zip(found.labels, found.parts, strict=True)) == [(c, part) for c, _, part in truth.values()]
    assert found.groups is None


@pytest.mark.parametrize(
    "classes",
    [
        ("bus", "train"),
        ("stress_test", "strength_training", "rest"),
        ("fan_0_low", "fan_0_high", "fan_1_low", "fan_1_high"),
    ],
)
def test_folders_of_numbered_files_are_classes(classes):
    truth = paths_like("{c}/000{p}.csv", classes)
    assert read_paths(list(truth))[:3] == ([c for c, _, _ in truth.values()], None, ["train"] * len(truth))


def test_a_merge_is_stated_with_the_other_reading():
    paths = [f"{name}_{k}.csv" for name in ("speed", "load") for k in (1, 2, 3)]
    found = read_paths(paths)
    assert set(found.labels) == {"speed", "load"}
    assert "'speed_1'" in found.notes[1] and "For 6 classes, give pattern='{label}.csv'" in found.notes[1]
    assert len(set(read_paths(paths, "{label}.csv").labels)) == 6


def test_names_that_cannot_be_settled_get_both_patterns():
    found = read_paths(list(paths_like("{n}/{c}.csv")))
    assert found.labels is None
    assert "pattern='{label}/{group}.csv' or pattern='{group}/{label}.csv'" in found.fault


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{label}_{group}.csv", "a.csv does not fit"),
        ("{take}.csv", "needs {label}"),
        ("{label.csv", "whole braces"),
        ("{part}.csv", "not named like"),
    ],
)
def test_a_wrong_pattern_is_explained(pattern, message):
    with pytest.raises(ValueError, match=message):
        read_paths(["a.csv"], pattern)


def noise(count, seed, width=3):
    return np.random.default_rng(seed).normal(size=(count, width)).round(3)


def test_numbered_files_alone_have_no_classes(write, tmp_path):
    for k in range(5):
        write(table(None, noise(8, k)), f"{k:04}.csv")
    with pytest.raises(ValueError, match="only number the files"):
        read_samples(tmp_path)


def test_the_rows_tell_people_from_takes(write, tmp_path):
    for seed, (label, take, person) in enumerate(itertools.product("ab", range(5), range(5))):
        write(table(None, noise(8, seed) + 3 * noise(1, 100 + person)), f"{label}/{take}_{person}.csv")
    assert read_recordings(tmp_path).schema["pattern"] == "{label}/{take}_{group}.csv"


@pytest.mark.parametrize("has_clock", [True, False])
def test_the_last_files_of_a_session_are_tested(write, tmp_path, has_clock):
    for seed, label in enumerate(("tea", "coffee")):
        x = noise(160, seed) if has_clock else noise(160, seed).cumsum(0).round(3)
        x = np.column_stack([250 * np.arange(160), x]) if has_clock else x
        for k in range(20):
            write(table("ms,p,q,r"[3 * (not has_clock) :], x[8 * k : 8 * k + 8]), f"{label}/{k}.csv")
    train, test = read_recordings(tmp_path).split()
    numbers = [
        sorted(int(origin.file[:-4][-2:].strip("/\\")) for origin in part.origins()) for part in (train, test)
    ]
    assert (numbers[0][-1], numbers[1], test.split_kind) == (14, sorted([16, 17, 18, 19] * 2), "time")


def waves(count, seed, channels=1):
    phases = np.random.default_rng(seed).uniform(0, 7, (count, 1, channels))
    return (np.sin(np.arange(32)[:, None] / (2 + seed) + phases) + 3 * np.arange(channels)).round(3)


@pytest.mark.parametrize(("channels", "given"), [(1, None), (3, None), (3, 3)])
def test_each_row_may_be_a_window(write, tmp_path, channels, given):
    x = np.stack([waves(20, seed, channels) for seed in range(2)])
    for name, own in zip("ab", x, strict=True):
        write(table(None, own.reshape(20, -1)), f"{name}.csv")
    logs = read_recordings(tmp_path, channels=given)
    assert np.allclose(inputs(logs), x.reshape(40, 32, channels))
    again = read_like(logs.split()[0].schema, tmp_path / "b.csv")
    assert (names(again), inputs(again).tolist()) == (["b"] * 20, inputs(logs)[20:].tolist())
    with pytest.raises(ValueError, match="no window of 5 channels"):
        read_recordings(tmp_path, channels=5)


def test_a_wide_table_is_windows_only_if_its_rows_are_smooth(write):
    labels = np.arange(40)[:, None] % 2
    for x, shape in (waves(40, 0)[..., 0], [32, 1]), (noise(40, 0, 32) + 2 * noise(40, 1, 1), [32]):
        assert (
            read_samples(write(table(None, np.hstack([labels, x]))), label=0).schema["sample_shape"] == shape
        )


def test_captures_of_unequal_length_are_padded(write, tmp_path):
    for k in range(8):
        write(table("p,q,r", noise(10 + k, k)), f"set/{'ab'[k % 2]}/{k}.csv")
    logs = read_recordings(tmp_path / "set")
    assert np.allclose(logs[0][0], noise(10, 0)[[*range(10), *[9] * 7]])
    for count in 5, 30:
        new = read_like(logs.schema, write(table("p,q,r", noise(count, 9))))
        assert np.allclose(inputs(new), [noise(count, 9)[np.minimum(np.arange(17), count - 1)]])


def test_several_files_of_words_alone_are_one_table(write, tmp_path):
    for k in range(4):
        write(table("coat,label", [["long", "cat"], ["short", "cat"], ["long", "dog"]]), f"part_{k}.csv")
    assert inputs(read_samples(tmp_path))[:3].tolist() == [[1, 0], [0, 1], [1, 0]]


def of_one_class_each(*classes):
    people = ["anna", "bert", "carl", "dora", "emil", "fritz", "gina", "hugo"]
    return [(classes[k % 2], name, take) for k, name in enumerate(people) for take in (1, 2)]


@pytest.mark.parametrize(
    "form", ["{0}_{1}_{2}.csv", "{1}/{0}_{2}.csv", "{1}/{0}/{2}.csv", "{1}_{0}_{2}.csv", "{0}/{1}_{2}.csv"]
)
def test_people_who_each_have_one_class(form):
    files = of_one_class_each("jog", "walk")
    found = read_paths([form.format(*file) for file in files])
    assert list(zip(found.labels, found.groups, strict=True)) == [file[:2] for file in files]


def test_folders_that_share_a_word_may_be_people_or_classes():
    files = of_one_class_each("krank", "gesund")
    paths = ["{1}/{0}_{2}.csv".format(*file) for file in files]
    patterns = re.findall("pattern='(.*?)'", read_paths(paths).fault)
    assert [read_paths(paths, pattern).labels[0] for pattern in patterns] == ["anna", "krank"]
    for words in ("IMG", "DSC"), ("run", "trial"):
        assert (
            read_paths(["{1}/{0}_{2}.csv".format(*file) for file in of_one_class_each(*words)]).labels[0]
            == "anna"
        )


def test_states_of_a_machine_stay_the_classes_whatever_it_was_doing():
    states = {"normal": "idle", "worn": "run", "loose": "run"}
    paths = [f"{state}/{doing}_{take}.csv" for state, doing in states.items() for take in (1, 2)]
    assert set(read_paths(paths).labels) == set(states)


def test_a_word_among_numbered_classes_is_a_class():
    names = [(label, who) for label in ("0", "1", "2", "noise") for who in ("anna", "ben", "cleo")] * 3
    naming = read_paths([f"{label}_{who}_{k // 12}.wav" for k, (label, who) in enumerate(names)])
    assert list(zip(naming.labels, naming.groups, strict=True)) == names


def test_a_session_shows_in_the_slight_drift_of_a_vibration(write, tmp_path):
    for seed, (label, k) in enumerate(itertools.product(("fan", "pump"), range(20))):
        swing = (1 + 0.01 * np.sin(k / 3)) * np.sin(np.arange(100)[:, None] * np.pi / 5 + 7 * noise(1, seed))
        write(table(None, swing.round(4)), f"{label}/{k}.csv")
    assert read_recordings(tmp_path).split()[1].split_kind == "time"


def test_a_name_of_another_form_gives_no_nameless_class():
    names = [f"{digit}_{who}_{k}.wav" for digit in range(4) for who in ("al", "bo", "cy") for k in range(5)]
    assert set(read_paths([*names, "noise_al_0.wav"]).labels) == {*"0123", "noise"}
    odd = read_paths([*names, "noise_0.wav"])
    assert odd.labels is None and "noise_0 has no class" in odd.fault


@pytest.mark.parametrize("form", ["{c}_{n}_{t}.wav", "{c}/{n}_{t}.wav"])
@pytest.mark.parametrize(
    "classes", [["größer", "löschen", "zurück"], ["हाँ", "नहीं", "रुको"], ["ใช่", "ไม่", "หยุด"]]
)
def test_accents_and_vowel_signs_belong_to_their_words(form, classes):
    truth = paths_like(form, classes)
    found = read_paths([unicodedata.normalize("NFD", path) for path in truth])
    assert found.labels == [c for c, _, _ in truth.values()] and len(set(found.groups)) == 5
    assert not any(note.startswith("Names such as") for note in found.notes)


def test_a_folder_for_each_speaker_is_never_taken_for_the_classes():
    paths = paths_like("{n}/{c}_{t}.wav", ["yes", "no", "maybe"])
    assert read_paths(list(paths)).labels == [c for c, _, _ in paths.values()]
    respelt = paths_like("{n}/{c}_{t}.wav", ["red", "Red", "green", "Green", "blue", "Blue"])
    assert "may be names like" in read_paths(list(respelt)).fault
