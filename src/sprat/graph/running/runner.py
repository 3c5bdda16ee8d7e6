"""Forward and backward passes and prediction, each compiled on first use."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sprat.arrays import Array, Field, Storage, as_numbers
from sprat.compiler import Shape
from sprat.graph.node import Graph
from sprat.graph.operations.foreign import runs_python
from sprat.graph.running.chunks import best_chunk, is_quick_to_keep
from sprat.graph.running.endings import VALUES, Question
from sprat.graph.running.inference import Inference
from sprat.graph.running.likeness import Likeness
from sprat.graph.running.programs import Programs, Revisions, Turns, form_of, rounded_batch, whole_form
from sprat.graph.running.small import SmallCall
from sprat.graph.running.tape import Tape
from sprat.samples import fields_of, joined, native, readable

Shapes = tuple[Shape, ...]


def _is_read_directly(field: Field, given: object) -> bool:
    return field.array is given and field.is_native


class Runner:
    """`trace` gives the graph for the shapes of a sample's inputs, and `key` decides the draws."""

    def __init__(
        self,
        trace: Callable[[Shapes], Graph],
        likeness: Callable[[], Likeness | None],
        revisions: Revisions,
        key: int,
    ) -> None:
        self._trace, self._likeness, self._key = trace, likeness, key
        self._turns = Turns()
        self._graphs: Programs[Graph] = Programs(revisions)
        self._inferences: Programs[Inference] = Programs(revisions)
        self._tapes: Programs[Tape] = Programs(revisions)
        # The same programs by their input's whole description, which skips all checks.
        self._quick_inferences: Programs[Inference] = Programs(revisions)
        self._quick_tapes: Programs[Tape] = Programs(revisions)
        self._small_calls: Programs[SmallCall] = Programs(revisions)
        self._last: Tape | list[Array] | None = None
        self._passes = 0
        self._settled: list[Array] = []
        self.last_shapes: Shapes | None = None
        self.is_final = False
        """Whether nothing can change the weights any more."""

    def graph(self, shapes: Shapes) -> Graph:
        with self._turns.lock:
            graph = self._graphs.get(shapes, lambda: self._trace(shapes))
            self.last_shapes = shapes
            return graph

    def infer_one(self, x: Array, question: Question) -> Any:
        """As `infer`, for a single input."""
        with self._turns.lock:
            call = self._small_calls.find((question, x.shape, x.dtype))
            if not call or (call.inference.assumptions and call.inference.is_stale):  # most have none
                call = self._small_call(x, question)
                if not call:
                    return self.infer([x], question)
            self.last_shapes = call.inference.shapes
            return call.run(x)

    def _small_call(self, x: Array, question: Question) -> SmallCall | None:
        if not (SmallCall.takes(x) and Field(x).is_native):
            return None
        given = np.empty(x.shape, x.dtype)
        inference = self._inference(Storage((Field(given),)), question)
        if inference.runs_python:
            return None
        return self._small_calls.keep((question, x.shape, x.dtype), SmallCall(inference, given))

    def infer(self, arrays: Sequence[Array], question: Question) -> Any:
        key = question, *map(whole_form, arrays)
        with self._turns.lock:
            inference = self._quick_inferences.find(key)
            if not inference or inference.is_stale:
                storage = Storage(fields_of(arrays), None, len(arrays))
                is_direct = all(map(_is_read_directly, storage.fields, arrays))
                inference = self._inference(storage, question) if is_direct else None
                if not inference or inference.runs_python:
                    return self.infer_stored(storage, question)
                self._quick_inferences.keep(key, inference)
            self.last_shapes = inference.shapes
            return inference.answer(inference.run(arrays))

    def infer_stored(self, storage: Storage, question: Question, first: int = 0) -> Any:
        parts = []
        with self._turns.lock:
            for piece in native(storage._replace(fields=storage.inputs)):
                inference = self._inference(piece, question)
                if inference.runs_python:  # such layers are about to forget what their backward needs
                    self._last = None
                results = inference.run([field.array for field in piece.fields], piece.rows, first)
                parts.append(inference.answer(results))
                first += piece.n_samples
        return joined(parts)

    def _inference(self, storage: Storage, question: Question) -> Inference:
        form = question, storage.rows is None, *map(form_of, storage.fields)
        for_count = partial(self._inference_for_count, storage, question, form)
        while (inference := self._quick_inferences.get((form, storage.n_samples), for_count)).is_stale:
            self._inferences.clear()
            self._quick_inferences.clear()
            self._small_calls.clear()
        self.last_shapes = inference.shapes
        return inference

    def _inference_for_count(self, storage: Storage, question: Question, form: Hashable) -> Inference:
        likeness, place = self._likeness(), (form, storage.n_samples, self.is_final)
        if likeness and (found := Inference.shelved(likeness, place, None)):
            inference = self._inferences.get((form, found.chunk), lambda: found.copied_for(likeness))
        else:
            graph, ending = question.put_to(self.graph(storage.shapes))
            chunk = best_chunk(graph, storage.n_samples, is_final=self.is_final)
            if known := self._inferences.find((form, chunk)):
                return known
            if likeness:  # an array of settings may have been written to since the graph was traced
                graph, ending = question.put_to(self._trace(storage.shapes))
            inference = Inference(graph, storage, ending, chunk, None, likeness)
            self._inferences.keep((form, chunk), inference)
            inference.shelve(likeness, place, None)
        if self.is_final:
            inference.settle(self._settled)
        return inference

    def forward(self, arrays: Sequence[Array], training: bool) -> Any:
        with self._turns.lock:
            self._last = None
            key = training, *map(whole_form, arrays)
            if tape := self._quick_tapes.find(key):
                return self._record(tape, arrays)
            own = [readable(field.array) for field in fields_of(arrays)]
            graph, count = self.graph(tuple(array.shape[1:] for array in own)), len(own[0])
            # A user's layer may draw at random or look across the batch, so it runs once, on all of it.
            if training or (count and (runs_python(graph) or is_quick_to_keep(graph, count))):
                tape = self._tape(own, training)
                if all(mine is given for mine, given in zip(own, arrays, strict=True)):
                    self._quick_tapes.keep(key, tape)
                return self._record(tape, own)
            # A large batch seldom has a backward pass, so only the input is kept, to be run again.
            outputs = self.infer(arrays, VALUES)
            self._last = [array.copy() for array in own]
            return outputs

    def backward(self, grad_out: Any) -> Any:
        with self._turns.lock:
            if isinstance(self._last, list):
                self._record(self._tape(self._last, False), self._last)
            if not isinstance(tape := self._last, Tape):
                raise ValueError(
                    "backward needs a forward pass just before it, with no training step in between."
                )
            if not tape.is_tuple:
                return tape.backward([as_numbers(grad_out, "grad_out")])
            parts = grad_out if isinstance(grad_out, tuple | list) else [grad_out]
            return tape.backward([None if dy is None else as_numbers(dy, "grad_out") for dy in parts])

    def forget_forward(self) -> None:
        """Its activations would not go with weights that have changed since."""
        self._last = None

    def _tape(self, arrays: Sequence[Array], training: bool) -> Tape:
        if not len(arrays[0]):
            raise ValueError(f"The batch is empty: it has the shape {arrays[0].shape}.")
        fields, capacity = list(map(Field, arrays)), rounded_batch(len(arrays[0]))
        graph = self.graph(tuple(array.shape[1:] for array in arrays))
        key = capacity, training, *map(form_of, fields)
        return self._tapes.get(key, lambda: Tape(graph, fields, capacity, training))

    def _record(self, tape: Tape, arrays: Sequence[Array]) -> Any:
        self._passes += tape.training
        outputs = tape.forward(arrays, self._key, self._passes)
        self._last, self.last_shapes = tape, tape.shapes
        return outputs
