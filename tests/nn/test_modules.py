"""Models and losses that users write as formulas."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from export.tools import classify_here, train_in_c
from reference import Twin, assert_close, randomise

import sprat
from sprat import data, nn, ops

FIXTURE = Path(__file__).parent.parent / "fixtures/model-2.safetensors"
RNG = np.random.default_rng(0)
WINDOWS, KINDS = RNG.standard_normal((90, 5, 2), np.float32), RNG.integers(0, 10, 90)
Y = WINDOWS[:, -1, 0] + KINDS / 10


class Towers(nn.Module):
    def __init__(self):
        self.signal, self.kind = nn.GRU(2, 8), nn.Embedding(10, 3)
        self.gain, self.head = nn.Parameter(np.ones(11)), nn.Dense(11, 1)

    def call(self, window, kind):
        both = np.concatenate([self.signal(window), self.kind(kind)], axis=-1)
        return self.head(np.tanh(both * self.gain))


def quantile(output, target):
    error = target - output
    return np.maximum(0.9 * error, -0.1 * error)


def fitted(samples=((WINDOWS, KINDS), Y), epochs=2, loss=quantile, **options):
    model = Towers()
    sprat.Trainer(model, sprat.Adam(0.02), loss).fit(
        samples, epochs, shuffle=False, progress=False, **options
    )
    return model


def test_it_learns_a_quantile():
    model = fitted(epochs=60)
    assert (model.task, model.input_shape) == ("values", ((5, 2), ()))
    assert 0.75 < np.mean(model.predict((WINDOWS, KINDS))[:, 0] >= Y) <= 1
    assert abs(model.predict((WINDOWS, KINDS))[:, 0] - Y).mean() < 0.3


def test_every_form_of_data_gives_the_same_model():
    dataset, wanted = data.TensorDataset((WINDOWS, KINDS), Y), fitted().predict((WINDOWS, KINDS))
    samples = [((window, kind), y) for window, kind, y in zip(WINDOWS, KINDS.tolist(), Y, strict=True)]
    for form in dataset, data.Subset(samples, range(90)), ((WINDOWS, KINDS), Y[:, None]):
        assert_close(fitted(form).predict(form[0] if isinstance(form, tuple) else form), wanted, 1e-6)
    model = Towers()
    trainer = sprat.Trainer(model, sprat.Adam(0.02), quantile)
    trainer.fit(data.DataLoader(dataset, 32, shuffle=False), 1, val=samples, progress=False)
    for start in range(0, 90, 32):
        trainer.step((WINDOWS[start:][:32], KINDS[start:][:32]), Y[start:][:32])
    assert_close(model.predict(data.DataLoader(dataset, 7, shuffle=False)), wanted, 1e-5)
    assert trainer.evaluate(dataset).loss == pytest.approx(quantile(wanted, Y[:, None]).mean(), abs=1e-5)


def test_names_and_order_follow_the_attributes(capsys):
    model = Towers()
    gru = [f"signal.{name}" for name in ("weight", "recurrent_weight", "bias", "recurrent_bias")]
    assert list(model.state_dict()) == [*gru, "kind.weight", "gain", "head.weight", "head.bias"]
    assert [w.shape for w, _ in model.collect_params()] == [w.shape for w in model.state_dict().values()]
    assert_close(model.call(WINDOWS.astype(float), KINDS), model.predict((WINDOWS, KINDS)))
    model.summary()
    assert capsys.readouterr().out.splitlines()[1].split() == ["signal", "GRU", "(8,)", "288", "1,152"]


def test_state_and_reset():
    model, fresh = fitted(), Towers()
    state = model.state_dict()
    fresh.load_state_dict(state)
    assert_close(fresh.forward((WINDOWS, KINDS)), model.forward((WINDOWS, KINDS)), 0)
    with pytest.raises(ValueError, match=r"lacks gain.*has no extra.*head\.bias has the shape"):
        fresh.load_state_dict(
            {**{k: 0 * v for k, v in state.items() if k != "gain"}, "extra": 1, "head.bias": [1, 2]}
        )
    assert fresh.head.weight.any()
    model.reset(0)
    assert all(map(np.array_equal, model.state_dict().values(), Towers().state_dict().values()))
    assert state["gain"].tolist() != model.gain.value.tolist() == [1] * 11
    chain = nn.Sequential(nn.Dense(2, 2), nn.BatchNorm(2))
    chain.forward(WINDOWS, training=True)
    chain.reset(5)
    wanted = nn.Sequential(nn.Dense(2, 2), nn.BatchNorm(2), seed=5).state_dict()
    assert all(map(np.array_equal, chain.state_dict().values(), wanted.values()))


def ramped(x):
    return x * np.arange(4)


class Block(nn.Module):
    def __init__(self, shared):
        self.shared, self.attend = shared, nn.Attention(4, 2, causal=True)

    def call(self, x, scale=1.0):
        self.inner = self.shared(x) * scale
        return x + self.attend(nn.ReLU()(self.inner), mask=x[..., 0] > -9)


class Writer(nn.Module):
    """Tied and shared weights, nesting, arguments that are no arrays, and a value kept on self."""

    def __init__(self):
        self.tokens, self.places, shared = nn.Embedding(7, 4), nn.Embedding(6, 4), nn.Dense(4, 4)
        self.blocks = [Block(shared), Block(shared)]
        self.ends = {"norm": nn.Sequential(nn.LayerNorm(4), nn.Lambda(ramped), nn.Dropout(0.5))}

    def call(self, text):
        x = self.blocks[0](self.blocks[0](self.tokens(text) + self.places(np.arange(6))), scale=0.5)
        return self.ends["norm"](self.blocks[1](x) + self.blocks[1].inner) @ self.tokens.weight.T


def test_a_file_holds_all_of_it_and_trains_on(tmp_path):
    model, text = randomise(Writer(), RNG), RNG.integers(0, 7, (20, 7))
    model.blocks[1].attend.trainable = False
    with pytest.raises(ValueError, match="Run the model once"):
        model.save(tmp_path / "model")
    model.predict(text[:, :6])
    model.save(tmp_path / "model")
    sprat.load(tmp_path / "model").save(tmp_path / "again")
    twins = [sprat.load(tmp_path / "again"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    assert twins[0].blocks[0].shared is twins[0].blocks[1].shared and repr(twins[0]) == "Writer()"
    before = model.tokens.weight.copy()
    for each in model, *twins:
        sprat.Trainer(each, sprat.Adam(0.01)).fit((text[:, :6], text[:, 1:]), 2, 8, progress=False)
    for twin in twins:
        assert all(map(np.array_equal, twin.state_dict().values(), model.state_dict().values()))
    assert (model.tokens.weight != before).all()
    with pytest.raises(ValueError, match="was saved for inputs of the shapes"):
        twins[0].predict(text)


def test_format_2_opens():
    """The fixture's metadata has what its formulas gave when it was written."""
    model = sprat.load(FIXTURE)
    assert_close(model.forward(model.metadata["input"]), model.metadata["output"])


