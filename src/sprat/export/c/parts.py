"""An export is made of parts, each with a few public functions: predicting, training and the like."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sprat.arrays import Array
from sprat.compiler import HALT
from sprat.compiler.c_syntax import c_type
from sprat.export.c.made_up import made_up
from sprat.export.c.source import Source, halt_variable
from sprat.export.checks import Subject
from sprat.export.prediction import Prediction

if TYPE_CHECKING:
    from sprat.export.stream.lowering import Streaming


@dataclass(frozen=True)
class Part:
    declarations: str  # for the header
    definitions: str
    arena_bytes: int = 0  # that NAME_ARENA_BYTES must hold
    remark: str = ""  # a line of the report, such as the part's RAM
    streaming: "Streaming | None" = None


@dataclass(frozen=True)
class Job:
    """What a part is made from. Its kernels and constants go into `source`."""

    name: str
    subject: Subject
    prediction: Prediction
    source: Source

    @cached_property
    def made_up(self) -> tuple[Array, Array]:
        """Inputs for the self-tests, with their outputs."""
        return made_up(self.subject, self.prediction)

    @property
    def learns_normal(self) -> bool:
        if self.subject.task != "anomaly":
            return False
        from sprat.nn.detector import is_detector  # which no other export needs

        return is_detector(self.subject.model)

    @property
    def input_type(self) -> str:
        return c_type(self.prediction.input.dtype)

    @property
    def parameters(self) -> str:
        """Those of NAME_predict."""
        return f"const {self.input_type} *input, float *output, void *arena"

    def predicting(self, prediction: Prediction, slots: Mapping[Any, str]) -> tuple[str, int]:
        """The block of a function with those parameters, and its arena. `slots` names any further arrays."""
        own = {
            prediction.input.base: "input",
            prediction.output.base: "output",
            prediction.label.base: "&label",
            HALT.base: "&halt",
        }
        if prediction.sums:
            own[prediction.sums.base] = "(int32_t *)output"
        body, arena_bytes = self.source.body(prediction.steps, {**own, **slots}, "return -1;")
        halt = halt_variable(prediction.steps)
        return f"{{\n    int32_t label = 0;\n{halt}{body}    return (int)label;\n}}\n", arena_bytes
