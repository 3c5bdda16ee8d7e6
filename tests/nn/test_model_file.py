import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import sprat
from sprat import nn
from sprat.tensor_file import read_tensors, write_tensors

FIXTURE = Path(__file__).parent.parent / "fixtures/model-1.safetensors"


def test_format_1_still_opens():
    """The fixture holds one of each layer of its time, and in its metadata PyTorch's output for a ramp."""
    model = sprat.load(FIXTURE)
    x = np.linspace(-1, 1, 48).reshape(1, *model.input_shape)
    np.testing.assert_allclose(model.forward(x), model.metadata["output"], rtol=2e-5, atol=2e-5)
    from reference import Twin, assert_close  # the other tests also run where PyTorch is missing

    assert_close(model.forward(x), Twin(model)(x, training=False))
    assert model.classes == ["idle", "wave", "größe"] and not model[1].trainable


def test_it_is_plain_safetensors_with_all_that_the_model_knows(tmp_path):
    model = nn.MLP([4, 8, 1])
    model.task, model.classes, model.metadata = (
        "binary",
        list(np.array(["no", "yes"])),
        {"rate": np.float32(50)},
    )
    model.save(tmp_path / "model")
    loaded = sprat.load(str(tmp_path / "model"))
    assert (loaded.task, loaded.input_shape, loaded.classes, loaded.metadata) == (
        "binary",
        (4,),
        ["no", "yes"],
        {"rate": 50},
    )
    assert np.array_equal(safetensors.numpy.load_file(tmp_path / "model")["2.weight"], model[2].weight)


def test_any_damage_is_refused(tmp_path):
    content, rng = FIXTURE.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(0, len(content), 150):
        flipped = content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]
        for damaged in content[:place], flipped:
            (tmp_path / "model").write_bytes(damaged)
            with pytest.raises(ValueError, match="model"):
                sprat.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("old", "new", "version", "message"),
    [
        ("", "", 3, "Upgrade Sprat"),
        ('"Tanh"', '"os.system"', 1, "os.system"),
        ('"out_features": 3', '"out_features": 100000', 1, "need the shape"),
    ],
)
def test_files_that_do_not_add_up_are_refused(old, new, version, message, tmp_path):
    description, weights = read_tensors(FIXTURE, "model", 1)
    write_tensors(
        tmp_path / "model", "model", version, json.loads(json.dumps(description).replace(old, new)), weights
    )
    with pytest.raises(ValueError, match=message):
        sprat.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    model, path = nn.MLP([4, 2]), tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    model.metadata = {"file": object()}
    with pytest.raises(TypeError, match="plain JSON"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_parameter_from_outside_the_model_is_not_saved(tmp_path):
    outside = nn.Parameter([2.0], learned=False)
    with pytest.raises(ValueError, match="in no attribute of the model"):
        nn.Sequential(nn.Lambda(lambda x: x * outside), input_shape=1).save(tmp_path / "model")
