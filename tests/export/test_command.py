"""`sprat export`, and the examples that start from it."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from export.tools import board, classify_emulated, firmware, need

import sprat
from sprat.cli.app import app
from sprat.tasks.sources.reread import read_for

SAMPLE = Path(sprat.__file__).parent / "tasks/sample"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "2nd try.safetensors"
    command("train", "--out", path)
    return path


def test_from_the_bundled_log_to_the_emulated_chip(trained, tmp_path):
    report = command("export", trained, "--format", "c", "--out", tmp_path, "--name", "net", "--int8", SAMPLE)
    assert all(word in report for word in ("Flash", "RAM", "multiply-adds", "in float", "in int8"))
    model, header = sprat.load(trained), (tmp_path / "net.h").read_text()
    assert all(f"{k}: {name} " in header for k, name in enumerate(model.metadata["data"]["columns"]))
    assert f"{model.input_shape[0]} consecutive readings" in header
    x = np.array([x for x, _ in read_for(model, SAMPLE, part="test")][::3])
    assert np.mean(classify_emulated(tmp_path, x)[1] == model.predict(x)) > 0.97


def test_defaults_follow_the_paths(trained, tmp_path):
    command("export", trained, "--out", tmp_path, "--last", 1)
    command("export", trained, "--out", tmp_path / "m.ONNX")
    last = sprat.load(trained)[-1]
    assert f"weights[{last.weight.size + last.bias.size}]" in (tmp_path / "model_2nd_try.h").read_text()
    facts = {entry.key: entry.value for entry in onnx.load(tmp_path / "m.ONNX", "protobuf").metadata_props}
    assert json.loads(facts["classes"]) == sprat.load(trained).classes


def test_a_file_in_a_new_folder_may_be_named(trained, tmp_path):
    command("export", trained, "--out", tmp_path / "c/wave.c")
    command("export", trained, "--out", tmp_path / "onnx/wave.onnx")
    assert {path.name for path in tmp_path.glob("*/*") if path.is_file()} == {"wave.c", "wave.h", "wave.onnx"}
    with pytest.raises(ValueError, match="Give --out a folder"):
        command("export", trained, "--out", tmp_path / "wave.c", "--name", "other")


def test_eval_scores_what_the_int8_export_computes(trained):
    model = sprat.load(trained)
    export = sprat.export_c(model, None, name="net", int8=read_for(model, SAMPLE, part="train"))
    x, y = map(np.array, zip(*read_for(model, SAMPLE, part="test"), strict=True))
    in_float, in_int8 = (
        json.loads(command("eval", trained, SAMPLE, "--json", *more)) for more in ([], ["--int8", SAMPLE])
    )
    chances = export.outputs(x)
    assert in_int8["accuracy"] == np.mean(chances.argmax(1) == y)
    assert in_int8["loss"] == pytest.approx(-np.log(chances[np.arange(len(y)), y]).mean()) != in_float["loss"]


@pytest.mark.slow
def test_the_default_model_runs_on_an_atmega2560(trained, tmp_path):
    options = (
        "--name",
        "net",
        "--int8",
        SAMPLE,
        "--counts",
        "1/500",
        "--target",
        "avr",
        "--package",
        "arduino",
    )
    command("export", trained, "--out", tmp_path, *options)
    model = sprat.load(trained)
    x = np.array([x for x, _ in read_for(model, SAMPLE, part="test")][::30])
    run = firmware(tmp_path / "src", "avr").run(np.rint(x * 500))
    assert run.labels.tolist() == model.predict(x).tolist()


def test_a_package_with_stated_units(trained, tmp_path):
    options = "export", trained, "--out", tmp_path, "--name", "net", "--package", "arduino"
    assert "state the units" in command(*options)
    assert "To do" not in command(*options, "--units", "g,g,g,rad/s,rad/s,rad/s")
    assert "{5, 0.017453292f}" in (tmp_path / "examples/net_example/net_example.ino").read_text()
    assert board.macros(tmp_path / "src")["SAMPLE_RATE_HZ"] == 10


def test_mistakes_lose_nothing(trained, tmp_path):
    with pytest.raises(ValueError, match="the model itself"):
        command("export", trained, "--format", "onnx", "--out", trained)
    with pytest.raises(ValueError, match="is for --format c"):
        command("export", trained, "--out", tmp_path / "m.onnx", "--trainable")
    assert sprat.load(trained).classes


def test_a_table_header_names_its_features(tmp_path):
    rows = [
        f"{k % 7 + 0.5 if k else ''},{('long', 'short')[k % 3 > 0]},{('cat', 'dog')[k % 2]}"
        for k in range(40)
    ]
    (tmp_path / "pets.csv").write_text("\n".join(["mass */,coat,kind", *rows]))
    command(
        "train",
        tmp_path / "pets.csv",
        "--label",
        "kind",
        "--epochs",
        1,
        "--out",
        tmp_path / "pets.safetensors",
    )
    command("export", tmp_path / "pets.safetensors", "--out", tmp_path)
    header = (tmp_path / "pets.h").read_text()
    assert all(text in header for text in ("0: mass * / ", "coat=short", "For a missing value, give: mass"))


@pytest.mark.slow
def test_the_adaptation_example(tmp_path):
    """The new wearer's sensor is tilted, so that sitting reads as the others' standing does."""
    need(*board.CORES["cortex-m4"].tools)
    rng = np.random.default_rng(0)
    for name, tilts in ("known", [0, 0.1, -0.1]), ("new", [1]):
        rows = [
            f"{name}{subject},{activity},{level + tilt + rng.normal(0, 0.2):.3f}"
            for subject, tilt in enumerate(tilts)
            for level, activity in enumerate(("sit", "stand"))
            for _ in range(1600)
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["subject,activity,x", *rows]))
    model = tmp_path / "model.safetensors"
    command(
        "train", tmp_path / "known.csv", "--label", "activity", "--window", 8, "--epochs", 2, "--out", model
    )
    printed = board.execute([sys.executable, board.HERE / "adapt.py", model, "new.csv"], tmp_path)
    before, after = map(float, re.findall(r"([\d.]+)%", printed.splitlines()[-1]))
    assert before < 60 < 90 < after


@pytest.mark.parametrize("metadata", [None, "a note", [1, 2]])
def test_metadata_may_be_any_json(metadata, tmp_path):
    model = sprat.nn.MLP([4, 2])
    model.metadata = metadata
    model.save(tmp_path / "net.safetensors")
    command("export", tmp_path / "net.safetensors", "--out", tmp_path / "net.onnx")
    assert sprat.from_onnx(tmp_path / "net.onnx").metadata == metadata
    for name in "net.safetensors", "net.onnx":
        assert "Wrote" in command("export", tmp_path / name, "--out", tmp_path / "c")


def test_a_class_without_a_name_keeps_its_number(tmp_path):
    model = sprat.nn.Sequential(sprat.nn.Softmax(), input_shape=3)
    model.classes = ["first"]
    np.save(tmp_path / "x.npy", np.eye(3))
    assert sprat.predict(model, tmp_path / "x.npy").tolist() == ["first", 1, 2]
