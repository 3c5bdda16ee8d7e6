"""PyTorch, JAX and Lightning, fed by a Sprat loader."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections import UserDict
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import sprat
from sprat import data, nn
from sprat.data.loading import handover

X = np.random.default_rng(0).normal(size=(100, 16)).astype(np.float32)
Y = (X[:, 0] > 0).astype(np.int64)
PAIRS = data.TensorDataset(X, Y)
FORKS = pytest.mark.skipif(multiprocessing.get_all_start_methods()[0] != "fork", reason="It uses a closure.")


@pytest.mark.parametrize("to", ["torch", "jax"])
def test_tensors_are_the_numpy_batches_in_the_same_memory(to):
    addresses = []

    def noted(batch):
        addresses.append(batch.ctypes.data)
        return batch

    batches = list(data.DataLoader(PAIRS, 32, True, to=to, transform=noted))
    assert [x.data_ptr() if to == "torch" else x.unsafe_buffer_pointer() for x, _ in batches] == addresses
    for batch, wanted in zip(batches, data.DataLoader(PAIRS, 32, True), strict=True):
        for tensor, array in zip(batch, wanted, strict=True):
            np.testing.assert_array_equal(np.asarray(tensor), array)


@pytest.mark.parametrize("to", ["torch", "jax"])
def test_text_stays_and_awkward_arrays_convert(to):
    (batch,) = data.DataLoader([{"x": X[0], "name": "a"}], 1, to=to, device="cpu")
    assert batch["name"] == ["a"] and not isinstance(batch["x"], np.ndarray)
    for change in (
        (lambda x: x[:, ::-1]),
        (lambda x: x.astype(">f4")),
        (lambda x: np.broadcast_to(x, x.shape)),
    ):
        ((x, _),) = data.DataLoader(PAIRS, 100, transform=change, to=to)
        np.testing.assert_array_equal(np.asarray(x), change(X))


class Doubled(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        return 2 * self.tensors[0][index], self.tensors[1][index]


@pytest.mark.parametrize("kind", [torch.utils.data.TensorDataset, Doubled])
@pytest.mark.parametrize("indices", [range(5, 90), [-1, 3, 3], torch.arange(99, 0, -2)])
def test_takes_pytorch_data_sets_as_they_are(kind, indices):
    tools = torch.utils.data
    dataset = tools.Subset(kind(torch.from_numpy(X), torch.from_numpy(Y)), indices)
    own = data.DataLoader(dataset, 32, to="torch")
    torch.testing.assert_close(list(own), list(tools.DataLoader(dataset, 32)))
    assert (
        len(sprat.Trainer(nn.MLP([16, 2]), sprat.Adam()).fit(own, 1, val=own, progress=False).val_loss) == 1
    )


@pytest.mark.parametrize(("to", "device"), [("torch", "meta"), ("jax", "cpu:0")])
def test_batches_on_their_way_to_a_device_are_not_consumed(to, device):
    loader = data.DataLoader(PAIRS, 16, True, to=to, device=device)
    for count, (x, _) in enumerate(loader, 1):
        assert str(x.device) == device and loader.state_dict()["batch"] == count % 7
    assert count == 7


def test_tensors_of_several_shapes_are_explained():
    with pytest.raises(ValueError, match="cannot be stacked"):
        list(data.DataLoader([torch.ones(1), torch.ones(2)], 2))


def test_bfloat16_and_a_tokenizers_mapping_reach_the_device():
    halves = torch.utils.data.TensorDataset(torch.from_numpy(X).bfloat16())
    torch.testing.assert_close(list(data.DataLoader(halves, 100, to="torch")), [halves.tensors])
    (batch,) = data.DataLoader(
        X, 100, collate=lambda rows: UserDict(x=np.stack(rows)), to="torch", device="meta"
    )
    assert isinstance(batch, UserDict) and batch["x"].is_meta
    (again,) = data.DataLoader(torch.utils.data.TensorDataset(batch["x"]), 100, to="torch")
    assert again[0].is_meta and again[0].shape == X.shape


@pytest.mark.filterwarnings("ignore:.*fork")  # of JAX's threads
@pytest.mark.parametrize("processes", [0, pytest.param(2, marks=FORKS)])
def test_pytorchs_own_random_draws_are_repeatable(processes):
    class Noise:
        def __len__(self):
            return 24

        def __getitem__(self, index):
            time.sleep(0.003 if index % 3 else 0.0002)
            return (torch.ones(200, 200) + 1)[0, 0] * torch.rand(())  # large enough for PyTorch's threads

    def drawn():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return np.concatenate(list(data.DataLoader(Noise(), 1, processes=processes))).tolist()

    first = drawn()
    assert drawn() == first and len(set(first)) == 24


def test_a_cuda_batch_is_pinned_copied_and_waited_for_in_that_order(monkeypatch):
    """With stand-ins for CUDA's calls, so it shows their order and nothing of a real GPU."""
    calls, side, main = [], Mock(), Mock()
    side.record_event = lambda: calls.append("event") or "arrival"
    main.wait_event = calls.append
    monkeypatch.setattr(handover, "_copying_stream", lambda *_: side)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: main)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: nullcontext(calls.append(stream)))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: calls.append("pin") or self)
    monkeypatch.setattr(torch.Tensor, "to", lambda self, to, non_blocking: calls.append(to.type) or self)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda self, stream: calls.append(stream))
    loader = data.DataLoader(X, 100, to="torch")
    loader.device = torch.device("cuda", 0)
    np.testing.assert_array_equal(*loader, X)
    assert calls == [side, "pin", "cuda", "event", "arrival", main]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_batches_equal_the_numpy_ones():
    batches = [x.cpu() for x, _ in data.DataLoader(PAIRS, 8, to="torch", device="cuda")]
    np.testing.assert_array_equal(torch.cat(batches), X)


