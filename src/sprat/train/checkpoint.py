"""Saving a fit after an epoch, and carrying on from there. The format is in docs/formats.md."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sprat.arrays import Array, whole_number
from sprat.compiler.memory import aligned_copy
from sprat.data import DataLoader
from sprat.files import PathLike, as_path
from sprat.graph.variable import Variable
from sprat.nn.shapes import checked_shape
from sprat.nn.state import named_weights
from sprat.tensor_file import MALFORMED, cause, read_tensors, write_tensors
from sprat.train.feed import Feed
from sprat.train.history import History
from sprat.train.identity import RunIdentity, weights_digest
from sprat.train.moments import Moments
from sprat.train.monitors import Monitor
from sprat.train.optimizers import Optimizer
from sprat.train.stepper import Stepper

VERSION = 2
SECONDS_BETWEEN_SAVES = 1.0


@dataclass
class Fit:
    """How far one call of `fit` has come."""

    epochs: int
    patience: int | None
    monitor: Monitor
    first_epoch: int  # the trainer's counts when the call began
    first_step: int
    history: History = field(default_factory=History)
    best: dict[str, Array] = field(default_factory=dict)  # the weights that early stopping returns to
    stopped: bool = False

    @property
    def finished(self) -> bool:
        return self.stopped or len(self.history.loss) >= self.epochs


def _count(value: Any, most: int = 1 << 60) -> int:
    if whole_number(value, "a count", 0) > most:
        raise ValueError(f"it counts to {value}, past {most}")
    return int(value)


class Checkpoint:
    def __init__(
        self, path: PathLike, stepper: Stepper, optimizer: Optimizer, feed: Feed, val: Any, fit: Fit
    ) -> None:
        self.path, self.stepper, self.fit = as_path(path), stepper, fit
        sources = {"training": feed.loader, "validation": val}
        self.loaders = {name: loader for name, loader in sources.items() if isinstance(loader, DataLoader)}
        # A model that was interrupted in this process still counts as the one that it was then.
        starts = vars(stepper.model).setdefault("_starts", {})
        self.start = starts.setdefault(str(self.path), weights_digest(stepper.model))
        if not self.path.resolve().parent.is_dir():
            raise FileNotFoundError(f"The checkpoint's folder {self.path.parent} does not exist.")
        self.identity = RunIdentity(stepper, optimizer, feed, val, fit.epochs, fit.patience, fit.monitor)
        self.saved_at = time.monotonic()
        self.ahead = False  # whether the file is from a later call of the script, which needs it unchanged

    def resume(self) -> bool:
        """Take the file's state if it stems from this call, or from one that was cut short."""
        if not self.path.exists():
            return False
        facts, tensors = read_tensors(self.path, "checkpoint", VERSION)
        try:
            if not (objection := self._objection(facts)):
                self.ahead = facts["first_step"] > self.fit.first_step
                resumes = facts["first_step"] == self.fit.first_step or not (self.ahead or facts["finished"])
                if resumes and (done := len(facts["history"]["loss"])) > self.fit.epochs:
                    objection = f"is after {done} epochs, more than {self.fit.epochs}"
                elif resumes:
                    self._restore(facts, tensors)
        except MALFORMED as error:
            objection = f"is not valid: {cause(error).rstrip('.')}"
        if objection:
            raise ValueError(
                f"The checkpoint {self.path} {objection}. "
                "It is left as it is. Name another file, or delete it to start again."
            )
        return bool(resumes)

    def _objection(self, facts: dict[str, Any]) -> str | None:
        different = self.identity.differences(facts["identity"])
        if not different and facts["start"] != self.start:
            different = ["the weights that they start from"]
        return f"is from another run: they differ in {' and '.join(different)}" if different else None

    def _restore(self, facts: dict[str, Any], tensors: dict[str, Array]) -> None:
        """The model and the trainer change only once all of the file has been found good."""
        fit, model, state = self.fit, self.stepper.model, self.stepper.state
        weights = named_weights(model)

        def stored(part: str, name: str, like: Array | Variable) -> Array:
            array = tensors[f"{part}/{name}"]
            if (array.shape, array.dtype) != (like.shape, getattr(like, "dtype", np.float32)):
                raise ValueError(f"{part}/{name} is {array.dtype} of shape {array.shape}")
            return array

        def all_stored(part: str) -> dict[str, Array]:
            return {name: stored(part, name, weight) for name, (weight, _) in weights.items()}

        values, moments = all_stored("weight"), {}
        best = all_stored("best") if any(name.startswith("best/") for name in tensors) else {}
        steps = _count(facts["steps"])
        first_epoch, first_step = _count(facts["first_epoch"]), _count(facts["first_step"], steps)
        for name, (count, missed, frozen_at) in facts["moments"].items():
            parameter = weights[name][1]
            own = moments[parameter] = Moments(parameter, _count(missed, steps))
            own.frozen_at = None if frozen_at is None else _count(frozen_at, steps)
            own.arrays = [aligned_copy(stored(f"moment{k}", name, parameter)) for k in range(count)]
            if self.stepper.ema is not None:
                own.average = aligned_copy(stored("average", name, parameter))
        curves: dict[str, Any] = {key: list(map(float, curve)) for key, curve in facts["history"].items()}
        history = History(**curves)
        shape, stopped = checked_shape(facts["input_shape"]), bool(facts["stopped"])
        for name, loader in self.loaders.items():
            loader.load_state_dict(facts["loaders"][name])

        fit.first_epoch, fit.first_step, state.steps = first_epoch, first_step, steps
        fit.history, fit.best, fit.stopped, model.input_shape = history, best, stopped, shape
        self.stepper.forget_moments()
        state.put_aside = {}
        state.moments |= moments
        for name, (weight, _) in weights.items():
            weight[...] = values[name]

    def save_if_due(self) -> None:
        fit, model, state = self.fit, self.stepper.model, self.stepper.state
        if self.ahead or not (fit.finished or time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES):
            return
        self.stepper.check_weights()
        state.leave_average(model)
        tensors, counts = {f"best/{name}": array for name, array in fit.best.items()}, {}
        for name, (weight, parameter) in named_weights(model).items():
            tensors[f"weight/{name}"] = weight
            if moments := state.moments.get(parameter):
                counts[name] = len(moments.arrays), moments.missed, moments.frozen_at
                tensors |= {f"moment{number}/{name}": array for number, array in enumerate(moments.arrays)}
                if moments.average is not None:
                    tensors[f"average/{name}"] = moments.average
        facts = {
            **{name: getattr(fit, name) for name in ("first_epoch", "first_step", "stopped", "finished")},
            "identity": self.identity.current_facts(),
            "steps": state.steps,
            "history": fit.history.curves,
            "input_shape": model.input_shape,
            "moments": counts,
            "loaders": {name: loader.state_dict() for name, loader in self.loaders.items()},
            "start": self.start,
        }
        write_tensors(self.path, "checkpoint", VERSION, facts, tensors)
        self.saved_at = time.monotonic()
