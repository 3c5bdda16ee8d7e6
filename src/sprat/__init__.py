"""Sprat trains small neural nets fast on a CPU."""

from typing import Any

from sprat import data, nn
from sprat.nn.model_file import load
from sprat.train.evaluation import Evaluation
from sprat.train.history import History
from sprat.train.optimizers import SGD, Adam, AdamW
from sprat.train.schedules import Cosine
from sprat.train.trainer import Trainer

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Cosine",
    "Evaluation",
    "History",
    "Trainer",
    "data",
    "load",
    "nn",
    "predict",
]


def predict(model: nn.Sequential, source: Any, **options: Any) -> Any:
    """Class names or values for a file, folder or data frame, read and encoded as the training data was.

    There is one for each row of a table, each window of a log and each image, in order.
    `options`, such as `separator=`, say how a table or a log is written.
    """
    from sprat.tasks import predicting  # which loads every reader

    return predicting.predict(model, source, **options)
