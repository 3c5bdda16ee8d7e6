"""Sprat trains small neural nets fast on a CPU."""

from __future__ import annotations

import importlib

TYPE_CHECKING = False  # loading typing takes milliseconds, in which the command cannot yet handle Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from sprat import data, nn, ops
    from sprat import sklearn as sklearn
    from sprat.export.c.state import load_c_weights
    from sprat.export.importing import from_onnx, from_tflite
    from sprat.export.onnx.writing import export_onnx
    from sprat.export.stream.running import Stream
    from sprat.export.torch.entry import from_torch, to_torch
    from sprat.nn.model_file import load
    from sprat.tasks.calibrating import export_c
    from sprat.tasks.events.scoring import score_events
    from sprat.tasks.search import search
    from sprat.tasks.training import fit
    from sprat.train.evaluation import Evaluation
    from sprat.train.history import History
    from sprat.train.many import fit_many
    from sprat.train.normal import Normal
    from sprat.train.optimizers import SGD, Adam, AdamW
    from sprat.train.schedules import Cosine
    from sprat.train.trainer import Trainer
else:
    _ON_FIRST_USE = {
        "SGD": "train.optimizers",
        "Adam": "train.optimizers",
        "AdamW": "train.optimizers",
        "Cosine": "train.schedules",
        "Evaluation": "train.evaluation",
        "History": "train.history",
        "Normal": "train.normal",
        "Stream": "export.stream.running",
        "Trainer": "train.trainer",
        "load": "nn.model_file",
        "export_c": "tasks.calibrating",
        "export_onnx": "export.onnx.writing",
        "fit": "tasks.training",
        "fit_many": "train.many",
        "from_onnx": "export.importing",
        "from_tflite": "export.importing",
        "from_torch": "export.torch.entry",
        "load_c_weights": "export.c.state",
        "score_events": "tasks.events.scoring",
        "search": "tasks.search",
        "to_torch": "export.torch.entry",
    }

    def __getattr__(name: str) -> object:
        """Each part loads on first use, so that a program pays only for those it needs."""
        if name in ("data", "nn", "ops", "sklearn"):
            return importlib.import_module(f"{__name__}.{name}")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Cosine",
    "Evaluation",
    "History",
    "Normal",
    "Stream",
    "Trainer",
    "data",
    "explain",
    "export_c",
    "export_onnx",
    "fit",
    "fit_many",
    "from_onnx",
    "from_tflite",
    "from_torch",
    "load",
    "load_c_weights",
    "nn",
    "ops",
    "predict",
    "score_events",
    "search",
    "to_torch",
]


def explain(model: nn.Module, source: Any, **options: Any) -> list[Any]:
    """For each sample of a file, folder, frame or array, what an anomaly model finds most unusual in it.

    A finding has `score`, `channel`, `trait`, `band`, `low_hz`, `high_hz` and `deviation`.
    """
    from sprat.tasks import predicting  # which loads every reader

    return predicting.explain(model, source, **options)


def predict(model: nn.Module, source: Any, *, events: bool = False, **options: Any) -> Any:
    """Class names or values for a file, folder or data frame, read and encoded as the training data was.

    There is one for each row of a table, each window of a log and each image, in order.
    `options`, such as `separator=`, say how a table or a log is written.
    With `events`, it gives the events of a long log or recording, and also takes the keywords of `Stream`.
    Each has `position`, `label`, `probability`, `second`, `file` and `line`.
    """
    from sprat.tasks import predicting  # which loads every reader

    return predicting.predict(model, source, events, **options)
