"""A model: a layer that knows of its data, and predicts."""

from __future__ import annotations

import inspect
from abc import ABCMeta
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from sprat.arrays import Array, class_list
from sprat.by_name import as_known
from sprat.files import PathLike
from sprat.graph.node import Graph
from sprat.graph.rewrites.modes import MODEL_TASKS, likely_task
from sprat.graph.running.endings import Question, ask
from sprat.graph.running.programs import Edits
from sprat.graph.running.runner import Runner, Shapes
from sprat.graph.variable import made_once, owner_of
from sprat.nn.frozen import Frozen
from sprat.nn.layer import Layer
from sprat.nn.parameter import Parameter
from sprat.nn.saving import save
from sprat.nn.settings import DESCRIPTIVE, arguments_of
from sprat.nn.shapes import checked_shape, each_shape
from sprat.nn.state import load_state, named_weights
from sprat.nn.summary import summarise
from sprat.nn.targets import check_targets, true_labels
from sprat.randomness import Stream, check_seed, derive
from sprat.samples import input_pieces, is_array, joined, pieces

_TAKEN = "graph", "shapes", "members", "walk", "learning", "lower", "save"  # Sprat calls these itself


def _parameters(member: Any) -> list[Parameter]:
    return list(member.named_parameters().values()) if isinstance(member, Layer) else [member]


