"""Sprat, with its defaults."""

from functools import partial

import numpy as np

import sprat
from benchmarks.peers import repeated


def variants(workload, call, x, y):
    model = workload.model()
    if call == "predict":
        model.input_shape = workload.shape
        forms = {"Sprat": model.frozen(), "Sprat, live": model}
        return {name: partial(repeated, partial(form.predict, x)) for name, form in forms.items()}
    trainer = sprat.Trainer(model, sprat.Adam(1e-3), workload.loss)
    dy = np.ones((len(x), workload.classes), np.float32) if call == "backward" else None
    calls = {
        "fit": lambda epochs: trainer.fit((x, y), epochs, workload.batch, progress=False),
        "step": repeated(lambda: trainer.step(x, y)),
        "backward": repeated(lambda: (model.forward(x, training=True), model.backward(dy))),
    }
    return {"Sprat": lambda: calls[call]}
