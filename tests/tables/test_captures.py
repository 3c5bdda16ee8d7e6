"""Captures of serial monitors, and logs with damaged lines."""

import numpy as np
import pytest
from tables.helpers import inputs, names

from sprat.data import read_recordings, read_table

VALUES = np.random.default_rng(0).integers(-300, 300, (240, 3)) / 100
BOOT = "ets Jun  8 2016 00:22:57\n\nrst:0x1 (POWERON_RESET),boot:0x13 (FAST)\n"
BOOT += "load:0x3fff,len:1184,a:1\nReady, go!\n"


def lines(form):
    def fields(k, x, y, z):
        numbers = {
            "x": f"{x:.2f}",
            "y": f"{y:.2f}",
            "z": f"{z:.2f}",
            "ms": 9000 + 20 * k,
            "s": f"{k / 50:8.3f}",
        }
        return numbers | {"t": f"14:03:{k / 50:06.3f}", "label": "walk" if k < 120 else "jog"}

    return [form.format(**fields(k, *row)) + "\n" for k, row in enumerate(VALUES)]


def assert_rows(log, rows=slice(None)):
    np.testing.assert_array_equal(inputs(log)[:, 0], np.float32(VALUES[rows]))


FORMS = {  # the columns and the rate
    "{t} -> {x},{y},{z}": ("0,1,2", 50),
    '"{t} -> {x}","{y}","{z}"': ("0,1,2", 50),
    '"x:{x} y:{y} z:{z}"': ("x,y,z", None),
    "{t} > {x}\t{y}\t{z}\t": ("0,1,2", 50),
    "{t} -> {x} {y} {z}": ("0,1,2", 50),
    "{t} {x}, {y}, {z}": ("0,1,2", 50),
    "[2024-03-01 {t}] {x};{y};{z};": ("0,1,2", 50),
    "[{s}] {x},{y},{z}": ("0,1,2", 50),
    "x:{x} y:{y} z:{z}": ("x,y,z", None),
    "ax={x}, ay={y}, az={z}": ("ax,ay,az", None),
    "aX = {x} | aY = {y} | aZ = {z}": ("aX,aY,aZ", None),
    "time_ms={ms};a1={x};a2={y};a3={z}": ("a1,a2,a3", 50),
    "Acceleration X: {x}, Y: {y}, Z: {z} m/s^2": ("X,Y,Z", None),
    "Temp: {x}°C  Humidity: {y} %  Pressure (hPa): {z}": ("Temp,Humidity,Pressure (hPa)", None),
    "T={x} C H={y} %RH Light={z} lux": ("T,H,Light", None),
    "\x1b[0;32mI ({ms}) mpu6050: x={x} y={y} z={z}\x1b[0m": ("x,y,z", 50),
    "I ({ms}) imu: {x},{y},{z}": ("0,1,2", 50),
    "[{t},000] <inf> main: x {x} y {y} z {z}": ("x,y,z", 50),
    "2024-03-01 {t} INFO x={x} y={y} z={z}": ("x,y,z", 50),
    "00> acc: {x}, {y}, {z}": ("acc,acc (2),acc (3)", None),
    "I ({ms}) imu: acc[{x}, {y}] gyro({z})": ("acc,acc (2),gyro", 50),
    "DATA {x},{y},{z}": ("1,2,3", None),
    "$IMU,{x},{y},{z}*4F": ("1,2,3", None),
    "{ms}: {x},{y},{z}": ("0,1,2", None),
    "{t}\t{x},{y},{z}": ("0,1,2", 50),
    "x:{x}\ny:{y} z:{z}\n-----": ("x,y,z", None),
    "{x}g,{y}g,{z}g": ("0,1,2", None),
    "({x}, {y}, {z})": ("0,1,2", None),
    r"b'{x},{y},{z}\r\n'": ("0,1,2", None),
    '{t} -> {{"x": {x}, "y": {y}, "z": {z}}}': ("x,y,z", 50),
    "Accel X: {x} Y: {y}\nGyro X: {z}\n": ("Accel X,Accel Y,Gyro X", None),
    ">x:{x}\n>y:{y}\n>z:{z}": ("x,y,z", None),
    "{x},{y},{z};": ("0,1,2", None),
    "{x} {y} {z} ; ": ("0,1,2", None),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("above", ["", BOOT], ids=["", "boot"])
def test_a_capture_gives_its_numbers(write, form, above):
    log = read_recordings(write(above + "".join(lines(form)), "walk.txt"), window=1)
    assert_rows(log)
    columns, rate = FORMS[form]
    assert log.schema["columns"] == columns.split(",")
    assert log.schema["sample_rate"] == (rate and pytest.approx(rate))
    assert next(iter(log.origins([1]))).line == above.count("\n") + form.count("\n") + 2


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("14:02:59.980 -> a,b,c,label\n", "{t} -> {x},{y},{z},{label}"),
        ("14:02:59.980 -> a b c label\n", "{t} -> {x} {y} {z} {label}"),
        ("", "label={label} a={x} b={y} c={z}"),
        ("", "a:{x},b:{y},c:{z},label:{label}"),
        ("a,b,c,label;\n", "{x},{y},{z},{label};"),
    ],
)
def test_a_capture_with_labels(write, header, form):
    log = read_recordings(write(header + "".join(lines(form))), window=1)
    assert_rows(log)
    assert (log.schema["columns"], names(log)) == (["a", "b", "c"], ["walk"] * 120 + ["jog"] * 120)


