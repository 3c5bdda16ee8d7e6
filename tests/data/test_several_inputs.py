"""Samples with several inputs or targets."""

import numpy as np
import pytest

from sprat import data

NUMBERS = np.arange(40)
WINDOWS = np.broadcast_to(NUMBERS[:, None, None], (40, 8, 3)).astype(np.float32)
KINDS, LABELS = NUMBERS.astype(np.int16), NUMBERS % 2


def stored():
    return data.TensorDataset((WINDOWS, KINDS), LABELS)


def listed():
    return [((window, kind), label) for window, kind, label in zip(WINDOWS, KINDS, LABELS, strict=True)]


@pytest.mark.parametrize("make", [stored, listed])
@pytest.mark.parametrize("transform", [data.Normalize(-1, 1), lambda windows: windows + 1])
def test_batches_keep_the_form_and_the_dtypes_and_transform_the_first_input(make, transform):
    def loader():
        return data.DataLoader(data.Subset(make(), range(3, 40)), 8, shuffle=True, transform=transform)

    whole, resumed = list(loader()), loader()
    for (windows, kinds), labels in whole:
        assert (windows.dtype, kinds.dtype) == (np.float32, np.int16)
        np.testing.assert_equal((windows, labels), (WINDOWS[kinds] + 1, LABELS[kinds]))
    assert sorted(np.concatenate([kinds for (_, kinds), _ in whole])) == list(range(3, 40))
    resumed.load_state_dict(resumed.state_dict() | {"batch": 2})
    np.testing.assert_equal(list(resumed), whole[2:])


def test_a_split_keeps_each_classes_share():
    _, test = stored().split(test_ratio=0.25)
    (window, kind), label = test[0]
    assert test.classes == [0, 1] and np.bincount(test.class_labels()).tolist() == [5, 5]
    assert (window[0, 0], label) == (kind, kind % 2)
    assert [len(test.storage().inputs), len(test.storage().targets)] == [2, 1]


@pytest.mark.parametrize(
    "parts", [(WINDOWS, (KINDS, LABELS)), ((WINDOWS, WINDOWS + 1), (KINDS, LABELS)), ((WINDOWS, KINDS),)]
)
def test_several_targets_or_none(parts):
    dataset = data.TensorDataset(*parts)
    assert len(dataset) == 40 and dataset.classes is None
    for options in {}, {"collate": data.loading.collate.collate}:
        np.testing.assert_equal(next(iter(data.DataLoader(dataset, 40, **options))), parts)


@pytest.mark.parametrize("to", ["torch", "jax"])
def test_other_frameworks_get_integers_as_integers(to):
    (windows, kinds), _ = next(iter(data.DataLoader(stored(), 4, to=to)))
    assert not isinstance(kinds, np.ndarray) and "int16" in str(kinds.dtype) and windows.shape == (4, 8, 3)


@pytest.mark.parametrize("count", [2, 8, 40])
def test_a_tuple_of_samples_is_still_one_array(count):
    x, y = zip(*zip(WINDOWS[:count], LABELS[:count], strict=True), strict=True)
    np.testing.assert_equal(data.TensorDataset(x, y)[1], (WINDOWS[1], 1))


def test_arrays_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="one length"):
        data.TensorDataset((WINDOWS, KINDS[1:]), LABELS)