def test_a_chain_with_formulas_is_still_a_chain_after_loading(tmp_path):
    model = nn.Sequential(Towers(), nn.Lambda(np.exp), nn.Dense(1, 2))
    wanted = model.predict_proba((WINDOWS, KINDS))
    model.save(tmp_path / "model")
    loaded = sprat.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba((WINDOWS, KINDS)), wanted)
    assert np.array_equal(loaded[0].head.weight, model[0].head.weight) and len(loaded) == 3


@pytest.mark.parametrize("bad", [10, -1, 2.5, 2**40])
def test_an_index_out_of_range_is_named_and_changes_nothing(bad, tmp_path):
    model, kinds = Towers(), np.where(np.arange(90) == 77, bad, KINDS)
    trainer, before = sprat.Trainer(model, sprat.SGD(0.0, weight_decay=1), "mse"), model.state_dict()
    for call in (
        model.predict,
        model.forward,
        lambda x: trainer.fit((x, Y), 1, progress=False),
        lambda x: trainer.evaluate((x, Y)),
    ):
        with pytest.raises(IndexError, match=r"Sample 77 has the index .* from 0 to 9"):
            call((WINDOWS, kinds))
    assert all(map(np.array_equal, model.state_dict().values(), before.values()))
    if bad == 10:
        sprat.export_c(model, tmp_path, name="net")
        samples = np.column_stack([WINDOWS.reshape(90, -1), kinds])[76:78]
        assert classify_here(tmp_path, samples)[1].tolist() == [0, -1]


def test_weights_that_would_not_learn_are_refused():
    stray = nn.Parameter([1.0])
    with pytest.raises(TypeError, match="Lambda uses weights that are in no attribute"):
        nn.Sequential(nn.Lambda(lambda x: x * stray)).forward([[1.0]])
    with pytest.raises(TypeError, match="The loss uses weights"):
        fitted(loss=lambda output, target: output * stray)


