"""Saving a fit after an epoch, and carrying on from there. The format is in docs/formats.md."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sprat.arrays import Array
from sprat.data import DataLoader
from sprat.files import PathLike
from sprat.nn.host import stand_ins
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter
from sprat.tensor_file import read_tensors, write_tensors
from sprat.train.feed import Feed
from sprat.train.history import History
from sprat.train.identity import run_identity, weights_digest
from sprat.train.optimizers import Optimizer
from sprat.train.step import Moments
from sprat.train.stepper import Stepper

VERSION = 1
SECONDS_BETWEEN_SAVES = 1.0


@dataclass
class Fit:
    """How far one call of `fit` has come."""

    epochs: int
    patience: int | None
    first_epoch: int  # the trainer's counts when the call began
    first_step: int
    history: History = field(default_factory=History)
    best: dict[str, Array] = field(default_factory=dict)  # the weights that early stopping returns to
    stopped: bool = False

    @property
    def finished(self) -> bool:
        return self.stopped or len(self.history.loss) >= self.epochs


def named_weights(model: Layer) -> dict[str, tuple[Array, Parameter]]:
    """Every array that training changes, with the parameter that the optimizer knows it by."""
    found: dict[str, tuple[Array, Parameter]] = {}
    for path, layer in model.walk():
        found |= {path + name: (parameter.value, parameter) for name, parameter in layer._declared.items()}
        if layer.is_users:
            for number, ((weight, _), parameter) in enumerate(
                zip(layer.collect_params(), stand_ins(layer), strict=True)
            ):
                found[f"{path}own{number}"] = weight, parameter
    return found


class Checkpoint:
    def __init__(
        self, path: PathLike, stepper: Stepper, optimizer: Optimizer, feed: Feed, val: Any, fit: Fit
    ) -> None:
        self.path, self.stepper, self.fit = Path(path), stepper, fit
        sources = {"training": feed.loader, "validation": val}
        self.loaders = {name: loader for name, loader in sources.items() if isinstance(loader, DataLoader)}
        # A model that was interrupted in this process still counts as the one that it was then.
        self.start = (
            vars(stepper.model)
            .setdefault("_starts", {})
            .setdefault(str(self.path), weights_digest(stepper.model))
        )
        if not self.path.resolve().parent.is_dir():
            raise FileNotFoundError(f"The checkpoint's folder {self.path.parent} does not exist.")
        self.identity = run_identity(stepper, optimizer, feed, val, fit.epochs, fit.patience)
        self.saved_at = time.monotonic()
        self.ahead = (
            False  # whether the file is from a later call of the script, which must find it unchanged
        )

    def resume(self) -> bool:
        """Take the file's state if it stems from this call, or from one that was cut short."""
        resumed = False
        if self.path.exists():
            facts, tensors = read_tensors(self.path, "checkpoint", VERSION)
            try:
                self._check(facts["identity"], facts["start"])
                self.ahead = facts["first_step"] > self.fit.first_step
                resumed = facts["first_step"] == self.fit.first_step or not (self.ahead or facts["finished"])
                if resumed:
                    self._restore(facts, tensors)
            except (KeyError, TypeError) as error:
                raise ValueError(f"{self.path} is not a valid checkpoint ({error!r}).") from None
        return resumed

    def _check(self, identity: dict[str, Any], start: str) -> None:
        different = [name for name in self.identity if identity[name] != self.identity[name]]
        if different := different or ["the weights that they start from"] * (start != self.start):
            raise ValueError(
                f"The checkpoint {self.path} is from another run: they differ in {' and '.join(different)}. "
                "It is left as it is. Name another file, or delete it to start again."
            )

    def _restore(self, facts: dict[str, Any], tensors: dict[str, Array]) -> None:
        fit, model, state = self.fit, self.stepper.model, self.stepper.state
        history, weights = History(**facts["history"]), named_weights(model)
        if len(history.loss) > fit.epochs:
            raise ValueError(
                f"The checkpoint {self.path} is after {len(history.loss)} epochs, more than {fit.epochs}."
            )
        for name, array in tensors.items():
            if array.shape != weights[name.partition("/")[2]][0].shape:
                raise ValueError(
                    f"The checkpoint {self.path} is of another model: {name} has the shape {array.shape}."
                )
        stored = {name: tensors[f"weight/{name}"] for name in weights}
        for name, loader in self.loaders.items():
            loader.load_state_dict(facts["loaders"][name])
        fit.first_epoch, fit.first_step, state.steps = (
            facts["first_epoch"],
            facts["first_step"],
            facts["steps"],
        )
        fit.history, fit.stopped, model.input_shape = history, facts["stopped"], tuple(facts["input_shape"])
        fit.best = {name: tensors[f"best/{name}"] for name in weights if f"best/{name}" in tensors}
        self.stepper.forget_moments()
        for name, (weight, parameter) in weights.items():
            weight[...] = stored[name]
            if name in facts["moments"]:
                count, missed, frozen_at = facts["moments"][name]
                moments = state.moments[parameter] = Moments(parameter, missed)
                moments.frozen_at = frozen_at
                for number, array in enumerate(moments.first(count)):
                    array[...] = tensors[f"moment{number}/{name}"]

    def save_if_due(self) -> None:
        fit, model, state = self.fit, self.stepper.model, self.stepper.state
        if self.ahead or not (fit.finished or time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES):
            return
        self.stepper.check_weights()
        tensors, counts = {f"best/{name}": array for name, array in fit.best.items()}, {}
        for name, (weight, parameter) in named_weights(model).items():
            tensors[f"weight/{name}"] = weight
            if moments := state.moments.get(parameter):
                counts[name] = len(moments.arrays), moments.missed, moments.frozen_at
                tensors |= {f"moment{number}/{name}": array for number, array in enumerate(moments.arrays)}
        facts = {
            name: getattr(fit, name) for name in ("first_epoch", "first_step", "stopped", "finished")
        } | {
            "identity": self.identity,
            "steps": state.steps,
            "history": vars(fit.history),
            "input_shape": model.input_shape,
            "moments": counts,
            "loaders": {name: loader.state_dict() for name, loader in self.loaders.items()},
            "start": self.start,
        }
        write_tensors(self.path, "checkpoint", VERSION, facts, tensors)
        self.saved_at = time.monotonic()
