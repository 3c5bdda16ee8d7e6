"""The default recipe for tables, on simulated ones whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import sprat
from sprat import data, nn
from sprat.tasks.recipes import stopping
from sprat.tasks.recipes.calibration import best_correction
from sprat.tasks.sources.given import parts_of
from sprat.tasks.sources.options import DataOptions


def frame_of(x, y, **more):
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **more)


def test_noise_gets_the_class_shares():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2300, 20)), rng.random(2300) < 0.1
    result = sprat.fit((x[:300], y[:300]), test=(x[300:], y[300:]))
    share = y[:300].mean()
    assert result.evaluation.loss < 1.04 * -np.log(np.where(y[300:], share, 1 - share)).mean()
    assert abs(result.model.predict_proba(x[300:])[:, 1].mean() - share) < 0.02


def test_a_correction_undoes_a_known_distortion():
    rng = np.random.default_rng(0)
    logit = 1.5 * rng.normal(size=20_000) - 3
    labels = (logit + rng.logistic(size=20_000) > 0).astype(int)
    wrong = 1 / (1 + np.exp(-2 * (logit + 1)))
    (gain, shifts), _ = best_correction(np.stack([1 - wrong, wrong], 1), labels)
    assert gain == 0.5 and shifts[1] - shifts[0] == pytest.approx(-1, abs=0.1)


def test_steps_in_a_skewed_column_get_bins_that_int8_keeps(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1000, 2))
    result = sprat.fit(frame_of(np.exp(3 * z), np.sin(3 * z[:, 0]) + np.sign(z[:, 1])), label="y")
    assert result.recipe.bins and result.evaluation.r2 > 0.9
    x = np.array([sample for sample, _ in result.parts.test])
    export = sprat.export_c(result.model, None, name="net", int8=result.parts.train)
    assert export.form == "int8" and abs(export.outputs(x) - result.model.predict(x)).mean() < 0.03
    result.model.save(tmp_path / "m.safetensors")
    assert (sprat.load(tmp_path / "m.safetensors").predict(x) == result.model.predict(x)).all()


def test_amounts_with_a_long_tail_are_positive_and_right_at_each_size():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1600, 3))
    mean = 100 * np.exp(1.5 * x[:, 0])
    y = mean * rng.gamma(20, 1 / 20, 1600)
    result = sprat.fit((x[:600], y[:600]), test=(x[600:], y[600:]))
    found = result.model.predict(x[600:]).ravel()
    assert result.recipe.log_link and found.min() > 0
    assert np.median(abs(np.log(found / mean[600:]))) < 0.15
    assert result.model.predict(np.full((1, 3), 1e9)) < 3 * y.max()


def test_a_category_with_many_values_is_embedded():
    rng = np.random.default_rng(0)
    shops, x = rng.integers(0, 400, 4000), rng.normal(size=(4000, 1))
    y = rng.normal(size=400)[shops] + 0.3 * x[:, 0]
    result = sprat.fit(frame_of(x, y, colour=[f"c{k}" for k in shops]), label="y", epochs=10)
    assert result.evaluation.r2 > 0.85 and result.facts()["parameters"] < 15_000


def test_rare_values_past_the_usual_number_get_no_input():
    values = [f"c{k}" for k in [*range(300)] * 4 + [*range(300, 350)]]
    rng = np.random.default_rng(0)
    frame = frame_of(rng.normal(size=(1250, 1)), rng.normal(size=1250), colour=rng.permutation(values))
    assert set(data.read_table(frame, "y").schema["categories"]["colour"]) == set(values[:300])


def test_folds_keep_groups_apart():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(20), 10)
    frame = frame_of(rng.normal(size=(200, 2)), rng.normal(size=200), person=people)
    folds = stopping._folds(parts_of(frame, None, DataOptions(label="y", group="person"), 0), 5, 0)
    assert len(folds) == 5
    for train, val in folds:
        assert not set(people[train.indices]) & set(people[val.indices])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Bins([0], [[1, 1]]), "greater than the one before"),
        (lambda: nn.Bins([0, 1], [[1, 2]]), "for each of 2 columns"),
        (lambda: nn.Bins([3], [[1, 2]]).forward([[1, 2]]), "the column 3"),
        (lambda: nn.OneHotEmbedding([(0, 5), (4, 9)], 2), "do not overlap"),
        (lambda: nn.OneHotEmbedding([(0, 5)], 2).forward([[1, 2]]), "5 or more"),
    ],
)
def test_bad_settings_of_the_layers(build, message):
    with pytest.raises(ValueError, match=message):
        build()
