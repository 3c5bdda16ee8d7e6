"""The job behind `sprat profile`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sprat import data
from sprat.export.importing import opened
from sprat.tasks.recipes.scoring import LOSSES
from sprat.tasks.sources.formats import read_data
from sprat.tasks.sources.options import DataOptions
from sprat.train.optimizers import Adam
from sprat.train.trainer import Trainer


def profile_dataset(dataset: data.Dataset, batch_sizes: Sequence[int], model: Path | None) -> data.Profile:
    """A shuffled loader at the first batch size. The model is trained in memory only."""
    loader = data.DataLoader(dataset, batch_sizes[0], shuffle=True)
    step = None if model is None else _training_step(model)
    return data.profile(loader, step, batch_sizes=batch_sizes if len(batch_sizes) > 1 else None)


def _training_step(path: Path) -> Callable[..., float]:
    model = opened(path)
    return Trainer(model, Adam(), LOSSES[model.task]).step


def open_dataset(path: Path, options: DataOptions) -> data.Dataset:
    """The training samples of any kind of data that Sprat reads."""
    return read_data(path, options).parts["train"]
