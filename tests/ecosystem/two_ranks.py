"""Two DistributedDataParallel processes train from one sharded loader, and print what each has seen."""

import json
import sys
from datetime import timedelta

import numpy as np
import torch

from sprat import data


def train(rank, meeting):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", meeting, timedelta(seconds=60), 2, rank)
    x = np.random.default_rng(0).normal(size=(65, 4)).astype(np.float32)  # one more than four batches
    samples = data.TensorDataset(x, (x[:, 0] > 0).astype(np.int64), np.arange(len(x)))
    loader = data.DataLoader(samples, 16, True, rank=rank, world_size=2, to="torch")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
    optimizer, epochs = torch.optim.SGD(model.parameters(), 0.5), []
    for _ in range(10):
        epochs.append([])
        for inputs, labels, numbers in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
            epochs[-1] += numbers.tolist()
    accuracy = np.mean(model.module(torch.from_numpy(x)).argmax(1).numpy() == (x[:, 0] > 0))
    print(json.dumps({"epochs": epochs, "weight": model.module.weight.tolist(), "accuracy": accuracy}))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    train(int(sys.argv[1]), sys.argv[2])
