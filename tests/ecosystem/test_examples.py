"""The examples of formulas, run as they are."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def last_figure(script, label, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(EXAMPLES / script, run_name="__main__")
        return float(re.findall(rf"{label}:? ([\d.]+)", "".join(capsys.readouterr()))[-1])

    return last_figure


def test_the_forecasters_band_holds_its_share(run):
    assert 75 < run("gru_forecaster.py", "band") < 85


def test_embeddings_find_the_tastes(run):
    assert run("table_embeddings.py", "R²") > 0.95


def test_the_pole_stays_up_far_longer_than_by_chance(run):
    assert run("dqn_cart_pole.py", "of 500") > 100


def test_the_transformer_learns_a_text_that_repeats(run, tmp_path):
    (tmp_path / "text.txt").write_text("a sprat to catch a mackerel, " * 800)
    assert run("char_transformer.py", "val_accuracy", tmp_path / "text.txt") > 0.9


def test_the_vae_learns_digits(run, real_data, tmp_path):
    folder = shutil.copytree(real_data / "mnist", tmp_path / "mnist")
    assert run("vae_mnist.py", "val_loss", folder) < 110