@pytest.mark.parametrize(
    ("to", "device"), [("keras", None), ("numpy", "cuda"), ("torch", "cuda:99"), ("jax", "tpu:9")]
)
def test_refuses_what_is_not_there(to, device):
    with pytest.raises(ValueError, match=r"to must|device"):
        data.DataLoader(PAIRS, 8, to=to, device=device)


def test_a_transform_may_fill_one_array_again_while_batches_wait_for_a_device():
    out = np.empty((2, 1), np.float32)
    rows = np.arange(12, dtype=np.float32)[:, None]
    loader = data.DataLoader(rows, 2, transform=lambda x: np.add(x, 1, out=out), to="jax", device="cpu:0")
    np.testing.assert_array_equal(np.concatenate([np.array(x) for x in loader]), rows + 1)


def test_a_jax_loop_learns():
    import jax

    def loss(w, x, y):
        return jax.nn.softplus((x @ w) * (1 - 2 * y)).mean()

    step, w = jax.jit(lambda w, x, y: w - jax.grad(loss)(w, x, y)), np.zeros(16, np.float32)
    loader = data.DataLoader(PAIRS, 25, True, to="jax")
    for _ in range(10):
        for x, y in loader:
            w = step(w, x, y)
    assert np.mean((X @ w > 0) == Y) > 0.95


@pytest.mark.skipif(sys.platform != "linux", reason="It names Linux's loopback interface.")
@pytest.mark.slow
def test_two_ddp_ranks_share_an_uneven_set(tmp_path):
    command = [sys.executable, Path(__file__).with_name("two_ranks.py")]
    with ExitStack() as stack:
        ranks = []
        for rank in "01":
            arguments = [*command, rank, (tmp_path / "meeting").as_uri()]
            environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
            ranks.append(
                stack.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment))
            )
            stack.callback(ranks[-1].kill)
        first, second = (json.loads(rank.communicate(timeout=120)[0]) for rank in ranks)
    assert first["weight"] == second["weight"] and first["accuracy"] > 0.9
    assert first["epochs"][0] != first["epochs"][1]
    for own, other in zip(first["epochs"], second["epochs"], strict=True):
        assert sorted(own + other) == list(range(65))


@pytest.mark.slow
def test_a_lightning_trainer_learns_and_resumes(tmp_path):
    import lightning

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.dense, self.seen = torch.nn.Linear(16, 2), []

        def training_step(self, batch):
            self.seen.append(batch[1].tolist())
            return torch.nn.functional.cross_entropy(self.dense(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("accuracy", (self.dense(batch[0]).argmax(1) == batch[1]).float().mean())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.5)

    def fitted(epochs, checkpoint=None):
        net = Net()
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=epochs, logger=False, default_root_dir=tmp_path
        )
        loaders = (data.DataLoader(PAIRS, 32, shuffle, to="torch") for shuffle in (True, False))
        trainer.fit(net, *loaders, ckpt_path=checkpoint)
        return trainer, net.seen

    trainer, whole = fitted(10)
    assert trainer.callback_metrics["accuracy"] > 0.95 and len(whole) == 40 and whole[:4] != whole[4:8]
    trainer, start = fitted(4)
    assert start + fitted(10, trainer.checkpoint_callback.best_model_path)[1] == whole
