"""`export_c`: a model as one header and one source file of C99."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array, Field, Storage, as_numbers, real_number
from sprat.compiler.c_syntax import INCLUDES
from sprat.export.c.header import BANNER, header
from sprat.export.c.selftest import selftest
from sprat.export.c.source import Source
from sprat.export.c.text import c_array, c_string, comment
from sprat.export.c.training import Training
from sprat.export.checks import answers, class_names, exportable_shape, is_same_sample
from sprat.export.int8.calibration import calibrate
from sprat.export.int8.comparison import Comparison
from sprat.export.lowering import NONE_LIVE, float_prediction
from sprat.export.steps import Prediction
from sprat.files import PathLike, replacing, settle
from sprat.nn.shapes import all_shapes
from sprat.samples import refuse_bad_samples
from sprat.train.optimizers import Optimizer

_PUBLIC = ("classes", "predict", "selftest", "state", "init", "train", "predict_trained")
_LIBRARY_HEADERS = ("math", "stdint", "string", "stdio", "stdlib", "stddef", "float", "limits", "features")
_NO_FAST_MATH = """\
#ifdef __FAST_MATH__
#error "Compile this file without -ffast-math or -Ofast, which change its results."
#endif
"""


@dataclass(frozen=True)
class CExport:
    """An exported model and what it costs on a chip. Printing it gives a report."""

    name: str
    header: str = field(repr=False)
    source: str = field(repr=False)
    weight_bytes: int
    flash_bytes: int  # with an estimate of the code, and without the self-test
    arena_bytes: int
    multiply_adds: int
    comparison: Comparison | None  # of float and int8
    training_bytes: int | None  # the RAM for the state and the arena of a training step
    _prediction: Prediction = field(repr=False)
    _python: Callable[[Array], Array] = field(repr=False)

    def outputs(self, x: Any) -> Array:
        """What the C function writes for each sample: in int8, bit for bit."""
        array, shape = as_numbers(x), self._prediction.input.shape[1:-1]
        if not array.ndim or not is_same_sample(array.shape[1:], shape):
            raise ValueError(f"Expected a batch of samples of shape {shape}, not {array.shape}.")
        with np.errstate(over="ignore"):
            samples = np.require(array.reshape(len(array), *shape), np.float32, ["C", "A"])
        if not np.isfinite(samples).all():
            refuse_bad_samples(Storage((Field(array),)), np.arange(len(array)), np.arange(len(array)))
        return self._python(samples)

    def __str__(self) -> str:
        kind = "int8" if self.comparison else "float"
        lines = [
            f"Flash: about {self.flash_bytes:,} bytes, of which {self.weight_bytes:,} are weights",
            f"RAM: {self.arena_bytes:,} bytes of arena",
            f"Work: {self.multiply_adds:,} multiply-adds a sample in {kind}",
        ]
        if self.training_bytes:
            lines.append(f"Training: {self.training_bytes:,} bytes of RAM for the state and a step's arena")
        if self.comparison:
            lines.append(str(self.comparison)[0].upper() + str(self.comparison)[1:])
        return "\n".join(lines)

    def write(self, folder: PathLike) -> None:
        """Write both files. Earlier exports are replaced, but never a file that someone else wrote."""
        files = {Path(folder, f"{self.name}.h"): self.header, Path(folder, f"{self.name}.c"): self.source}
        if Path(folder).is_file():
            raise NotADirectoryError(
                f"{folder} is a file. Give a folder for {self.name}.h and {self.name}.c."
            )
        for path in files:
            if path.exists() and path.stat().st_size and BANNER.encode() not in path.read_bytes()[:100]:
                raise FileExistsError(f"{path} is not an earlier export. Choose another name or folder.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        header_path, source_path = files
        with replacing(header_path) as header_file, replacing(source_path) as source_file:
            header_file.write(self.header.encode())
            source_file.write(self.source.encode())
            settle(header_file, source_file)


def export_c(
    model: nn.Sequential,
    folder: PathLike | None,
    *,
    name: str,
    int8: Any = None,
    trainable: bool = False,
    max_drop: float = 0.02,
    optimizer: Optimizer | None = None,
    loss: str | None = None,
    batch_size: int | None = None,
) -> CExport:
    """Write `NAME.h` and `NAME.c` into a folder or, given None, only measure them.

    `int8` is data to calibrate on, in any form that `fit` takes. It is an error if the accuracy
    (R² for regression) on it falls by more than `max_drop`. `trainable` adds a training step for the
    layers that are not frozen, with `optimizer` (Adam), `loss` (the task's) and `batch_size`.
    """
    shape = exportable_shape(model)
    _check_name(name)
    if trainable and int8 is not None:
        raise ValueError("Training needs float weights. Export with int8 or with trainable, not both.")
    if not trainable and any(setting is not None for setting in (optimizer, loss, batch_size)):
        raise ValueError("optimizer, loss and batch_size are for training on the chip. Add trainable=True.")
    work = sum(layer.multiply_adds(output) for layer, output in all_shapes([model], shape))
    training = Training(model, shape, optimizer, loss, batch_size) if trainable else None
    if int8 is None:
        live = training.live if training else NONE_LIVE
        prediction, comparison = float_prediction(model, shape, live), None
    else:
        prediction, comparison = calibrate(model, shape, int8, work, real_number(max_drop, "max_drop", 0))
    export = _printed(name, model, prediction, work, comparison, training)
    if folder is not None:
        export.write(folder)
    return export


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise ValueError(
            f"The name {name!r} starts every C symbol, so it needs a letter and then letters, digits or _."
        )
    if name.lower() in _LIBRARY_HEADERS:
        raise ValueError(f"{name}.h would hide the C library's header. Choose another name.")


def _printed(
    name: str,
    model: nn.Sequential,
    prediction: Prediction,
    work: int,
    comparison: Comparison | None,
    training: Training | None,
) -> CExport:
    source = Source(f"{name}_{suffix}" for suffix in _PUBLIC)
    slots = {
        prediction.input.base: "input",
        prediction.output.base: "output",
        prediction.label.base: "&label",
    }
    body, arena_bytes = source.body(
        prediction.steps, slots | ({training.weights.base: "weights"} if training else {})
    )
    parameters = "const float *input, float *output, void *arena"
    body = f"{{\n    int32_t label = 0;\n{body}    return (int)label;\n}}\n"
    functions, declarations, training_bytes = [f"int {name}_predict({parameters})\n{body}"], "", None
    if training:
        initial = source.constant("initial_weights", training.initial)
        definitions, step_bytes = training.definitions(name, source, initial)
        functions = [
            f"static int predict(const float *weights, {parameters})\n{body}",
            f"int {name}_predict({parameters})\n"
            f"{{\n    return predict({initial}, input, output, arena);\n}}\n",
            definitions,
        ]
        declarations = "\n" + training.declarations(name, max(step_bytes, arena_bytes))
        training_bytes = training.state_bytes + max(step_bytes, arena_bytes)
    classes = [str(label) for label in class_names(model, prediction.output.shape[1:-1])]
    facts = f"{work:,} multiply-adds a sample" + (f" in int8; {comparison}." if comparison else ", in float.")
    interface, guard = header(name, model, prediction, facts, arena_bytes, len(classes), declarations)
    parts = [
        comment(f"{BANNER}: the model {name}. See {name}.h.") + f'#include "{name}.h"\n',
        INCLUDES,
        guard,
        _NO_FAST_MATH,
        source.helpers(),
        *source.functions,
        c_array(f"const char *const {name}_classes[]", map(c_string, classes or [""])),
        *source.constants,
        *functions,
        selftest(name, model, prediction, exact=comparison is not None),
    ]
    names_bytes = sum(len(label.encode(errors="replace")) + 5 for label in classes)  # with a pointer and a 0
    # The caller's model may go on training.
    python = prediction.run if comparison else partial(answers, copy.deepcopy(model))
    return CExport(
        name,
        interface,
        "\n".join(filter(None, parts)),
        source.constant_bytes,
        source.constant_bytes + source.code_bytes + names_bytes,
        arena_bytes,
        work,
        comparison,
        training_bytes,
        prediction,
        python,
    )
