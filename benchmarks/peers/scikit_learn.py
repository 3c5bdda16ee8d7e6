"""scikit-learn's MLPClassifier in float32, on one BLAS thread or all."""

import warnings
from functools import partial

from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from sprat import nn
from sprat.compiler.cpus import usable_cpus


def trainer(workload, x, y, threads):
    hidden = [layer.out_features for layer in workload.model()[:-1:2]]
    model = MLPClassifier(hidden, batch_size=workload.batch, alpha=0, warm_start=True, n_iter_no_change=10**9)

    def train(epochs):
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            model.set_params(max_iter=epochs).fit(x, y)

    return train


def variants(workload, call, x, y):
    counts = sorted({1, usable_cpus()}) if call == "fit" and isinstance(workload.model(), nn.MLP) else []
    return {f"scikit-learn, {n} thread{'s' * (n > 1)}": partial(trainer, workload, x, y, n) for n in counts}
