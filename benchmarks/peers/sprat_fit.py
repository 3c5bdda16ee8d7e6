"""Sprat's `Trainer.fit`, with its defaults."""

import sprat


def variants(workload, x, y):
    def trainer():
        fit = sprat.Trainer(workload.model(), sprat.Adam(1e-3)).fit
        return lambda epochs: fit((x, y), epochs, workload.batch, progress=False)

    return {"Sprat": trainer}
