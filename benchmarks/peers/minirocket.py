"""aeon's MiniRocket with its defaults."""

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier


def accuracy(train, test):
    x, x_test = (np.ascontiguousarray(part[0].swapaxes(1, 2)) for part in (train, test))
    model = MiniRocketClassifier(random_state=0).fit(x, train[1])
    return np.mean(model.predict(x_test) == test[1])


def compile_kernels():
    for channels in 1, 2:
        part = np.random.default_rng(0).standard_normal((8, 32, channels), np.float32), np.arange(8) % 2
        accuracy(part, part)
