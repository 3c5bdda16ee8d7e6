"""A fit with every kind of state. As a script: resumable.py CHECKPOINT MODEL, saving after each epoch."""

import sys

import numpy as np

import sprat
from sprat import data, nn
from sprat.train import checkpoint


def fit(path, *, epochs=6, width=8, shift=0, lr=0.01, callback=None):
    x = np.sin(np.arange(100 * 12 * 2).reshape(100, 12, 2) ** 2 % 1000).astype(np.float32)
    y = (np.arange(100) + shift) % 3
    layers = (
        nn.Conv1D(2, width, 3),
        nn.BatchNorm(width),
        nn.Dropout(0.2),
        nn.GlobalAvgPool(),
        nn.Dense(width, 3),
    )
    trainer = sprat.Trainer(nn.Sequential(*layers), sprat.AdamW(sprat.Cosine(lr, 0.1)))
    loader = data.DataLoader(data.TensorDataset(x, y), 16, shuffle=True, transform=[data.Jitter(0.1)])
    options = {
        "val": data.DataLoader(loader.dataset, 50, transform=loader.transforms),
        "patience": epochs,
        "checkpoint": path,
        "callback": callback,
        "progress": False,
    }
    history = trainer.fit(loader, epochs, **options)
    return trainer.model, history


if __name__ == "__main__":
    checkpoint.SECONDS_BETWEEN_SAVES = 0
    fit(sys.argv[1], epochs=60, callback=lambda history: print(len(history.loss), flush=True))[0].save(
        sys.argv[2]
    )
