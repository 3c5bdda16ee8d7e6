"""A grid search of 100 fits on scikit-learn's digits: sprat.sklearn.Classifier against MLPClassifier.

    python -m benchmarks.grid_search [--jobs N] [--batch-size N] [--max-iter N] [--only NAME...] [--cold]

Both get the same settings and folds. MLPClassifier runs in float64 and in float32, and the faster counts.
"""

import argparse
import os
import tempfile
import time

TARGET = 8
GRID = {
    "hidden_layer_sizes": [(32,), (64,), (100,), (128,), (64, 32)],
    "learning_rate_init": [1e-3, 1e-2],
    "alpha": [1e-4, 1e-2],
}


def searched(estimator, dtype, jobs):
    """Seconds, and the cross-validated accuracy of each setting."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import GridSearchCV

    x, y = load_digits(return_X_y=True)
    search = GridSearchCV(estimator, GRID, cv=5, n_jobs=jobs, refit=False, error_score="raise")
    began = time.perf_counter()
    search.fit((x / 16).astype(dtype), y)
    return time.perf_counter() - began, search.cv_results_["mean_test_score"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=200)
    parser.add_argument("--max-iter", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=["sprat", "float32", "float64"])
    parser.add_argument("--cold", action="store_true", help="start without compiled kernels")
    options = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the workers
    with tempfile.TemporaryDirectory() as folder:
        if options.cold:
            os.environ["SPRAT_CACHE"] = folder
        compare(options.only, options.jobs, batch_size=options.batch_size, max_iter=options.max_iter)


def compare(names, jobs, **settings):
    import warnings

    from joblib import Parallel, delayed
    from sklearn.neural_network import MLPClassifier

    from sprat.sklearn import Classifier

    warnings.simplefilter("ignore")
    Parallel(jobs)(delayed(MLPClassifier)() for _ in range(4 * jobs))  # neither pays for starting the workers
    seconds = {}
    for name in names:
        estimator, dtype = (Classifier, "float64") if name == "sprat" else (MLPClassifier, name)
        seconds[name], scores = searched(estimator(random_state=0, **settings), dtype, jobs)
        print(f"{name:8}{seconds[name]:7.2f} s   accuracy: best {scores.max():.2%}, mean {scores.mean():.2%}")
    if "sprat" in seconds and len(seconds) > 1:
        own = seconds.pop("sprat")
        print(f"{min(seconds.values()) / own:.1f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
