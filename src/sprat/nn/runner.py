"""`forward`, `backward` and prediction for a layer or model, compiled on first use."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.compiler import Shape, Tensor
from sprat.nn.chunks import chunk_size, is_quick_to_keep
from sprat.nn.graph import Backward, Graph
from sprat.nn.inference import Ending, Inference
from sprat.nn.layer import Layer, ShapeError
from sprat.nn.programs import Programs, Turns, form_of, rounded_batch
from sprat.nn.shapes import check_batch
from sprat.nn.tape import Tape
from sprat.randomness import Stream, derive
from sprat.samples import native, readable


class Runner:
    def __init__(self, root: Layer) -> None:
        self.root = root
        self._turns = Turns()
        self._inferences: Programs[Inference] = Programs(root)
        self._tapes: Programs[Tape] = Programs(root)
        # The same programs by their input's whole description, which skips all checks.
        self._quick_inferences: Programs[Inference] = Programs(root)
        self._quick_tapes: Programs[Tape] = Programs(root)
        self._last: Tape | Array | None = None
        self._passes = 0
        self._key = derive(getattr(root, "seed", 0), Stream.DROPOUT, 0)
        self._native = [_Native(root) if root.is_users else root]

    def infer(self, x: object, ending: Ending, layers: Callable[[], Sequence[Layer]]) -> Array:
        array = x if type(x) is np.ndarray else as_numbers(x)
        key = ending, layers, array.shape, array.strides, array.dtype
        with self._turns.lock:
            if inference := self._quick_inferences.find(key):
                return inference.run(array)
            field = Field(as_numbers(array))
            if field.array is not array or not field.is_native or self._has_users_layers():
                return self.infer_stored(Storage((field,)), ending, layers())
            check_batch(array.shape)
            inference = self._inference(Storage((field,)), ending, layers())
            return self._quick_inferences.keep(key, inference).run(array)

    def _has_users_layers(self) -> bool:
        return any(layer.is_users for path, layer in self.root.walk() if path)

    def infer_stored(
        self, storage: Storage, ending: Ending, layers: Sequence[Layer], first: int = 0
    ) -> Array:
        results = []
        check_batch(storage.fields[0].array.shape)
        with self._turns.lock:
            if self._has_users_layers():  # they are about to forget what their backward needs
                self._last = None
            for piece in native(Storage(storage.fields[:1], storage.rows)):
                results.append(
                    self._inference(piece, ending, layers).run(piece.fields[0].array, piece.rows, first)
                )
                first += piece.n_samples
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _inference(self, storage: Storage, ending: Ending, layers: Sequence[Layer]) -> Inference:
        field, ordered = storage.fields[0], storage.rows is not None
        form = ending, tuple(map(id, layers)), form_of(field), ordered

        def for_count() -> Inference:
            self._check(field.array.shape)
            chunk = chunk_size(layers, field.array.shape[1:], storage.n_samples)
            return self._inferences.get(
                (form, chunk), lambda: Inference(layers, field, ordered, ending, chunk)
            )

        return self._quick_inferences.get((form, storage.n_samples), for_count)

    def forward(self, x: object, training: bool) -> Array:
        with self._turns.lock:
            self._last = None
            array = x if type(x) is np.ndarray else as_numbers(x)
            key = training, array.shape, array.strides, array.dtype
            if tape := self._quick_tapes.find(key):
                return self._record(tape, array)
            field = Field(readable(as_numbers(array)))
            # A user's layer may draw at random or look across the batch, so it runs once, on all of it.
            if training or (array.size and (self._has_users_layers() or self._is_quick_to_keep(array.shape))):
                tape = self._tape(field, training)
                if field.array is array:
                    self._quick_tapes.keep(key, tape)
                return self._record(tape, field.array)
            # A large batch seldom has a backward pass, so only the input is kept, to be run again.
            y = self.infer(array, "values", self.whole)
            self._last = field.array.copy()
            return y

    def backward(self, grad_out: object) -> Array:
        with self._turns.lock:
            if isinstance(self._last, np.ndarray):
                self._record(self._tape(Field(self._last), False), self._last)
            if not isinstance(self._last, Tape):
                raise ValueError(
                    "backward needs a forward pass just before it, with no training step in between."
                )
            return self._last.backward(as_numbers(grad_out, "grad_out"))

    def forget_forward(self) -> None:
        """Its activations would not go with weights that have changed since."""
        self._last = None

    def whole(self) -> Sequence[Layer]:
        return self._native

    def _is_quick_to_keep(self, shape: Shape) -> bool:
        self._check(shape)
        return is_quick_to_keep(self._native, shape)

    def _tape(self, field: Field, training: bool) -> Tape:
        x = field.array
        if not x.size:
            raise ValueError(f"The batch is empty: it has the shape {x.shape}.")
        self._check(x.shape)
        capacity = rounded_batch(len(x))
        key = form_of(field), capacity, training
        return self._tapes.get(key, lambda: Tape(self._native, field, capacity, training))

    def _record(self, tape: Tape, x: Array) -> Array:
        self._passes += tape.training
        y = tape.forward(x, self._key, self._passes)
        self._last = tape
        return y

    def _check(self, shape: tuple[int, ...]) -> None:
        check_batch(shape)
        try:
            self.root.output_shape(shape[1:])
        except ShapeError as error:
            named = str(error).startswith(("Layer ", "The "))
            raise ShapeError(str(error) if named else f"{type(self.root).__name__} {error}") from None


class _Native(Layer):
    """The built-in side of a user's subclass, for its calls of `super().forward`."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def branches(self) -> Mapping[str, Sequence[Layer]]:
        return {}

    def output_shape(self, shape: Shape) -> Shape:
        return self._layer.output_shape(shape)

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        return self._layer.lower(graph, x)
