import pickle

import numpy as np
import pytest
import torch
from export.models import BUILDERS, build
from layer_table import BUILT_IN
from torch import nn as t
from torch.nn import functional as f

import sprat
from sprat.export.torch.table import TWINS


def test_the_table_has_every_layer():
    assert set(TWINS) == BUILT_IN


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


class Block(t.Module):
    def __init__(self, before, after):
        super().__init__()
        self.conv, self.norm = t.Conv2d(before, after, 3, padding=1), t.BatchNorm2d(after)
        self.shortcut = t.Identity() if before == after else t.Conv2d(before, after, 1)

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += self.shortcut(x)
        return f.relu(y, inplace=True)


class Net(t.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = t.ModuleList([Block(2, 2), Block(2, 3)]), t.Linear(48, 5)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        x = f.dropout(f.max_pool2d(x, 2), 0.3, self.training)
        return self.head(x.view(x.size(0), -1)).softmax(dim=1)


class Calling(t.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.conv = function, t.Conv1d(3, 3, 3, padding=1)

    def forward(self, x):
        return self.function(self.conv, x)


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
    "no-linear": ((4, 3), lambda: [t.Conv1d(3, 2, 4), t.Dropout1d(), t.Flatten(), t.Softmax()]),
    "classes": ((9, 8, 2), lambda: [Net()]),
    "grey": ((6, 5), lambda: [t.Conv2d(1, 2, 3), t.Flatten(), t.Linear(24, 3)]),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Implicit dimension")
@pytest.mark.parametrize("name", FOREIGN)
def test_modules_with_channels_first(name):
    torch.manual_seed(0)
    shape, layers = FOREIGN[name]
    module, x = t.Sequential(*layers()), torch.randn(4, *shape)
    given = x[:, None] if name == "grey" else x.movedim(-1, 1).contiguous()
    module(given * 2 + 1)  # moves the running statistics
    model = sprat.from_torch(module, shape)
    np.testing.assert_allclose(model.forward(x), module.eval()(given.clone()).detach(), atol=1e-5)


def test_a_module_that_puts_the_channels_first_itself():
    module, x = Calling(lambda conv, x: torch.tanh(conv(x.transpose(1, 2))).mean(-1)), torch.randn(4, 8, 3)
    np.testing.assert_allclose(sprat.from_torch(module, (8, 3)).forward(x), module(x).detach(), atol=1e-5)


@pytest.mark.parametrize("first", [False, True])
def test_the_order_before_a_first_flatten_is_the_callers_to_say(first):
    module, x = t.Sequential(t.Flatten(), t.Linear(24, 2)), torch.randn(5, 4, 2, 3)
    model = sprat.from_torch(module, (4, 2, 3), channels_first=first)
    np.testing.assert_allclose(model.forward(x), module(x.movedim(-1, 1) if first else x).detach(), atol=1e-5)


def test_a_new_head_does_not_take_the_old_class_names():
    model = sprat.nn.MLP([3, 2])
    model.classes = ["cat", "dog"]
    module = sprat.to_torch(model)
    module[0] = t.Linear(3, 5)
    assert sprat.from_torch(module, 3).classes is None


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
        ([t.LogSoftmax(-1)], "Leave it out"),
        ([Calling(lambda conv, x: conv(x / 255))], r"Module 0 \(Calling\) calls truediv"),
        ([Calling(lambda conv, x: conv(x) + 1)], "not a chain"),
        ([Calling(lambda conv, x: (conv(x), x))], "not a chain"),
        ([Calling(lambda conv, x: conv(x) if x.sum() > 0 else x)], "cannot trace"),
        ([Calling(lambda conv, x: torch.add(conv(x), x, alpha=2))], "computes something else"),
        ([Calling(lambda conv, x: x.view(-1, 7))], "cannot run"),
        ([hooked()], "computes something else"),
    ],
)
def test_what_sprat_cannot_do_is_refused(layers, complaint):
    with pytest.raises(ValueError, match=complaint):
        sprat.from_torch(t.Sequential(*layers), (8, 3))
