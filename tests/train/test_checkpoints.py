import random
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import sprat
from sprat import nn
from sprat.train import checkpoint

SCRIPT = Path(__file__).with_name("resumable.py")
fit = runpy.run_path(SCRIPT)["fit"]


@pytest.fixture(autouse=True)
def save_each_epoch(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)


def crash_in(epoch):
    def callback(history):
        if len(history.loss) == epoch:
            raise KeyboardInterrupt

    return callback


def test_killed_at_random_moments_it_ends_with_the_same_bits(tmp_path):
    command, rng, kills = (
        [sys.executable, SCRIPT, tmp_path / "run", tmp_path / "resumed"],
        random.Random(0),
        0,
    )
    for _ in range(6):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for _ in range(rng.randrange(2, 6)):
                process.stdout.readline()  # printed just before a checkpoint is written
            time.sleep(rng.uniform(0, 0.002))
            process.kill()
        kills += process.returncode != 0
    (tmp_path / ".run.0.partial").write_bytes(b"half a checkpoint")
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    fit(None, epochs=60)[0].save(tmp_path / "straight")
    assert kills and (tmp_path / "resumed").read_bytes() == (tmp_path / "straight").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "run", "straight"]


def test_resuming_skips_what_is_done_and_a_finished_run_trains_no_more(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "run", callback=crash_in(4))
    straight, history = fit(None)
    for epochs in [4, 5, 6], []:
        seen = []
        model, resumed = fit(
            tmp_path / "run", callback=lambda history, seen=seen: seen.append(len(history.loss))
        )
        assert seen == epochs and resumed == history
        assert np.array_equal(model[0].weight, straight[0].weight) and model.classes == [0, 1, 2]


@pytest.mark.parametrize(
    ("change", "name"),
    [({"width": 9}, "model"), ({"shift": 1}, "data"), ({"lr": 0.1}, "optimizer"), ({"epochs": 7}, "epochs")],
)
def test_another_runs_checkpoint_is_refused_and_kept(change, name, tmp_path):
    fit(tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=f"differ in {name}"):
        fit(tmp_path / "run", **change)
    assert (tmp_path / "run").read_bytes() == before


def test_other_starting_weights_are_refused_but_an_interrupted_model_resumes(tmp_path):
    def run(model, **options):
        pair = np.eye(8), np.arange(8) % 2
        sprat.Trainer(model, sprat.Adam(0.1)).fit(pair, 5, progress=False, **options)
        return model[0].weight

    model, other = nn.MLP([8, 2]), nn.MLP([8, 2])
    with pytest.raises(KeyboardInterrupt):
        run(model, checkpoint=tmp_path / "run", callback=crash_in(3))
    other[0].bias += 1
    with pytest.raises(ValueError, match="weights that they start from"):
        run(other, checkpoint=tmp_path / "run")
    assert np.array_equal(run(model, checkpoint=tmp_path / "run"), run(nn.MLP([8, 2])))


def test_other_files_are_refused_and_kept(tmp_path):
    nn.MLP([2, 2]).save(tmp_path / "model")
    (tmp_path / "notes").write_text("precious")
    for name, message in (
        ("model", "is a Sprat model"),
        ("notes", "not a Sprat checkpoint"),
        ("no/run", "folder"),
    ):
        with pytest.raises((ValueError, OSError), match=message):
            fit(tmp_path / name)
    assert (tmp_path / "notes").read_text() == "precious"


def test_a_loop_of_fits_may_share_one_checkpoint(tmp_path):
    x, y = np.eye(8, dtype=np.float32), np.arange(8) % 2

    def run(calls, path):
        trainer = sprat.Trainer(nn.MLP([8, 2]), sprat.Adam(0.1))
        for _ in range(calls):
            trainer.fit((x, y), 2, 3, checkpoint=path, progress=False)
        return trainer.model[0].weight

    run(2, tmp_path / "run")
    assert np.array_equal(run(4, tmp_path / "run"), run(4, None))


def test_format_1_still_resumes(tmp_path):
    """The fixture is `fit` after three of its six epochs."""
    shutil.copy(SCRIPT.parent.parent / "fixtures/checkpoint-1.safetensors", tmp_path / "run")
    seen = []
    _, history = fit(tmp_path / "run", callback=lambda history: seen.append(len(history.loss)))
    assert seen == [4, 5, 6]
    np.testing.assert_allclose(history.loss, fit(None)[1].loss, atol=1e-3)
