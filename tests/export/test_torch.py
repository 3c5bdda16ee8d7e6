import pickle

import numpy as np
import pytest
import torch
from export.models import BUILDERS, build
from torch import nn as t

import sprat
from sprat.export.torch_table import TWINS
from sprat.nn.model_file import built_in_layers


def test_the_table_has_every_layer():
    assert set(TWINS) == set(built_in_layers().values())


@pytest.mark.parametrize("name", BUILDERS)
def test_there_and_back(name):
    model, x = build(name)
    state = torch.random.get_rng_state()
    module = pickle.loads(pickle.dumps(sprat.to_torch(model)))
    assert torch.equal(state, torch.random.get_rng_state())
    np.testing.assert_allclose(module(torch.tensor(x)).detach(), model.forward(x), atol=1e-4, rtol=1e-4)
    back = sprat.from_torch(module, model.input_shape)
    np.testing.assert_allclose(back.forward(x), model.forward(x), atol=1e-5, rtol=1e-5)
    assert back.task == model.task


def test_training_carries_on_in_torch_with_the_same_layers_frozen():
    model, x = build("batch-norm", 8)
    model[0].trainable = model[1].trainable = False
    model.classes, y = list("abcdef"), np.arange(8) % 6
    module = sprat.to_torch(model).train()
    optimizer, trainer = torch.optim.SGD(module.parameters(), 0.05), sprat.Trainer(model, sprat.SGD(0.05))
    for _ in range(3):
        optimizer.zero_grad()
        loss = t.functional.cross_entropy(module(torch.tensor(x)), torch.tensor(y))
        loss.backward()
        optimizer.step()
        assert loss.item() == pytest.approx(trainer.step(x, y), abs=1e-4)
    back = sprat.from_torch(module, model.input_shape)
    np.testing.assert_allclose(back.forward(x), model.forward(x), atol=1e-3)
    assert (back.classes, back[1].trainable, back[3].trainable) == (model.classes, False, True)
    assert module.training


SHARED = t.ReLU()
FOREIGN = {
    "mlp": (
        (7,),
        lambda: [t.Linear(7, 5), SHARED, t.Linear(5, 5, bias=False), SHARED, t.Identity(), t.Softmax(1)],
    ),
    "signal": (
        (20, 3),
        lambda: [
            t.Sequential(t.Conv1d(3, 4, 4, padding="same"), t.BatchNorm1d(4), t.LeakyReLU(0.3, inplace=True)),
            *(
                t.MaxPool1d(2),
                t.Flatten(),
                t.Dropout(0.5),
                t.BatchNorm1d(40),
                t.LayerNorm(40),
                t.Linear(40, 2),
            ),
        ],
    ),
    "image": (
        (9, 8, 2),
        lambda: [
            *(t.BatchNorm2d(2, affine=False), t.Conv2d(2, 4, (3, 2), (2, 1), 1, groups=2), t.AvgPool2d(2)),
            *(t.Softmax(1), t.AdaptiveAvgPool2d(1), t.Flatten(), t.Linear(4, 3)),
        ],
    ),
    "grey": ((6, 5), lambda: [t.Conv2d(1, 2, 3), t.Flatten(), t.Linear(24, 3)]),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", FOREIGN)
def test_modules_with_channels_first(name):
    torch.manual_seed(0)
    shape, layers = FOREIGN[name]
    module, x = t.Sequential(*layers()), torch.randn(4, *shape)
    given = x[:, None] if name == "grey" else x.movedim(-1, 1)
    module(given * 2 + 1)  # moves the running statistics
    model = sprat.from_torch(module, shape)
    np.testing.assert_allclose(model.forward(x), module.eval()(given.clone()).detach(), atol=1e-5)


def hooked():
    module = t.Linear(3, 3)
    module.register_forward_hook(lambda module, x, y: y + 1)
    return module


@pytest.mark.parametrize(
    ("layers", "complaint"),
    [
        ([t.ReLU(), t.LSTM(3, 3)], r"Module 1 \(LSTM\) has no Sprat layer"),
        ([t.GELU()], "approximate='tanh'"),
        ([t.Conv1d(3, 3, 3, padding=1, padding_mode="reflect")], "padding_mode='reflect'"),
        ([t.MaxPool1d(2, ceil_mode=True)], "ceil_mode=True"),
        ([t.Conv1d(8, 3, 1)], "channels last"),
        ([t.Conv1d(3, 8, 1), t.Linear(8, 2)], "another axis"),
        ([t.Conv1d(3, 3, 1), t.Softmax(-1)], "another axis"),
        ([t.Conv1d(3, 3, 1), t.Flatten()], "ends in Flatten"),
        ([hooked()], "computes something else"),
    ],
)
def test_what_sprat_cannot_do_is_refused(layers, complaint):
    with pytest.raises(ValueError, match=complaint):
        sprat.from_torch(t.Sequential(*layers), (8, 3))
