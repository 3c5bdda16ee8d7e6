"""Packages, built with the real tools where Debian has them."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from export.models import build
from export.tools import board, need

import sprat
from sprat import nn
from sprat.export.c.inputs import InputFacts
from sprat.export.c.packages.motion import motion_sources

HERE, SKETCH = Path(__file__).parent, "examples/net_example/net_example.ino"
ARDUINO = Path("/usr/share/arduino/hardware")
CLASSES = ['say "hi"', "@name@ */ ${x}"]
FACTS = {"names": ["gyro_z", "acc_x"], "units": ["rad/s", "m/s²"], "rate": 50}
X = np.random.default_rng(0).standard_normal((40, 8, 2), np.float32) * 5


def export(folder, package, facts=FACTS, **options):
    model = nn.Sequential(nn.Conv1D(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Dense(24, 2), input_shape=(8, 2))
    model.classes, model.metadata["input"] = CLASSES, facts
    return sprat.export_c(model, folder, name="net", package=package, **options)


def run_sketch(folder, readings):
    """What it says, the microseconds of each reading, and the model's inputs."""
    need("gcc", "g++")
    (folder / "Wire.h").touch()
    board.execute(["gcc", "-c", "src/net.c"], folder)
    flags = (
        "-Wall",
        "-Werror",
        "-I.",
        "-Isrc",
        f"-DREADINGS={readings}",
        "-include",
        HERE / "arduino_on_host.h",
    )
    board.execute(["g++", *flags, "net.o", "-xc++", SKETCH], folder)
    lines = [line.split(" ", 1) for line in board.execute(["./a.out"], folder).splitlines()]
    said, times, inputs = ([text for kind, text in lines if kind == own] for own in ("say", "read", "input"))
    return said, np.array(times, int), np.array([row.split() for row in inputs], float)


@pytest.mark.parametrize("counts", [None, pytest.param((0.01, 0.0001), marks=pytest.mark.slow)])
def test_the_sketch_feeds_the_units_and_the_rate_that_the_model_learned(counts, tmp_path):
    assert "To do" not in str(export(tmp_path, "arduino", counts=counts))
    said, times, inputs = run_sketch(tmp_path, 17)
    wanted = [-175, 32767] if counts else [np.radians(-100), 0.5 * 9.80665]
    np.testing.assert_allclose(inputs, [wanted] * len(inputs), rtol=0.01)
    np.testing.assert_allclose(np.diff(times), [20_000] * 16, atol=20)
    assert said[0] in CLASSES
    assert said[-1] == "The sensor has stopped answering."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "readings", "remark", "message"),
    [
        ({"units": ["rad/s", ""]}, 99, "state the units", "does not know its units"),
        ({"rate": None}, 99, "state the rate", "does not know its sample rate"),
        ({"names": ["pressure", "flow"]}, 99, "write read_sensor", "Write read_sensor"),
        ({}, 0, "", "does not answer"),
    ],
)
def test_the_sketch_stops_rather_than_guess(changes, readings, remark, message, tmp_path):
    assert remark in str(export(tmp_path, "arduino", FACTS | changes))
    said, _, inputs = run_sketch(tmp_path, readings)
    assert len(said) == 1 and message in said[0] and not inputs.size


@pytest.mark.slow
def test_the_sketch_stops_on_a_failed_selftest(tmp_path):
    source = export(tmp_path, "arduino").source
    (tmp_path / "src/net.c").write_text(source.replace("int failures = 0", "int failures = 1"), "utf-8")
    assert run_sketch(tmp_path, 99)[0] == ["The self-test failed: this chip does not agree with Python."]


@pytest.mark.parametrize(
    ("name", "unit", "source"),
    [
        ("accX", "m/s2", (0, 9.80665)),
        ("Acceleration y (m/s^2)", "m/s^2", (1, 9.80665)),
        ("acc_z_mg", "mg", (2, 1000)),
        ("z", "G", (2, 1)),
        ("gx", "°/s", (3, 1)),
        ("gyro_y_mdps", "mdps", (4, 1000)),
        ("aX", "", (0, 0)),
        ("aX", "LSB", (0, 0)),
        ("x", "", None),
        ("mag_x", "uT", None),
        ("linear_acc_x", "g", None),
        ("gyro_x", "g", None),
    ],
)
def test_channels_by_their_names_and_units(name, unit, source):
    assert motion_sources(InputFacts(8, 1, True, 50, [name], [unit], [], "")) == (source and [source])


