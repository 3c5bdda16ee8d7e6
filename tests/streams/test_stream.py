import itertools
import os

import numpy as np
import pytest
from streams.stream_models import (
    MODELS,
    RandomNet,
    each_hop,
    readings_for,
    recurrent,
    signal,
    unpadded,
    windows_of,
)

import sprat
from sprat import nn
from sprat.export.checks import Subject
from sprat.export.stream.settings import settings_for

QUICK = "unpadded", "causal", "branches", "keywords"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in MODELS]
)
def test_each_hop_gives_what_predict_gives_on_its_window(name):
    make, hop = MODELS[name]
    model = make()
    readings = readings_for(model)
    wanted = model.predict_proba(windows_of(readings, model.input_shape[0], hop))
    assert np.ptp(wanted, axis=0).max() > 0.01
    np.testing.assert_allclose(each_hop(sprat.Stream(model, hop=hop), readings), wanted, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SPRAT_SEEDS", 8))))
def test_random_nets_give_what_predict_gives(seed):
    model = RandomNet(seed)
    readings, hop = readings_for(model, 3), model.pick(1, 2, 3, 4, 6, 8, 12, 16, 24, 96)
    wanted = model.predict(windows_of(readings, model.input_shape[0], hop))
    found = each_hop(sprat.Stream(model, hop=hop, exact=True), readings)
    np.testing.assert_allclose(found, wanted.reshape(len(wanted), -1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_carried_state_has_seen_the_readings_of_half_a_window_to_a_whole_one(kind):
    model = signal(kind(3, 5), shape=(16, 3))
    model[0].bias[5:10] = 3  # a long memory
    readings = readings_for(model, 6)
    for end, found in zip(itertools.count(16, 4), each_hop(sprat.Stream(model, hop=4), readings)):
        start = (end - 9) // 8 * 8
        if end % 12 == 4:
            np.testing.assert_allclose(found, model.predict_proba(readings[None, start:end])[0], atol=1e-5)
    found = each_hop(sprat.Stream(model, hop=4, exact=True), readings)
    np.testing.assert_allclose(found, model.predict_proba(windows_of(readings, 16, 4)), atol=1e-5)


def test_events_do_not_depend_on_how_the_rows_are_cut():
    model = recurrent()
    readings = readings_for(model, 80)
    model[-1].bias[...] = -np.log(model.predict_proba(windows_of(readings, 64, 64))).mean(0) + model[-1].bias
    stream = sprat.Stream(model, threshold=0)
    whole = stream.push(readings)
    assert len(whole) > 10
    for cuts in range(len(readings)), np.sort(np.random.default_rng(0).integers(0, len(readings), 30)):
        stream.reset()
        assert [event for part in np.split(readings, cuts) for event in stream.push(part)] == whole


@pytest.mark.parametrize("make", [unpadded, recurrent])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_windows_with_a_bad_reading_are_passed_over(make, bad):
    model = make()
    readings, stream = readings_for(model, 6), sprat.Stream(model, hop=8)
    clean = each_hop(stream, readings)
    stream.reset()
    readings[100, 1] = bad
    found = each_hop(stream, readings)
    ends = range(stream.window, len(readings) + 1, 8)
    assert [each is None for each in found] == [end - stream.window <= 100 < end for end in ends]
    np.testing.assert_allclose(found[-1], clean[-1], atol=1e-3 if make is recurrent else 0)


def echo():
    """Its probabilities are those whose logarithms it was last given."""
    model = nn.Sequential(nn.Lambda(lambda x: x[:, -1]), input_shape=(2, 3))
    model.classes = ["rest", "up", "down"]
    return model


def events_of(text, **settings):
    """A capital is a class at 0.9, and a small letter at 0.6."""
    chances = [
        np.roll([0.9, 0.05, 0.05] if c.isupper() else [0.6, 0.2, 0.2], "rud".index(c.lower())) for c in text
    ]
    stream = sprat.Stream(echo(), **{"hop": 1, "smoothing": 0, "threshold": 0.7, "dead_time": 0} | settings)
    return [(position, label) for position, label, _ in stream.push(np.log(chances))]


def test_without_background_each_change_of_state_is_reported():
    assert events_of("RRRuUUdUDDR") == [(1, "rest"), (4, "up"), (8, "down"), (10, "rest")]


def test_with_background_an_event_is_reported_once_however_long_it_lasts():
    assert events_of("RRUUuUUrUDRd", background=["rest"]) == [(2, "up"), (8, "up"), (9, "down")]


def test_an_event_waits_for_the_dead_time():
    assert events_of("RUDRDDDDR", background="Rest", dead_time=5) == [(1, "up"), (6, "down")]


def test_smoothing_passes_over_a_short_event():
    assert events_of("RRURRRUUUUU", background=["rest"], smoothing=1, threshold=0.65) == [(7, "up")]


def test_the_probability_is_the_running_average():
    stream = sprat.Stream(echo(), hop=1, smoothing=3, threshold=0.5, background=["rest"])
    (event,) = stream.push(np.log([[0.5, 0.4, 0.1]] * 2 + [[0.05, 0.9, 0.05]]))
    assert event == (2, "up", pytest.approx(0.75 * 0.4 + 0.25 * 0.9))


def test_settings_come_from_the_caller_then_the_model(tmp_path):
    model = echo()
    model.metadata["stream"] = {"hop": 2, "threshold": 0.25, "background": ["rest"]}
    model.save(tmp_path / "echo.safetensors")
    settings = sprat.Stream(sprat.load(tmp_path / "echo.safetensors"), hop=1).settings
    assert (settings.hop, settings.threshold, settings.background) == (1, 0.25, ("rest",))


def test_settings_for_changes_of_state_do_not_carry_over_to_events():
    model = echo()
    model.metadata["stream"] = {"hop": 2, "dead_time": 0, "background": []}
    settings = sprat.Stream(model, background="rest").settings
    assert (settings.hop, settings.dead_time) == (2, 2)


@pytest.mark.parametrize(
    ("layers", "window", "hop"),
    [
        ([nn.Conv1D(1, 2, 3, stride=4)], 150, 20),
        ([nn.MaxPool1D(16), nn.MaxPool1D(2)], 128, 16),
        ([nn.Spectrogram(64, 48)], 256, 48),
    ],
)
def test_the_default_hop_is_near_an_eighth_and_suits_the_strides(layers, window, hop):
    model = signal(*layers, nn.GlobalAvgPool(), shape=(window, 1))
    assert settings_for(Subject.of(model), {}).hop == hop


def test_regression_gives_its_value_at_each_hop():
    model = nn.Sequential(nn.GlobalAvgPool(), input_shape=(4, 1))
    assert sprat.Stream(model, hop=2).push(np.arange(9)) == [(3, 1.5, None), (5, 3.5, None), (7, 5.5, None)]


def test_a_binary_model_has_two_classes():
    model = nn.Sequential(nn.GlobalAvgPool(), nn.Sigmoid(), input_shape=(4, 1))
    events = sprat.Stream(model, hop=4, smoothing=0).push([-1] * 4 + [2] * 4)
    assert events == [(3, 0, pytest.approx(0.7310586)), (7, 1, pytest.approx(0.8807971))]


def test_a_frame_goes_by_the_names_of_its_columns():
    pandas = pytest.importorskip("pandas")
    model = echo()
    model.metadata["columns"] = ["a", "b", "c"]
    frame = pandas.DataFrame({"c": [9, 9], "time": [0, 1], "b": [0, 0], "a": [0, 0]})
    assert sprat.Stream(model).push(frame)[0].label == "down"
    with pytest.raises(ValueError, match=r"lack the columns \['b'\]"):
        sprat.Stream(model).push(frame.drop(columns="b"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hop": 0}, "hop must be at least 1"),
        ({"hop": 10**12}, "hop may be at most"),
        ({"threshold": 95}, "threshold must be a finite number from 0 to 1"),
        ({"dead_time": 0.5}, "dead_time must be a whole number"),
        ({"background": ["idle"]}, r"names \['idle'\], but the classes are"),
        ({"background": ["rest", "up", "down"]}, "every class"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sprat.Stream(echo(), **settings)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"rows of 3 values, one a reading, not the shape \(3, 6\)"):
        sprat.Stream(echo()).push(np.zeros((3, 6)))
