"""aeon's MiniRocket with its defaults, on all cores. Arguments: SEED, and .npz files of series.

It prints each file's accuracy and the seconds to fit and predict, once Numba has compiled.
"""

import json
import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier


def main(seed, *paths):
    for channels in 1, 2:
        x = np.random.default_rng(0).normal(size=(8, channels, 32)).astype(np.float32)
        MiniRocketClassifier(n_jobs=-1).fit(x, np.arange(8) % 2).predict(x)
    results = []
    for path in paths:
        arrays = dict(np.load(path))
        x, x_test = (np.ascontiguousarray(arrays[name].swapaxes(1, 2)) for name in ("x_train", "x_test"))
        start = time.perf_counter()
        model = MiniRocketClassifier(n_jobs=-1, random_state=int(seed)).fit(x, arrays["y_train"])
        results.append([np.mean(model.predict(x_test) == arrays["y_test"]), time.perf_counter() - start])
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
