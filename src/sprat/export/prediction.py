"""A model's prediction as steps, in one of its forms."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from sprat.arrays import Array
from sprat.compiler import (
    I32,
    Tensor,
    slot,
)
from sprat.compiler.side_by_side import answer_interrupt, cores_at_hand, side_by_side
from sprat.export.steps import Step, executable
from sprat.graph.node import Graph

_SAMPLES_A_CORE = 16
_HEAVY_VALUES = 50_000  # that a prediction touches, from which threads gain more than Python's lock costs


class Form(StrEnum):
    FLOAT = "float"
    INT8 = "int8"
    INT8_WEIGHTS = "int8 weights"  # and float activations

    @property
    def phrase(self) -> str:
        return f"with {self}" if self is Form.INT8_WEIGHTS else f"in {self}"


@dataclass
class Prediction:
    """The steps that take one sample from `input` to `output` and `label`."""

    steps: list[Step]
    input: Tensor
    output: Tensor
    label: Tensor = field(default_factory=lambda: slot((1, 1, 1), I32))
    sums: Tensor | None = None  # the memory of `output` as int32, where the last sums wait there
    form: Form = Form.FLOAT
    limits: tuple[Array, Array] | None = None  # in int8, to which each channel of a single input is clipped
    obstacle: str = ""  # the layer that keeps the activations in float, where the weights are int8
    graph: Graph | None = None  # in integers, where it has any
    twin: "Prediction | None" = None  # that runs here, if these steps are for one chip only
    is_exact: bool = False  # whether every chip gives the same bits

    @property
    def _is_heavy(self) -> bool:
        return sum(x.size for step in self.steps for x in step.tensors()) >= _HEAVY_VALUES

    def run(self, samples: Array) -> Array:
        """The outputs for samples of the right shape and type."""
        if self.twin:
            return self.twin.run(samples)
        samples = np.require(samples, None, ["C", "A"])
        outputs = np.empty((len(samples), *self.output.shape[1:-1]), np.float32)
        cores = min(cores_at_hand(), 1 + len(samples) // _SAMPLES_A_CORE) if self._is_heavy else 1
        programs = [executable(self.steps) for _ in range(cores)]

        def run_share(core: int) -> None:
            program = programs[core]
            program.bind(self.label, np.zeros(1, np.int32))
            for k in range(core, len(samples), cores):
                answer_interrupt()
                program.bind(self.input, samples[k : k + 1])
                program.bind(self.output, outputs[k : k + 1])
                if program.run():
                    raise IndexError("A sample has an index that is out of the model's range.")

        side_by_side(run_share, cores)
        return outputs