def test_an_odd_first_row_is_not_taken_for_a_message(write):
    log = read_recordings(
        write("14:02:59.980 -> 1.5,nan,2\n" + "".join(lines("{t} -> {x},{y},{z}"))), window=1
    )
    assert_rows(log)
    assert "1 rows with a missing value" in log.notes[0]


def test_decimal_commas_in_a_capture(write):
    assert_rows(
        read_recordings(write("".join(lines("ms={ms} x={x} y={y} z={z}")).replace(".", ",")), window=1)
    )


@pytest.mark.parametrize("cell", ["chr1:{ms}", "[a] {ms}", "{t}", "w:{ms} h:{ms}", "(3)", "size {x}"])
def test_a_table_is_no_capture_for_one_of_its_cells(write, cell):
    text = "note,a,b,c,label\n" + "".join(lines(cell + ",{x},{y},{z},{label}"))
    assert (
        inputs(read_table(write(text), "label", columns=["a", "b", "c"])).tolist()
        == np.float32(VALUES).tolist()
    )


@pytest.mark.parametrize(
    "cell", ["2024-03-01T{t}", "Mon {t}", "AC:23:3F:A1:0B:77", "http://host:80/?a=1&b=2"]
)
def test_times_and_addresses_are_no_names(write, cell):
    log = read_recordings(write("".join(lines(cell + ",{x},{y},{z}"))), window=1)
    assert_rows(log)
    assert log.schema["all_columns"] == list("0123")


PLAIN = "{x},{y},{z},{label}"
DAMAGE = {
    "cut": "0.31,-0.\n",
    "run together": "0.31,-0.1.25,0.50,0.11,walk\n",
    "run together within a cell": "0.31,-0.1.25,0.50,walk\n",
    "a message": "Sensor reset\n",
    "a message with as many cells": "one,two,three,four\n",
    "a quote": '"0.31,0.2,0.1,walk\n',
    "noise": "\udcf8\udc80,1.00,\udcfe,w\n",
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("form", [PLAIN, "{t} -> " + PLAIN, '{{"a":{x},"b":{y},"c":{z},"label":"{label}"}}'])
def test_no_window_crosses_a_damaged_line(write, small_pieces, kind, form):
    rows = lines(form)
    rows[50] = rows[200] = DAMAGE[kind]
    header = "\n" if form[1] == "{" else "a,b,c,label\n"
    path = write((header + "".join(rows)).encode(errors="surrogateescape"))
    log = read_recordings(path, window=10, step=10)
    starts = [*range(0, 50, 10), *range(51, 111, 10), *range(120, 200, 10), 201, 211, 221]
    assert_rows(log, starts)
    assert [origin.line - 2 for origin in log.origins()] == starts
    assert log.classes == ["jog", "walk"]
    assert f"Left out 2 damaged lines, the first in {path}, line 52." in log.notes
    with pytest.raises(ValueError, match=r"line 52.*bad_lines='skip'"):
        read_table(path, "label")
    with pytest.raises(ValueError, match="line 52"):
        read_recordings(path, window=10, bad_lines="stop")
    assert len(read_table(path, "label", bad_lines="skip")) == 238


def test_a_reboot_counts_as_one_damaged_line(write):
    rows = lines(PLAIN)
    rows.insert(60, BOOT)
    log = read_recordings(write("".join(rows)), window=40, step=40, label=3)
    assert_rows(log, [0, 60, 120, 160, 200])
    rows[60] = BOOT * 15
    with pytest.raises(ValueError, match="over 1%"):
        read_recordings(write("".join(rows)), window=40, label=3)


def test_a_log_with_much_damage_stops(write):
    rows = lines(PLAIN)
    rows[30] = rows[60] = rows[90] = "0.5\n"
    path = write("".join(rows))
    with pytest.raises(ValueError, match=r"line 31 has fewer.* 3 of 240 lines.*bad_lines='skip'"):
        read_recordings(path, window=1, label=3)
    assert len(read_recordings(path, window=1, label=3, bad_lines="skip")) == 237
    with pytest.raises(ValueError, match="must be 'skip' or 'stop'"):
        read_table(path, 3, bad_lines="warn")


@pytest.mark.parametrize("form", ["{x},{y},{z}", PLAIN, "x:{x} y:{y} z:{z}"])
@pytest.mark.parametrize(("start", "end"), [(3, 2), (4, 3), (7, 6), (12, 8)])
def test_a_short_log_that_starts_and_ends_within_a_line(write, form, start, end):
    log = read_recordings(
        write("".join(lines(form)[:60])[start:-end]), window=1, label=3 if form == PLAIN else None
    )
    assert_rows(log, slice(1, 59))
    assert len(log.classes) == 1


def test_a_table_stops_at_a_last_label_that_is_cut(write):
    text = "a,b,c,label\n" + "".join(lines(PLAIN))
    with pytest.raises(ValueError, match="line 241 is cut short"):
        read_table(write(text[:-2]), "label")
    assert read_table(write(text[:-1]), "label").classes == ["jog", "walk"]
    assert read_table(write(text[:-2] + "\n"), "label").classes == ["jo", "jog", "walk"]
