import numpy as np
import pytest
from tasks.made_up import write_csv

import sprat
from sprat import data, nn
from sprat.tasks.recipes.calibration import best_gain, calibrate


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.mark.parametrize("gain", [0.4, 1, 2.5])
def test_the_gain_that_made_the_labels_is_found(gain):
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 4))
    labels = (gain * logits + random.gumbel(size=logits.shape)).argmax(1)
    assert best_gain(softmax(logits), labels) == pytest.approx(gain, rel=0.04)


def test_certainty_grows_with_the_number_of_right_answers():
    chances = np.array([[0.92, 0.04, 0.04]])
    gains = [best_gain(chances.repeat(n, 0), np.zeros(n, int)) for n in (5, 50, 5000)]
    few, some, many = (softmax(gain * np.log(chances))[0, 0] for gain in gains)
    assert 0.92 < few < 0.97 < some < 0.998 < many


def test_many_samples_of_few_people_count_as_few():
    x, labels, gains = np.ones((3000, 1), np.float32), np.zeros(3000, int), []
    for groups in None, np.arange(3000) % 3:
        model = nn.Sequential(nn.Dense(1, 2))
        model[0].weight[...], model[0].bias[...] = [[3, 0]], 0
        calibrate(model, data.TensorDataset(x, labels, classes=[0, 1], groups=groups))
        gains.append(model[0].weight[0, 0] / 3)
    assert 1.2 < gains[1] < 1.7 and gains[0] > 2.4


def test_a_trained_model_is_right_as_often_as_it_says(cli, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(12_000, 3)).astype(np.float32)
    labels = (6 * x + random.gumbel(size=x.shape)).argmax(1)
    rows = [[*row, "abc"[label]] for row, label in zip(x[:4000].tolist(), labels, strict=False)]
    write_csv(tmp_path / "t.csv", ["u", "v", "w", "label"], rows)
    cli("train", "t.csv", "--model", "linear", "--epochs", "60")
    chances = sprat.load(tmp_path / "model.safetensors").predict_proba(x[4000:])
    assert chances.max(1).mean() == pytest.approx((chances.argmax(1) == labels[4000:]).mean(), abs=0.025)
