"""The command in a process of its own, with its output redirected, as a script would run it."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np


def sprat(folder, *words):
    """The output's bytes as text, where the system's encoding has no Japanese, as on Windows in the West."""
    command, variables = [sys.executable, "-m", "sprat", *words], os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_the_bundled_sample_trains_and_exports(tmp_path):
    status, out, err = sprat(tmp_path, "train", "--json")
    assert status == 0 and json.loads(out)["accuracy"] > 0.9, err
    sprat(tmp_path, "export", "model.safetensors", "--format", "c", "--out", "c", "--name", "motion")
    assert b"int motion_predict(" in (tmp_path / "c/motion.c").read_bytes()


def test_the_help_explains_the_arguments_once(tmp_path):
    assert sprat(tmp_path, "eval", "--help")[1].count("A file that sprat train wrote") == 1


def test_names_in_any_script_reach_a_file_whole(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[:, 0] += 3 * np.sign(x[:, 0])
    labels = np.where(x[:, 0] > 0, "歩く", "走る").tolist()
    lines = [f"{a},{b},{label}\n" for (a, b), label in zip(x, labels, strict=True)]
    (tmp_path / "記録.csv").write_text("a,b,動き\n" + "".join(lines), "utf-8")

    status, out, err = sprat(tmp_path, "train", "記録.csv", "--label", "動き", "--out", "模型.safetensors")
    assert status == 0 and "歩く" in out, err
    out = sprat(tmp_path, "predict", "模型.safetensors", "記録.csv")[1]
    assert [row["prediction"] for row in csv.DictReader(io.StringIO(out, newline=""))] == labels
    assert out.count("\r") <= out.count("\n") == 201
    assert "無い.csv" in sprat(tmp_path, "inspect", "無い.csv")[2]