@pytest.mark.slow
@pytest.mark.parametrize("facts", [FACTS, {}])
def test_arduinos_builder_makes_firmware_for_an_uno(facts, tmp_path):
    need("arduino-builder", "avr-gcc", ARDUINO / "arduino/avr")
    export(tmp_path / "libraries/net", "arduino", facts, int8=X, counts=0.01, target="avr")
    assert "Sketch uses" in build_sketch(tmp_path, "uno")


def build_sketch(folder, board_name):
    (folder / "build").mkdir()
    places = "-hardware", ARDUINO, "-hardware", "/usr/share/arduino-builder", "-tools", "/usr/bin"
    own = "-libraries", "libraries", "-build-path", folder / "build", "-fqbn", f"arduino:avr:{board_name}"
    lacking = "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=9"  # which Debian 12's core needs for any sketch
    return board.execute(["arduino-builder", lacking, *places, *own, f"libraries/net/{SKETCH}"], folder)


@pytest.mark.slow
def test_cmake_builds_a_program_that_classifies_a_log(tmp_path):
    need("cmake", "make", "cc")
    events = export(tmp_path, "cmake").stream().push(X.reshape(-1, 2))
    board.execute(["cmake", "-S.", "-Bbuild", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"], tmp_path)
    board.execute(["cmake", "--build", "build"], tmp_path)
    log = "".join(f"{a}, {b}\r\n" for a, b in X.reshape(-1, 2))
    good, bad = (
        subprocess.run(tmp_path / "build/net_example", input=text, capture_output=True, text=True)
        for text in (log, "x,y\n" + log)
    )
    assert (good.returncode, good.stdout.splitlines()) == (0, [event.label for event in events])
    assert (bad.returncode, bad.stdout) == (1, "")


@pytest.mark.parametrize("package", ["esp-idf", "zephyr"])
@pytest.mark.parametrize("facts", [FACTS, {}])
def test_examples_fit_stand_ins_for_the_vendors_headers(package, facts, tmp_path):
    need("gcc")
    export(tmp_path, package, facts)
    (source,) = tmp_path.glob("examples/**/main.c")
    for header in re.findall(r'#include [<"](\w+/.*|esp_.*)[>"]', source.read_text("utf-8")):
        (tmp_path / header).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / header).write_text(f'#include "{HERE / "vendor_stand_ins.h"}"')
    board.execute(["gcc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I.", "-Isrc", source], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["values", "binary", "one-channel"])
def test_the_example_of_any_model_prints_its_answers(name, tmp_path):
    need("gcc")
    model, x = build(name, 2)
    model.metadata["data"] = {"kind": "images"} if x.ndim > 2 else {}
    sprat.export_c(model, tmp_path, name="net", package="cmake")
    board.execute(
        ["gcc", "-Wall", "-Werror", "-Isrc", "examples/net_example.c", "src/net.c", "-lm"], tmp_path
    )
    done = subprocess.run(
        tmp_path / "a.out", input=" ".join(map(str, x.flat)), capture_output=True, text=True
    )
    np.testing.assert_allclose(np.array(done.stdout.split(), float), model.predict(x).ravel(), rtol=1e-4)


def test_edited_files_are_kept(tmp_path):
    export(tmp_path, "arduino")
    export(tmp_path, "arduino", FACTS | {"rate": 25})
    sketch, beside = tmp_path / SKETCH, tmp_path / f"{SKETCH}.new"
    assert "40000ul" in sketch.read_text("utf-8")
    sketch.write_bytes(edited := b"// mine\n" + sketch.read_bytes().replace(b"\n", b"\r\n"))
    export(tmp_path, "arduino", FACTS | {"rate": 25})
    assert not beside.exists()
    with pytest.warns(UserWarning, match=r"Compare it with net_example\.ino\.new"):
        export(tmp_path, "arduino", FACTS | {"rate": 10})
    assert sketch.read_bytes() == edited
    assert "100000ul" in beside.read_text("utf-8")


def test_a_projects_own_file_is_kept(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    with pytest.warns(UserWarning, match="is kept"):
        export(tmp_path, "zephyr")
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)"


def test_an_unknown_package_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Choose one of arduino, esp-idf, zephyr, cmake"):
        export(tmp_path, "platformio")


def test_a_package_that_cannot_be_written_whole_replaces_nothing(tmp_path):
    sprat.export_c(nn.MLP([4, 2]), tmp_path, name="net", package="cmake")
    before = (tmp_path / "src/net.c").read_bytes()
    (tmp_path / "zephyr").touch()  # where that package wants a folder
    with pytest.raises(OSError, match="zephyr"):
        sprat.export_c(nn.MLP([5, 2]), tmp_path, name="net", package="zephyr")
    assert (tmp_path / "src/net.c").read_bytes() == before
