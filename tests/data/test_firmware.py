import copy
import hashlib
import json

import numpy as np
import pytest

from sprat import data


@pytest.fixture(scope="module")
def golden(real_data):
    return json.loads((real_data.parent / "golden" / "firmware_order.json").read_text())


def numbered(count, *seeds):
    dataset = data.FirmwareDataset(np.arange(count, dtype=np.float32)[:, None], np.arange(count) % 3)
    for seed in seeds:
        dataset.shuffle(seed)
    return dataset


def rows(*datasets):
    return [dataset.to_tensor()[:, 0].astype(int).tolist() for dataset in datasets]


def test_shuffles_match_the_firmware(golden):
    for case in golden["shuffle_from_identity"]:
        assert rows(numbered(case["n"], case["seed"])) == [case["order"]]
    for case in golden["two_successive_shuffles"]:
        assert rows(numbered(case["n"], case["first_seed"], case["second_seed"])) == [
            case["order_after_second"]
        ]
    for case in golden["large_shuffle_digest"]:
        order = numbered(case["n"], case["seed"]).indices.astype("<i4")
        assert hashlib.sha256(order).hexdigest() == case["sha256_of_little_endian_int32"]


def test_splits_match_the_firmware(golden):
    for case in golden["split_from_identity"] + golden["split_with_seed_argument_omitted"]:
        if case["n"] > 1:  # Sprat refuses to split a single sample
            parts = numbered(case["n"]).split(case["test_ratio"], case.get("seed", 42))
            assert rows(*parts) == [case["train"], case["test"]]
    for case in golden["n_test_only"]:
        assert len(numbered(case["n"]).split(case["test_ratio"])[1]) == case["n_test"]
    for case in golden["split_after_shuffle"]:
        parent = numbered(case["n"], case["shuffle_seed"])
        parts = parent.split(case["test_ratio"], case["split_seed"])
        assert rows(parent, *parts) == [
            case["parent_order_before_and_after_split"],
            case["train"],
            case["test"],
        ]
    for case in golden["split_of_train_subset"]:
        train, _ = numbered(case["n"]).split(case["first_test_ratio"], case["first_seed"])
        parts = train.split(case["second_test_ratio"], case["second_seed"])
        assert rows(*parts) == [case["second_train"], case["second_test"]]


def test_the_trainers_batches_match_the_firmware(golden):
    case = golden["trainer_epoch_batches"]
    train, _ = numbered(case["n"]).split(case["test_ratio"], case["split_seed"])
    cursor = copy.copy(train)
    for epoch, batches in enumerate(case["epochs"]):
        cursor.shuffle(epoch + 1)
        for batch in [*batches, []]:
            assert cursor.next_batch(case["batch_size"])[0][:, 0].tolist() == batch
        assert train.indices[train.epoch_order(epoch, True)].tolist() == sum(batches, [])  # noqa: RUF017


def test_the_cursor():
    dataset = numbered(10, 42)
    assert (dataset.n_samples, dataset.n_features, dataset.n_classes) == (10, 1, 3)
    assert [dataset.next_batch(4)[1].tolist() for _ in range(4)] == [[0, 1, 0, 2], [2, 2, 1, 0], [1, 0], []]
    assert dataset.next_batch(4)[0].shape == (0, 1)
    dataset.reset()
    assert dataset.next_batch(3)[0][:, 0].tolist() == [0, 4, 6] == [dataset[k][0][0] for k in range(3)]
    assert next(iter(data.DataLoader(dataset, 3)))[0][:, 0].tolist() == [0, 4, 6]
    dataset.shuffle(42)
    assert dataset.next_batch(3)[0][:, 0].tolist() == [0, 2, 1]


def test_epoch_orders_add_up_in_any_sequence_and_leave_the_data_set_alone():
    dataset = numbered(20, 9)
    for epoch in 2, 0, 1, 1, 4:
        assert [dataset.indices[dataset.epoch_order(epoch, True)].tolist()] == rows(
            numbered(20, 9, *range(1, epoch + 2))
        )
    assert dataset.epoch_order(3, False) is None


def test_copies_and_splits_share_the_arrays_but_not_the_order():
    dataset = numbered(10)
    for other in copy.copy(dataset), *dataset.split(0.3):
        other.shuffle(1)
        other.to_tensor()[:] = -1
        assert other.X is dataset.X
    assert rows(dataset) == [list(range(10))]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: numbered(1).split(0.5), "at least two"),
        (lambda: numbered(5).split(np.nan), "test_ratio"),
        (lambda: numbered(5, 2**32), "uint32"),
        (lambda: numbered(5).next_batch(0), "batch_size"),
        (lambda: data.FirmwareDataset(np.zeros((3, 2)), [0, 1]), "shapes"),
        (lambda: data.FirmwareDataset(np.zeros((2, 2)), [0, 2], 2), "from 0 to 2"),
    ],
)
def test_bad_input_is_refused(action, message):
    with pytest.raises(ValueError, match=message):
        action()
