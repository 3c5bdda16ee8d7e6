"""Sprat, with its defaults."""

import numpy as np

import sprat
from benchmarks.peers import repeated


def variants(workload, call, x, y):
    model = workload.model()
    trainer = sprat.Trainer(model, sprat.Adam(1e-3), workload.loss)
    dy = np.ones((len(x), workload.classes), np.float32) if call == "backward" else None
    calls = {
        "fit": lambda epochs: trainer.fit((x, y), epochs, workload.batch, progress=False),
        "step": repeated(lambda: trainer.step(x, y)),
        "backward": repeated(lambda: (model.forward(x, training=True), model.backward(dy))),
        "predict": repeated(lambda: model.predict(x)),
    }
    return {"Sprat": lambda: calls[call]}
