"""A model refuses data sets of another sample rate, unless it is to learn that rate."""

import pytest
from sounds import words
from tasks.made_up import write_log

import sprat
from sprat import data, nn


def log(path, hertz, **options):
    write_log(path, "abcd", hertz=hertz)
    return data.read_recordings(path, window=32, label="activity", group="subject", **options)


def clips(folder, rate):
    """Of 2,000 readings at any rate."""
    return data.read_audio(folder, seconds=2000 / rate, rate=rate)


@pytest.fixture(params=["log", "sound"])
def slow_and_fast(request, tmp_path):
    if request.param == "log":
        return log(tmp_path / "slow.csv", 50), log(tmp_path / "fast.csv", 100)
    folder = words(tmp_path / "words", takes=1)
    return clips(folder, 4000), clips(folder, 8000)


def trainer_on(dataset):
    model = nn.Sequential(nn.Flatten(), nn.Dense(dataset[0][0].size, len(dataset.classes)))
    trainer = sprat.Trainer(model, sprat.Adam())
    trainer.fit(dataset, 1, progress=False)
    return trainer


def test_another_rate_is_refused(slow_and_fast, tmp_path):
    slow, fast = slow_and_fast
    trainer = trainer_on(slow)
    model, steps = trainer.model, trainer.steps
    calls = [
        model.predict,
        model.accuracy,
        model.frozen().predict_proba,
        trainer.evaluate,
        lambda other: trainer.fit(slow, 1, val=other, progress=False),
        lambda other: sprat.export_c(model, tmp_path, name="net", int8=other),
    ]
    for call in calls:
        for other in fast, fast.split()[1], data.DataLoader(fast, 8):
            with pytest.raises(ValueError, match=r"rate is (100|8000) Hz, but the model's is (50|4000) Hz"):
                call(other)
    assert trainer.steps == steps


def test_more_training_may_change_the_rate(slow_and_fast):
    slow, fast = slow_and_fast
    trainer = trainer_on(slow)
    assert len(trainer.fit(fast, 4, val=fast, progress=False).val_loss) == 4
    assert len(trainer.model.predict(fast)) == len(fast)
    with pytest.raises(ValueError, match="sample rate"):
        trainer.model.predict(slow)


def test_a_transform_of_ones_own_may_resample(slow_and_fast):
    slow, fast = slow_and_fast
    halved = data.DataLoader(fast, 8, transform=lambda x: x[:, ::2].repeat(2, 1))
    assert len(trainer_on(slow).model.predict(halved)) == len(fast)


def test_a_log_may_differ_by_its_tolerance(tmp_path):
    model = trainer_on(log(tmp_path / "a.csv", 50)).model
    for other in log(tmp_path / "b.csv", 52), log(tmp_path / "c.csv", 60, rate_tolerance=0.25):
        assert len(model.predict(other)) == len(other)


def test_fit_refuses_test_clips_of_another_rate(tmp_path):
    folder = words(tmp_path / "words", takes=1)
    with pytest.raises(ValueError, match="rate=4000"):
        sprat.fit(clips(folder, 4000), test=clips(folder, 8000), epochs=1)
