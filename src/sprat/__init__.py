"""Sprat trains small neural nets fast on a CPU."""

from sprat import data, nn
from sprat.nn.model_file import load
from sprat.train.evaluation import Evaluation
from sprat.train.history import History
from sprat.train.optimizers import SGD, Adam, AdamW
from sprat.train.schedules import Cosine
from sprat.train.trainer import Trainer

__all__ = ["SGD", "Adam", "AdamW", "Cosine", "Evaluation", "History", "Trainer", "data", "load", "nn"]