class _Seeded(ABCMeta):
    """Seeds a module's weights once its constructor has made them, so that it need call no other."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        module = super().__call__(*args, **keywords)
        module._finish()
        return module

    @property
    def __signature__(cls) -> inspect.Signature:
        """For help() and editors, which would show that of __call__."""
        return inspect.Signature(list(arguments_of(cls).values()))


class Module(Layer, metaclass=_Seeded, named=False):
    """A model, and also a layer. Keep layers and parameters in attributes, and write the formula in `call`.

    `call` is traced and compiled, with its gradient. It may use layers, operators and NumPy's functions.
    The first weights follow from `seed` and the order of the attributes.
    """

    seed: int = 0
    task: str = "classes"
    classes: list[Any] | None = None
    input_shape: Any = None
    metadata: dict[str, Any]
    _is_built = False

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        module = super().__new__(cls)
        vars(module)["metadata"] = {}
        return module

    def __init__(self, *, seed: int = 0, input_shape: Any = None) -> None:
        self.seed = check_seed(seed)
        self.input_shape = None if input_shape is None else checked_shape(input_shape)

    def _finish(self) -> None:
        self._draw(enumerate(self.members().values()))
        vars(self)["_is_built"] = True

    def _is_built_with(self, name: str) -> bool:
        return name == "seed" and self._is_built and super()._is_built_with(name)

    def _revised(self, name: str, value: Any) -> dict[str, Any]:
        raise ValueError("The seed has decided the first weights. To draw others, call reset(seed).")

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_misused(name, value):
            raise AttributeError(f"nn.Module has its own use for `{name}`. Give your attribute another name.")
        if name == "classes" and value is not None:
            value = class_list(value)
        if isinstance(value, np.ndarray):
            if isinstance(held := vars(self).get(name), Parameter):
                held.value = value
                return
            if (owner := owner_of(value)) and value is owner.array:  # a layer's weight, which is then shared
                value = owner
        may_add_layers = self._is_built and isinstance(value, Layer | list | tuple | dict)
        known = set(map(id, self.members().values())) if may_add_layers else set()
        super().__setattr__(name, value)
        if name in ("task", "classes"):  # an ensemble of this model averages by them
            Edits.count += 1
        if may_add_layers:
            members = enumerate(self.members().values())
            self._draw((position, member) for position, member in members if id(member) not in known)

    def _is_misused(self, name: str, value: Any) -> bool:
        if isinstance(value, Layer | Parameter) and name in (*DESCRIPTIVE, "seed", "trainable"):
            return True
        if name == "classes":
            return not isinstance(value, Iterable | None)
        return name in _TAKEN or (name == "task" and self.is_formula and value not in MODEL_TASKS)

    def _draw(self, members: Iterable[tuple[int, Any]], *, force: bool = False) -> None:
        """In a formula's module, a copy such as a target network stays equal to its original."""
        members, keys = list(members), {}
        if self.is_formula and members:
            drawn = {parameter for _, member in members for parameter in _parameters(member)}
            keys = {p.origin: p.key for p in self.named_parameters().values() if p not in drawn}
        for position, member in members:
            own_seed = [member.seed] if isinstance(member, Module) and member.seed else []
            for number, parameter in enumerate(_parameters(member)):
                key = derive(self.seed, Stream.WEIGHTS, position, number, *own_seed)
                if self.is_formula:
                    key = keys.setdefault(parameter.origin, key)
                parameter.reseed(key, force=force)

    def graph_of(self, *args: Any, **keywords: Any) -> Graph:
        self._draw_added()
        return super().graph_of(*args, **keywords)

    def _draw_added(self) -> None:
        """Layers that have been put into a list since the constructor have had no seed."""
        for _, module in self.walk():
            if isinstance(module, Module) and module.is_formula:
                members = enumerate(module.members().values())
                module._draw((k, m) for k, m in members if not any(p.key for p in _parameters(m)))

    def reset(self, seed: int = 0) -> None:
        """Draw the first weights anew, as a new model with this seed has them.

        Frozen layers are drawn too.
        """
        vars(self).update(seed=check_seed(seed))
        self._draw(enumerate(self.members().values()), force=True)
        for name in "_runner", "_predictor":  # they hold the seed of the dropout masks
            vars(self).pop(name, None)

    def state_dict(self) -> dict[str, Array]:
        """Copies of all arrays by name, running statistics included."""
        return {name: np.array(array) for name, (array, _) in named_weights(self).items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the arrays of a `state_dict`. Nothing changes unless all names and shapes fit."""
        load_state(self, state)
        self._runner.forget_forward()

    @made_once
    def _predictor(self) -> Runner:
        return self._new_runner(is_native=False) if self.is_users else self._runner

    @property
    def shapes(self) -> Shapes | None:
        """Of a sample's inputs: those of `input_shape`, or else the last that the model has been given."""
        return self._predictor.last_shapes if self.input_shape is None else each_shape(self.input_shape)

    @property
    def _told_task(self) -> str | None:
        """None until a trainer or the user has said what the outputs mean."""
        return None if self.classes is None and self.task == "classes" else self.task

    def task_of(self, graph: Graph) -> str:
        return self._told_task or likely_task(graph)

    def predict(self, x: Any) -> Any:
        """Class indices; for a binary task, 1 where p > 0.5; 1 for an anomaly; or a regression's values."""
        return self._infer(x, ask(self._told_task))

    def predict_proba(self, x: Any) -> Array:
        """Probabilities. Softmax or sigmoid is applied once, whether or not the model ends in it."""
        if self.task == "values":
            raise ValueError("This model does regression, so it has no probabilities. Use predict.")
        if self.task == "anomaly":
            raise ValueError("An anomaly model has no probabilities. Its forward gives a score.")
        chances: Array = self._infer(x, ask(self._told_task, wants_chances=True))
        return chances

    def frozen(self) -> Frozen:
        """A copy that only predicts, and does so faster. Later changes to the model do not reach it."""
        self._draw_added()
        return Frozen(self)

    def _infer(self, x: Any, question: Question) -> Any:
        if self._watch:
            self._refresh()
        if type(x) is np.ndarray:
            return self._predictor.infer_one(x, question)
        if is_array(x := as_known(self, x)):
            return self._predictor.infer(self._arrays(x), question)
        results, seen = [], 0
        for piece in input_pieces(x):
            results.append(self._predictor.infer_stored(piece, question, seen))
            seen += piece.n_samples
        if not results:
            raise ValueError("The data is empty, so there is nothing to predict.")
        return joined(results)

    def accuracy(self, x: Any, labels: Any = None) -> float:
        """The fraction of right predictions, on inputs with their labels or on a data set."""
        data = as_known(self, x if labels is None else (x, labels), labelled=True)
        right, total, seen = 0, 0, 0
        self._refresh()
        for piece in filter(lambda piece: piece.n_samples, pieces(data, self.classes)):
            graph = self._predictor.graph(piece.shapes)
            task, output = self.task_of(graph), graph.outputs[0].shape
            if task == "values":
                raise ValueError("This model does regression, so it has no accuracy. Use Trainer.evaluate.")
            predicted = self._predictor.infer_stored(piece, Question(task), seen)
            check_targets(piece, output, task, seen)
            right += int(np.count_nonzero(predicted == true_labels(piece, output, task)))
            total, seen = total + predicted.size, seen + len(predicted)
        if not total:
            raise ValueError("The data is empty, so there is no accuracy.")
        return right / total

    def summary(self, input_shape: Any = None) -> None:
        """Print each layer's index, name, output shape, parameters and bytes."""
        print(summarise(self, self.shapes if input_shape is None else each_shape(input_shape)))

    def save(self, path: PathLike) -> None:
        """Write one safetensors file that `sprat.load` opens. Of a formula, it holds the traced graph."""
        save(self, path)
