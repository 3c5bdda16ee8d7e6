"""Predicting so few values that Python's own work would take most of the time."""

from typing import Any

import numpy as np

from sprat.arrays import Array
from sprat.compiler.side_by_side import answer_interrupt
from sprat.graph.running.inference import Inference

MOST_BYTES = 16 << 10  # of the input; copying more takes longer than pointing the program at it


class SmallCall:
    """A program that stays bound to arrays of its own. Values are copied in and out."""

    def __init__(self, inference: Inference, given: Array) -> None:
        self.inference, self._given = inference, given
        is_one_step = len(given) <= inference.chunk.size and not inference.ahead
        self._run = inference.executable.first_step() if is_one_step else inference.run_bound
        self._results: list[Array] = []

    @staticmethod
    def takes(x: Array) -> bool:
        return x.ndim > 0 and 0 < x.nbytes <= MOST_BYTES

    def run(self, x: Array) -> Any:
        """x has the shape and the type of `given`."""
        inference, given = self.inference, self._given
        given[...] = x
        if inference.bound_for is not self:
            self._results = inference.bind([given], None)
            inference.bound_for = self
        answer_interrupt()
        if self._run():
            inference.refuse([given])
        return tuple(map(np.copy, self._results)) if inference.is_tuple else self._results[0].copy()
