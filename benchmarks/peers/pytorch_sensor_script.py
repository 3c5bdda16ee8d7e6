"""The job of `sprat train` on HAPT as a PyTorch script: the same windows, net, augmentation and schedule.

It is written for speed: both files are read at once, all windows lie in one tensor, a whole epoch is
rotated and warped at once, and AdamW is fused. Arguments: TRAIN TEST MODEL_FILE SEED THREADS.
"""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd

WINDOW, STEP, EPOCHS, BATCH, DEGREES = 128, 64, 30, 64, 30
CONVOLUTIONS = (6, 32, 9, 2, 1), (32, 32, 5, 2, 1), (32, 48, 5, 2, 1), (48, 48, 5, 1, 2), (48, 96, 1, 1, 1)


def read(path):
    frame = pd.read_csv(path, dtype={"activity": "category"})
    values = frame.filter(regex="^(acc|gyro)_").to_numpy(np.float32)
    edges = np.flatnonzero(np.diff(frame.recording, prepend=-1, append=-1))
    starts = np.concatenate([np.arange(a, b - WINDOW + 1, STEP) for a, b in pairwise(edges)])
    windows = np.lib.stride_tricks.sliding_window_view(values, WINDOW, 0)[starts]
    return windows, frame.activity.cat.codes.to_numpy()[starts].astype(np.int64)


def main(train_path, test_path, out, seed, threads):
    with ThreadPoolExecutor(2) as pool:
        parts = pool.map(read, [train_path, test_path])
        import torch  # while the files are read
        from torch import nn

        (x, y), (x_test, y_test) = ([torch.from_numpy(array) for array in part] for part in parts)
    torch.manual_seed(int(seed))
    torch.set_num_threads(int(threads))
    mean, std = x.mean((0, 2), keepdim=True), x.std((0, 2), keepdim=True)

    def rotated(x):
        turn = nn.functional.normalize(torch.randn(len(x), 3)) * torch.rand(len(x), 1) * math.radians(DEGREES)
        skew = torch.linalg.cross(turn[:, None], torch.eye(3)[None])
        return (torch.matrix_exp(skew)[:, None] @ x.reshape(len(x), -1, 3, WINDOW)).reshape(x.shape)

    def warped(x):
        draws = (2 * torch.rand(2, len(x), 1, 1) - 1) * (torch.rand(len(x), 1, 1) < 0.5)
        middle = (WINDOW - 1) / 2
        rows = middle + (torch.arange(WINDOW) - middle) * (1 + 0.1 * draws[0]) + 0.05 * WINDOW * draws[1]
        return x.gather(2, rows.round().clamp(0, WINDOW - 1).long().expand(x.shape))

    def ready(x):
        """As images of height 1 with channels last, which is the layout that oneDNN runs fastest."""
        return ((x - mean) / std)[:, :, None].contiguous(memory_format=torch.channels_last)

    layers = []
    for before, width, taps, stride, gap in CONVOLUTIONS:
        conv = nn.Conv2d(before, width, (1, taps), (1, stride), (0, taps // 2 * gap), (1, gap), bias=False)
        layers += [conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, int(y.max()) + 1))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2, (0.9, 0.95), weight_decay=0.05, fused=True)
    steps = EPOCHS * math.ceil(len(x) / BATCH)
    rise = round(0.15 * steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda k: (k + 1) / rise if k < rise else (1 + math.cos(math.pi * (k - rise) / (steps - rise))) / 2,
    )
    for _ in range(EPOCHS):
        order = torch.randperm(len(x))
        batches = ready(warped(rotated(x[order]))).split(BATCH)
        for inputs, labels in zip(batches, y[order].split(BATCH), strict=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    with torch.inference_mode():
        accuracy = (model.eval()(ready(x_test)).argmax(1) == y_test).float().mean().item()
    torch.save({"weights": model.state_dict(), "mean": mean, "std": std}, out)
    print(f'{{"accuracy": {accuracy}}}')


if __name__ == "__main__":
    main(*sys.argv[1:])
