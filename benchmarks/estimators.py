"""sprat.sklearn.Classifier beside MLPClassifier: python -m benchmarks.estimators [grid] [sparse]

Both get the same settings and folds. MLPClassifier gets float32, in which it is faster than in float64.
"""

import os
import timeit
import warnings
from functools import partial

import numpy as np
import scipy.sparse
from joblib import Parallel, delayed
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier

from benchmarks.report import at_least, row, run_parts, table
from sprat.sklearn import Classifier

GRID_TARGET, SPARSE_TARGET = 8, 2
GRID = {
    "hidden_layer_sizes": [(32,), (64,), (100,), (128,), (64, 32)],
    "learning_rate_init": [1e-3, 1e-2],
    "alpha": [1e-4, 1e-2],
}
ROWS, FEATURES, DENSITY = 2000, 60_000, 0.002


def searched(estimator):
    """Seconds, and the mean of the settings' cross-validated accuracies."""
    x, y = load_digits(return_X_y=True)
    search = GridSearchCV(estimator, GRID, cv=5, n_jobs=-1, refit=False, error_score="raise")
    seconds = timeit.timeit(partial(search.fit, np.float32(x / 16), y), number=1)
    return seconds, search.cv_results_["mean_test_score"].mean()


def grid(_):
    """100 fits on scikit-learn's digits, with a process a core."""
    Parallel(-1)(delayed(MLPClassifier)() for _ in range(4 * os.cpu_count()))  # neither pays for the workers
    searched(Classifier(max_iter=1))  # nor for compiling
    (own, own_score), (peer, peer_score) = (
        searched(kind(random_state=0)) for kind in (Classifier, MLPClassifier)
    )
    with table("grid-search", "Grid search", "Sprat", "MLPClassifier", "Ratio", "Target"):
        row("Seconds", own, peer, peer / own, GRID_TARGET)
        row("Mean accuracy", f"{own_score:.2%}", f"{peer_score:.2%}", "", "")
    at_least(GRID_TARGET, peer / own, "the ratio of the grid search")


def sparse(_):
    """As the word counts of texts are."""
    rng = np.random.default_rng(0)
    x = scipy.sparse.random_array((ROWS, FEATURES), density=DENSITY, format="csr", dtype=np.float32, rng=rng)
    y, one = rng.integers(4, size=ROWS), x[:1]
    models = [kind(max_iter=2, random_state=0) for kind in (Classifier, MLPClassifier)]
    calls = {
        "`fit`, 2 epochs": (2, lambda model: model.fit(x, y)),
        "`predict`, all rows": (8, lambda model: model.predict(x)),
        "`predict`, one row": (50, lambda model: model.predict(one)),
    }
    with table("sparse", "Sparse input", "Sprat, ms", "MLPClassifier, ms", "Ratio", "Target"):
        for name, (repeats, call) in calls.items():
            own, peer = (
                min(timeit.repeat(partial(call, model), number=1, repeat=repeats)) for model in models
            )
            row(name, 1000 * own, 1000 * peer, peer / own, SPARSE_TARGET)
            at_least(SPARSE_TARGET, peer / own, f"the ratio of sparse {name}")


if __name__ == "__main__":
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the workers
    warnings.simplefilter("ignore")
    run_parts(grid, sparse)