def test_changes_reach_the_compiled_program():
    class Scaled(nn.Module):
        def __init__(self):
            self.factor, self.weight = 2.0, nn.Parameter([1.0])

        def call(self, x):
            return x * self.factor * self.weight.value

    model, scale = Scaled(), [1.0]
    assert model.forward([[1.0]]) == 2
    model.factor, model.weight.value = 3.0, [2.0]
    assert model.forward([[1.0]]) == 6
    trainer = sprat.Trainer(model, sprat.SGD(0.0), lambda output, target: output * scale[0])
    for scale[0] in 1.0, 5.0:
        assert trainer.fit(([[1.0]], [0.0]), 1, progress=False).loss == [6 * scale[0]]


def test_a_checkpoint_knows_the_formulas(tmp_path):
    first = fitted(checkpoint=tmp_path / "run")
    assert_close(fitted(epochs=3, checkpoint=tmp_path / "run").gain.value, fitted(epochs=3).gain.value, 0)
    assert first.gain.value.tolist() != [1] * 11
    with pytest.raises(ValueError, match="differ in formulas"):
        fitted(
            epochs=3, loss=lambda output, target: 2 * quantile(output, target), checkpoint=tmp_path / "run"
        )


def test_a_loss_of_labels_makes_a_classifier_and_follows_the_built_in_one():
    def cross_entropy(logits, labels):
        return -np.take_along_axis(ops.log_softmax(logits), labels[:, None], axis=-1)

    x, y, models = WINDOWS[:, 0], KINDS % 3, [nn.MLP([2, 9, 3]) for _ in range(2)]
    trainers = [
        sprat.Trainer(m, sprat.Adam(), loss)
        for m, loss in zip(models, (cross_entropy, "cross_entropy"), strict=True)
    ]
    assert_close(*[trainer.fit((x, y), 3, progress=False).loss for trainer in trainers])
    assert models[0].task == "classes" and trainers[0].evaluate((x, y)).accuracy == models[1].accuracy(x, y)


def test_several_outputs_and_targets_with_noise():
    class Encoder(nn.Module):
        def __init__(self):
            self.mean, self.spread = nn.Dense(2, 300), nn.Parameter(np.full(300, 2.0))

        def call(self, x):
            return self.mean(x) + self.spread * ops.noise_like(self.mean(x)), self.mean(x), self.spread

    model, x = Encoder(), WINDOWS[:, 0]
    drawn, mean, spread = model.forward(x, training=True)
    noise = (drawn - mean) / spread
    assert (
        abs(noise.mean()) < 0.02
        and abs(noise.std() - 1) < 0.02
        and abs(np.corrcoef(noise)[0, 1:]).max() < 0.3
    )
    assert model.backward((np.ones_like(drawn), None, None)).shape == x.shape
    assert_close(model.spread.grad, noise.sum(0), 1e-4)
    assert np.array_equal(*model.predict(x)[:2])
    trainer = sprat.Trainer(model, sprat.SGD(0.1), lambda y, t: (y[0] - t[0][:, None]) ** 2 * t[1][:, None])
    assert trainer.evaluate((x, (Y, KINDS))).loss == pytest.approx(
        ((mean - Y[:, None]) ** 2 * KINDS[:, None]).mean()
    )
    with pytest.raises(ValueError, match="Give a loss of your own"):
        sprat.Trainer(model, sprat.SGD(), "mse").step(x, Y)


def test_masked_attention_agrees_with_pytorch():
    layer, x = randomise(nn.Attention(6, 2), RNG), RNG.standard_normal((9, 5, 6), np.float32)
    mask, inputs = (
        np.arange(5) < RNG.integers(1, 6, (9, 1)),
        torch.tensor(x, dtype=torch.float64, requires_grad=True),
    )
    wanted = Twin(layer).attend(layer, inputs.transpose(0, 1), mask).transpose(0, 1)
    assert_close(layer(x, mask=mask), wanted)
    wanted.sum().backward()
    assert_close(layer.backward(np.ones_like(x))[0], inputs.grad)
    assert_close(layer(x, mask=mask & False), np.broadcast_to(layer.out_bias, x.shape))


def test_it_learns_on_the_chip_as_here(tmp_path):
    model, options = fitted(epochs=1), {"optimizer": sprat.Adam(0.01), "loss": quantile, "clip_norm": 0.1}
    sprat.export_c(model, tmp_path, name="net", trainable=True, batch_size=3, **options)
    batches = [
        (np.column_stack([WINDOWS.reshape(90, -1), KINDS])[k : k + 3], Y[k : k + 3]) for k in range(0, 90, 3)
    ]
    trainer = sprat.Trainer(model, **options)
    wanted = [trainer.step((x[:, :10].reshape(3, 5, 2), x[:, 10]), y) for x, y in batches]
    np.testing.assert_allclose(train_in_c(tmp_path, batches), wanted, atol=1e-3)
