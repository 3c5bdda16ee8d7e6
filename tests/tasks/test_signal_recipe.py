import numpy as np
import pandas as pd
import pytest

import sprat
from sprat import nn
from sprat.data import TensorDataset
from sprat.nn.summary import count_parameters
from sprat.tasks.recipes import signals
from sprat.tasks.recipes.kinds import build, candidates
from sprat.tasks.recipes.series import may_be_series


def schema_of(*shape, classes="ab"):
    kind = "signals" if len(shape) == 2 else "vectors"
    return {"kind": kind, "sample_shape": list(shape), "classes": list(classes) or None, "group": None}


def net(shape, number=0):
    recipe = signals.member(signals.recipe(100, schema_of(*shape)), number)
    return build(recipe, nn.Standardize(0, 1, low=-100, high=100), shape, 10, 0)


def bumps(count, length=48):
    """One hump or two, anywhere."""
    rng, y = np.random.default_rng(0), np.arange(count) % 2
    time = np.arange(length) - rng.uniform(8, length - 8, (count, 1))
    x = np.exp(-((time / 4) ** 2)) * (1 - y[:, None] * np.exp(-((time / 1.5) ** 2)))
    return x * rng.uniform(1, 3, (count, 1)) + rng.normal(0, 0.05, x.shape), y


def walks(*shape):
    return np.random.default_rng(0).normal(size=shape).cumsum(1).astype(np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (24, 1), (51, 24), (62, 144), (20_000, 1)])
def test_the_net_stays_small_at_any_length_and_with_many_channels(shape):
    for number in range(3):
        model = net(shape, number)
        assert model.output_shape(shape) == (10,) and count_parameters(model)[0] <= 40_000


@pytest.mark.parametrize("length", [100, 3000])
def test_the_net_spans_half_of_a_signal_or_more(length):
    convolutions = [layer for layer in net((length, 1)) if isinstance(layer, nn.Conv1D)]
    steps = np.cumprod([1] + [conv.stride for conv in convolutions[:-1]])
    span = 1 + sum(
        (c.kernel_size - 1) * c.dilation * step for c, step in zip(convolutions, steps, strict=True)
    )
    assert 0.48 * length <= span <= 1.5 * length


def test_whitened_filters_are_no_copies_of_the_signal_and_keep_their_size():
    x = np.dstack([walks(40, 200), np.zeros((40, 200), np.float32)])
    model = net((200, 2))
    before = model[1].weight.copy()
    signals.whiten(model, TensorDataset(x, np.zeros(40, int)))
    patches = np.lib.stride_tricks.sliding_window_view(x[..., 0], len(before), 1).reshape(-1, len(before))
    plain, white = (np.median(abs(np.corrcoef((patches @ w[:, 0]).T))) for w in (before, model[1].weight))
    assert plain > 0.8 and white < 0.4
    np.testing.assert_allclose((model[1].weight ** 2).sum((0, 1)), (before**2).sum((0, 1)), rtol=1e-5)
    assert (model[1].weight[:, 1] ** 2).sum() < (model[1].weight[:, 0] ** 2).sum()  # the constant channel


def test_one_scale_for_a_row_is_that_of_all_its_values():
    x = walks(50, 20) + np.arange(20)
    x[:, 0] = 7
    scaling = signals.as_one_channel(
        nn.Standardize(x.mean(0), x.std(0) + (x.std(0) == 0), low=x.min(0), high=x.max(0))
    )
    found = scaling.mean, scaling.std, scaling.low, scaling.high
    np.testing.assert_allclose(np.ravel(found), [x.mean(), x.std(), x.min(), x.max()], rtol=1e-5)


def test_values_are_not_warped_and_given_epochs_are_kept():
    assert not any(each.warp for each in candidates(schema_of(30, 4, classes=""), 500, None, None))
    assert [(each.warp, each.epochs) for each in candidates(schema_of(30, 4), 500, None, 7)] == [
        (1, 7),
        (0, 7),
    ]


def test_rows_may_be_series_if_near_columns_are_alike_and_share_a_unit():
    noise = np.random.default_rng(1).normal(size=(200, 48))
    pictures = walks(200, 10, 10).cumsum(2).reshape(200, -1)
    cases = [
        (walks(200, 48), True),
        (bumps(200)[0] + noise, True),
        (np.sin(np.arange(48) * 2.5 + 9 * noise[:, :1]), True),
        (noise, False),
        (noise + 3 * noise[:, :1], False),
        (walks(200, 48) * 10.0 ** np.random.default_rng(2).integers(0, 4, 48), False),
        (walks(200, 8), False),
        (pictures, False),
        (np.ones((200, 48)), False),
    ]
    found = [may_be_series(TensorDataset(x, np.zeros(200, int)), schema_of(x.shape[1])) for x, _ in cases]
    assert found == [expected for _, expected in cases]


def test_a_table_of_series_gets_convolutions_and_the_integer_form(tmp_path):
    x, y = bumps(200)
    frame = pd.DataFrame(x).add_prefix("v").assign(kind=np.array(["one", "two"])[y])
    result = sprat.fit(frame, label="kind", epochs=30, out=tmp_path / "model.safetensors")
    assert result.recipe.model == "cnn1d" and result.evaluation.accuracy >= 0.95
    model = sprat.load(tmp_path / "model.safetensors")
    export = sprat.export_c(model, None, name="net", int8=x)
    assert export.form == "int8" and np.mean(export.outputs(x).argmax(1) == y) >= 0.95
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(x))


@pytest.mark.slow
def test_smooth_rows_keep_dense_layers_where_single_columns_matter():
    x = walks(1500, 48)
    y = x @ np.random.default_rng(1).normal(size=48) - x[:, 30]
    result = sprat.fit((x, y), epochs=20)
    assert result.recipe.model == "mlp" and result.evaluation.r2 > 0.9


@pytest.mark.slow
def test_a_few_series_get_convolutions_without_a_trial():
    x, y = bumps(220)
    result = sprat.fit((x[:20], y[:20]), test=(x[20:], y[20:]))
    assert result.recipe.model == "cnn1d" and result.evaluation.accuracy >= 0.95


@pytest.mark.slow
def test_the_warp_is_dropped_where_the_class_is_a_time():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    x = rng.normal(0, 0.1, (400, 64, 1))
    x[np.arange(400), 10 + y] += 3
    result = sprat.fit((x, y), epochs=60, task="classes")
    assert not result.recipe.warp and result.evaluation.accuracy == 1


@pytest.mark.slow
def test_an_ensemble_has_nets_of_several_kinds_and_the_integer_form():
    x, y = bumps(100)
    model = sprat.fit((x[..., None], y), epochs=20, ensemble=3).model
    assert len({(each.metadata["recipe"]["lean"], each.metadata["recipe"]["warp"]) for each in model}) == 3
    assert sprat.export_c(model, None, name="net", int8=x[..., None]).form == "int8"


def test_a_column_of_people_spares_the_trials_of_augmentations():
    schema = {"kind": "recordings", "sample_shape": [128, 3], "classes": ["a", "b"], "triads": [[0, 1, 2]]}

    def count(**left_out):
        return len(candidates(schema | {"group": None, "left_out": left_out}, 1000, None, None))

    assert (count(subject_id="group"), count(machine="group"), count()) == (1, 3, 3)
