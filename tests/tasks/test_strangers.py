"""Random data under random names: what nothing predicts scores at chance, and honest data is left alone."""

import os

import numpy as np
import pytest
from tasks import strangers

from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

SEEDS = range(int(os.environ.get("SPRAT_SEEDS", 6)))
CLEARLY_ABOVE_CHANCE = 0.7  # chance is an accuracy of 0.25, or an R² of 0


def made(maker, seed, tmp_path):
    (folder := tmp_path / str(seed)).mkdir()
    return maker(np.random.default_rng([seed, len(maker.__name__)]), folder)


def memorised(parts):
    """The score of the nearest training sample's label, which no net's memory could beat."""
    (x, y), (new, true) = (
        [field.take(own.locate(slice(None))) for field in own.fields]
        for own in (parts.train.storage(), parts.test.storage())
    )
    x, new = (each.reshape(len(each), -1) for each in (x, new))
    said = [y[((new**2).sum(1)[:, None] - 2 * new @ x.T + (x**2).sum(1)).argmin(1)]]
    said += [y[np.abs(a[:, None] - b).argmin(1)] for a, b in zip(new.T, x.T, strict=True)]  # by one column
    if parts.schema["task"] == "classes":
        return max(np.mean(own == true) for own in said)
    return max(1 - np.mean((own - true) ** 2) / true.var() for own in said)


@pytest.mark.parametrize("maker", strangers.UNPREDICTABLE)
def test_memory_earns_nothing(maker, tmp_path):
    scores = {}
    for seed in SEEDS:
        path, options = made(maker, seed, tmp_path)
        scores[seed] = memorised(read_and_split(path, DataOptions(**options), seed=seed))
    assert not {seed: score for seed, score in scores.items() if score > CLEARLY_ABOVE_CHANCE}


@pytest.mark.parametrize("maker", [strangers.table_that_drifts, strangers.folder_of_people])
def test_a_random_split_would_have_rewarded_it(maker, tmp_path):
    path, options = made(maker, 0, tmp_path)
    assert memorised(read_and_split(path, DataOptions(**options, split="random"))) > CLEARLY_ABOVE_CHANCE


@pytest.mark.parametrize("seed", SEEDS[::6])
@pytest.mark.parametrize("maker", strangers.UNPREDICTABLE)
def test_a_default_run_scores_at_chance(cli, maker, seed, tmp_path):
    path, options = made(maker, 1000 + seed, tmp_path)
    facts = cli("train", path, "--json", *[f"--{name}={value}" for name, value in options.items()]).json
    assert facts.get("accuracy", facts.get("r2")) < CLEARLY_ABOVE_CHANCE


def test_honest_data_keeps_its_inputs_and_its_random_split(tmp_path):
    doubted = {}
    for seed in range(7 * len(SEEDS)):
        path, options = made(strangers.honest_table, seed, tmp_path)
        parts = read_and_split(path, DataOptions(**options))
        if parts.schema["left_out"] or parts.split.kind != "random":
            doubted[seed] = parts.schema["left_out"], parts.split.rule
    assert not doubted
