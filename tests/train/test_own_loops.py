"""`update`, the running average of the weights, and what early stopping watches."""

import numpy as np
import pytest
import torch
from reference import Twin, assert_close
from sklearn.metrics import f1_score, roc_auc_score

import sprat
from sprat import nn

RNG = np.random.default_rng(0)
X = RNG.standard_normal((96, 4), np.float32)
Y = (X[:, 0] + RNG.normal(0, 1, 96) > 0).astype(int)


class Shift(nn.Layer):
    def __init__(self):
        self.weight, self.gradient = np.zeros(5), np.zeros(5)

    def forward(self, x):
        return x + self.weight

    def backward(self, grad_out):
        self.gradient = grad_out.sum(0)
        return grad_out

    def collect_params(self):
        return [(self.weight, self.gradient)]


def net():
    return nn.Sequential(nn.Dense(4, 5), Shift(), nn.Tanh(), nn.Dense(5, 2))


def test_update_after_backward_is_a_step():
    target = RNG.standard_normal((96, 2))
    by_hand, by_step = (sprat.Trainer(net(), sprat.AdamW(0.01), "mse", clip_norm=0.3) for _ in range(2))
    for _ in range(5):
        by_hand.model.backward(2 * (by_hand.model.forward(X, training=True) - target) / target.size)
        by_hand.update()
        by_step.step(X, target)
    before = by_hand.model.state_dict()
    for name, array in by_step.model.state_dict().items():
        assert_close(before[name], array, 1e-5)
    by_hand.model.collect_params()[0][1][0, 0] = np.nan
    with pytest.raises(ValueError, match="gradient is not finite at step 6"):
        by_hand.update()
    assert by_hand.steps == 5 and all(
        map(np.array_equal, before.values(), by_hand.model.state_dict().values())
    )


def test_the_model_ends_with_the_average_and_training_goes_on_from_the_last_weights(tmp_path):
    plain, path = sprat.Trainer(net(), sprat.Adam(0.05)), []
    for start in [0, 32, 64] * 4:
        plain.step(X[start:][:32], Y[start:][:32])
        path.append(plain.model.state_dict())
    whole, halves, resumed = (sprat.Trainer(net(), sprat.Adam(0.05), ema=0.8) for _ in range(3))
    history = whole.fit((X, Y), 4, val=(X, Y), shuffle=False, progress=False)
    assert history.val_loss[-1] == pytest.approx(whole.evaluate((X, Y)).loss)
    for _ in range(2):
        halves.fit((X, Y), 2, shuffle=False, progress=False)
    for trainer, epochs in (sprat.Trainer(net(), sprat.Adam(0.05), ema=0.8), 2), (resumed, 4):
        trainer.fit((X, Y), epochs, shuffle=False, progress=False, checkpoint=tmp_path / "run")
    for trainer in whole, halves, resumed:
        for name, array in trainer.model.state_dict().items():
            assert_close(
                array, np.average([state[name] for state in path], 0, 0.8 ** np.arange(12)[::-1]), 1e-5
            )


@pytest.mark.parametrize("monitor", ["accuracy", "auc", "f1", lambda result: result.per_class[0]["recall"]])
def test_the_best_epoch_is_that_of_the_monitor(monitor):
    trainer, val = sprat.Trainer(nn.MLP([4, 64, 2]), sprat.Adam(0.05)), (X[48:], Y[48:])
    history = trainer.fit((X[:48], Y[:48]), 99, 8, val=val, patience=4, monitor=monitor, progress=False)
    assert len(history.loss) == np.argmax(history.val_score) + 5
    result = trainer.evaluate(val)
    assert (monitor(result) if callable(monitor) else result[monitor]) == max(history.val_score)


@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_auc_and_f1_agree_with_scikit_learn(outputs):
    y, model = RNG.integers(0, max(outputs, 2), 96), nn.MLP([4, 8, outputs])
    result = sprat.Trainer(
        model, sprat.SGD(), "cross_entropy" if outputs > 1 else "binary_cross_entropy"
    ).evaluate((X, y))
    chances = model.predict_proba(X)
    assert result.auc == pytest.approx(
        roc_auc_score(y, chances if outputs > 2 else chances[:, -1], multi_class="ovr")
    )
    assert result.f1 == pytest.approx(
        f1_score(y, result.predictions, average="macro" if outputs > 2 else "binary")
    )


def test_huber_agrees_with_pytorch():
    model, y = nn.MLP([4, 3]), RNG.normal(0, 2, (96, 3))
    twin = Twin(model)
    (loss := torch.nn.functional.huber_loss(twin(X), torch.tensor(y))).backward()
    assert sprat.Trainer(model, sprat.SGD(1.0), "huber").step(X, y) == pytest.approx(loss.item(), rel=1e-5)
    assert_close(model[0].weight, twin.weights[0] - twin.weights[0].grad)


class TwoHeads(nn.Module):
    def __init__(self):
        self.body, self.left, self.right, self.spare = (nn.Parameter(np.full(4, k / 4)) for k in range(1, 5))

    def call(self, x):
        return x * self.body * self.left, x * self.body * self.right


def test_update_leaves_out_weights_that_no_gradient_has_reached():
    model = TwoHeads()
    trainer = sprat.Trainer(model, sprat.AdamW(0.01, 0.5))
    with pytest.raises(ValueError, match="backward before update"):
        trainer.update()
    body, *heads, spare = twins = [
        torch.tensor(each, requires_grad=True) for each in model.state_dict().values()
    ]
    optimizer = torch.optim.AdamW(twins, 0.01, weight_decay=0.5)
    for number, head in enumerate([0, 0, 1, 0, 1, 1, 0, 1]):
        outputs = model.forward(X)
        model.backward(tuple(y if k == head else None for k, y in enumerate(outputs)))
        optimizer.zero_grad()
        ((torch.tensor(X) * body * heads[head]) ** 2 / 2).sum().backward()
        if number == 4:  # a penalty by hand
            model.collect_params()[-1][1][...], spare.grad = 1, torch.ones(4)
        trainer.update()
        optimizer.step()
    for found, wanted in zip(model.state_dict().values(), twins, strict=True):
        assert_close(found, wanted.detach().numpy(), 1e-6)
