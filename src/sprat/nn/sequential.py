"""A model: layers one after the other, with what it knows of its data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from sprat.arrays import Array, whole_number
from sprat.by_name import as_known
from sprat.compiler import Shape, Tensor
from sprat.files import PathLike
from sprat.nn.activations import Sigmoid, Softmax, UndoSigmoid, UndoSoftmax
from sprat.nn.graph import Backward, Graph
from sprat.nn.inference import LABEL_ENDINGS, Ending
from sprat.nn.layer import Edits, Layer, ShapeError
from sprat.nn.reshape import View
from sprat.nn.shapes import chain_shapes, shape_after
from sprat.nn.summary import summarise
from sprat.nn.targets import TASKS, check_targets, true_labels
from sprat.randomness import Stream, check_seed, derive
from sprat.samples import input_pieces, is_array, pieces

_ENDINGS: dict[str, tuple[type[Layer], Layer]] = {
    "classes": (Softmax, UndoSoftmax()),
    "binary": (Sigmoid, UndoSigmoid()),
}
_WIDTHS = "out_features", "out_channels", "_width"


class Sequential(Layer):
    """Layers applied in order. Their first weights follow from `seed` and their position.

    >>> from sprat.nn import Dense, ReLU
    >>> Sequential(Dense(4, 16), ReLU(), Dense(16, 3)).predict_proba([[5.1, 3.5, 1.4, 0.2]]).shape
    (1, 3)
    """

    def __init__(self, *layers: Layer, seed: int = 0, input_shape: Sequence[int] | int | None = None) -> None:
        self.seed = check_seed(seed)
        self.task = "classes"
        self.classes: list[Any] | None = None
        self.metadata: dict[str, Any] = {}
        self.input_shape = None if input_shape is None else checked_shape(input_shape)
        self._layers: list[Layer] = []
        self._extend(layers)

    def add(self, layer: Layer) -> "Sequential":
        """Append a layer. Returns the model."""
        self._extend([layer])
        return self

    def _extend(self, layers: Sequence[Layer]) -> None:
        if self.input_shape and all(isinstance(layer, Layer) for layer in layers):
            chain_shapes([*self._layers, *layers], checked_shape(self.input_shape))
        self.adopt(layers)
        for position, layer in enumerate(layers, len(self._layers)):
            parameters = (parameter for _, inner in layer.walk() for parameter in inner._declared.values())
            own_seed = [layer.seed] if isinstance(layer, Sequential) and layer.seed else []
            for number, parameter in enumerate(parameters):
                parameter.reseed(derive(self.seed, Stream.WEIGHTS, position, number, *own_seed))
        self._layers += layers
        if layers and isinstance(last := layers[-1], Sequential) and (last.classes or last.task != "classes"):
            self.task, self.classes = last.task, last.classes  # as when scaling is put before a trained model

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._layers)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Layer]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, int) and not -len(self) <= index < len(self):
            raise IndexError(f"There is no layer {index} in a model of {len(self)} layers.")
        return self._layers[index]

    def branches(self) -> Mapping[str, Sequence[Layer]]:
        return {"": self._layers}

    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def output_shape(self, shape: Shape) -> Shape:
        given, known = ([n for n in lengths if n > 1] for lengths in (shape, self.input_shape or shape))
        # Flatten would take the same values in another order without a word.
        if given != known and sorted(given) == sorted(known):
            raise ShapeError(
                f"The model takes samples of shape {self.input_shape}, with channels last, not {shape}."
            )
        return chain_shapes(self._layers, shape)[-1]

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        return graph.chain(self._layers, x)

    def logit_layers(self, task: str | None = None) -> Sequence[Layer]:
        """Layers that end before a final Softmax or Sigmoid, which the task's loss applies itself."""
        task = task or self._task
        if task not in TASKS:
            raise ValueError(f"task must be one of {TASKS}, not {task!r}.")
        layers = [self] if self.is_users else self._layers
        if task == "values" or not self.ends_in(_ENDINGS[task][0]):
            return layers
        *first, last = layers
        if isinstance(last, Sequential) and last.trainable and not last.is_users:
            return [*first, *last.logit_layers(task)]
        return (
            first
            if isinstance(last, Softmax | Sigmoid) and not last.is_users
            else [*layers, _ENDINGS[task][1]]
        )

    def ends_in(self, kind: type[Layer]) -> bool:
        for layer in reversed(self._layers):
            if not isinstance(layer, View):
                return layer.ends_in(kind) if isinstance(layer, Sequential) else isinstance(layer, kind)
        return False

    @property
    def _task(self) -> str:
        """Before any training has said otherwise, a final Sigmoid stands for a binary task.

        Any other single output is a value, since one class would leave nothing to predict.
        """
        if self.classes is not None or self.task != "classes":
            return self.task
        if vars(self).get("_guess", (None,))[0] != (state := (Edits.count, self.input_shape)):
            task = "values" if (width := self._width) == 1 else "classes"
            self._guess = state, "binary" if self.ends_in(Sigmoid) else task, width
        return self._guess[1]

    @property
    def _width(self) -> int | None:
        """The length of the output's last axis, where that is known without any input."""
        if self.input_shape:
            return shape_after(self, self.input_shape)[-1]
        for layer in reversed(self._layers):
            if layer.is_users or isinstance(layer, View):
                break
            if width := next(filter(None, (getattr(layer, name, None) for name in _WIDTHS)), None):
                return int(width)
        return None

    def predict(self, x: Any) -> Array:
        """Class indices; for a binary task, 1 where p > 0.5; for regression, the values."""
        task = self._task
        if task == "classes" and self.classes is None and self._guess[2] is None:  # only the input can tell
            values = self._infer(x, "values")
            if values.shape[-1] == 1 or np.isfinite(values).all():  # else the sample is named below
                return values if values.shape[-1] == 1 else np.asarray(values.argmax(-1))
        return self._infer(x, LABEL_ENDINGS.get(task, "values"))

    def predict_proba(self, x: Any) -> Array:
        """Probabilities. Softmax or sigmoid is applied once, whether or not the model ends in it."""
        if self.task == "values":
            raise ValueError("This model does regression, so it has no probabilities. Use predict.")
        return self._infer(x, "softmax" if self._task == "classes" else "sigmoid")

    def _infer(self, x: Any, ending: Ending) -> Array:
        if type(x) is np.ndarray or is_array(x := as_known(self, x)):
            return self._runner.infer(x, ending, self.logit_layers)
        results: list[Array] = []
        for piece in input_pieces(x):
            results.append(
                self._runner.infer_stored(piece, ending, self.logit_layers(), sum(map(len, results)))
            )
        if not results:
            raise ValueError("The data is empty, so there is nothing to predict.")
        return np.concatenate(results)

    def accuracy(self, x: Any, labels: Any = None) -> float:
        """The fraction of right predictions, on inputs with their labels or on a data set."""
        if self._task == "values":
            raise ValueError("This model does regression, so it has no accuracy. Use Trainer.evaluate.")
        layers, right, total, seen = self.logit_layers(), 0, 0, 0
        data = as_known(self, x if labels is None else (x, labels), labelled=True)
        for piece in pieces(data, self.classes):
            if not piece.n_samples:
                continue
            predicted = self._runner.infer_stored(piece, LABEL_ENDINGS[self._task], layers, seen)
            output = chain_shapes(layers, piece.fields[0].array.shape[1:])[-1]
            check_targets(piece, output, self._task, seen)
            right += int(np.count_nonzero(predicted == true_labels(piece, output, self._task)))
            total, seen = total + predicted.size, seen + len(predicted)
        if not total:
            raise ValueError("The data is empty, so there is no accuracy.")
        return right / total

    def summary(self, input_shape: Sequence[int] | None = None) -> None:
        """Print each layer's index, name, output shape, parameters and bytes."""
        shape = self.input_shape if input_shape is None else input_shape
        print(summarise(self._layers, None if shape is None else checked_shape(shape)))

    def save(self, path: PathLike) -> None:
        """Write one safetensors file that `sprat.load` opens."""
        from sprat.nn.model_file import save  # which builds on every layer

        save(self, path)

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self._layers))})"


def checked_shape(shape: Sequence[int] | int) -> Shape:
    lengths = [shape] if isinstance(shape, int | np.integer) else shape
    if not len(lengths):
        raise ValueError("input_shape needs at least one axis.")
    return tuple(whole_number(length, "Each length of input_shape") for length in lengths)
