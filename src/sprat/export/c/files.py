"""`export_c`: a model as one header and one source file of C99."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sprat import nn
from sprat.arrays import Array, Field, Storage, real_number
from sprat.compiler import HALT
from sprat.compiler.c_syntax import INCLUDES
from sprat.export.c.header import BANNER, header
from sprat.export.c.selftest import selftest
from sprat.export.c.source import Source
from sprat.export.c.text import c_array, c_string, comment
from sprat.export.c.training import Options, Training
from sprat.export.checks import Subject
from sprat.export.int8.calibration import calibrate
from sprat.export.int8.comparison import Comparison
from sprat.export.lowering import NONE_LIVE, float_prediction
from sprat.export.steps import Form, Prediction
from sprat.files import PathLike, replacing, settle
from sprat.samples import refuse_bad_samples
from sprat.train.objective import Loss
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
    form: Form  # "float", "int8", or "int8 weights" under float activations
    header: str = field(repr=False)
    source: str = field(repr=False)
    weight_bytes: int
    flash_bytes: int  # with an estimate of the code, and without the self-test
    arena_bytes: int
    multiply_adds: int
    comparison: Comparison | None  # of float and int8
    training_bytes: int | None  # the RAM for the state and the arena of a training step
    _remark: str = field(repr=False)
    _subject: Subject = field(repr=False)
    _python: Callable[[Array], Array] = field(repr=False)

    def outputs(self, x: Any) -> Any:
        """What the C function writes for each sample: in the form "int8", bit for bit."""
        array = self._subject.inputs.join(x)
        with np.errstate(over="ignore"):
            samples = np.require(array, np.float32, ["C", "A"])
        if not np.isfinite(samples).all():
            refuse_bad_samples(Storage((Field(array),)), np.arange(len(array)), np.arange(len(array)))
        return self._subject.outputs.split(self._python(samples))

    def __str__(self) -> str:
        lines = [
            f"Flash: about {self.flash_bytes:,} bytes, of which {self.weight_bytes:,} are weights",
            f"RAM: {self.arena_bytes:,} bytes of arena",
            f"Work: {self.multiply_adds:,} multiply-adds a sample {self.form.phrase}",
            *filter(None, [self._remark]),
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
    model: nn.Module,
    folder: PathLike | None,
    *,
    name: str,
    int8: Any = None,
    trainable: bool = False,
    max_drop: float = 0.02,
    optimizer: Optimizer | None = None,
    loss: Loss | None = None,
    batch_size: int | None = None,
    label_smoothing: float = 0.0,
    class_weights: object = None,
    clip_norm: float | None = None,
    target_shape: Any = None,
) -> CExport:
    """Write `NAME.h` and `NAME.c` into a folder or, given None, only measure them.

    `int8` is data to calibrate on, in any form that `fit` takes. It is an error if the accuracy
    (R² for regression) on it falls by more than `max_drop`. Where a layer has no integer form, as a GRU has
    not, only the weights become int8, and the result's `form` says so. `trainable` adds a training step
    for the layers that are not frozen, with `optimizer` (Adam), `loss` (the task's) and `batch_size`, and
    the trainer's options of the same names. `target_shape` is for a loss of your own whose target is
    neither a label nor like the output.
    """
    subject = Subject.of(model)
    _check_name(name)
    if trainable and int8 is not None:
        raise ValueError("Training needs float weights. Export with int8 or with trainable, not both.")
    options = Options(
        optimizer, loss, batch_size, label_smoothing or None, class_weights, clip_norm, target_shape
    )
    if not trainable and (given := [name for name, value in options._asdict().items() if value is not None]):
        raise ValueError(f"{' and '.join(given)}: that is for training on the chip. Add trainable=True.")
    training = Training(subject, options) if trainable else None
    if int8 is None:
        live = training.live if training else NONE_LIVE
        prediction, comparison = float_prediction(subject, live), None
    else:
        prediction, comparison = calibrate(subject, int8, real_number(max_drop, "max_drop", 0))
    export = _printed(name, subject, prediction, comparison, training)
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
    subject: Subject,
    prediction: Prediction,
    comparison: Comparison | None,
    training: Training | None,
) -> CExport:
    work, source = subject.graph.multiply_adds, Source(f"{name}_{suffix}" for suffix in _PUBLIC)
    slots = {
        prediction.input.base: "input",
        prediction.output.base: "output",
        prediction.label.base: "&label",
        HALT.base: "&halt",
    }
    body, arena_bytes = source.body(
        prediction.steps, slots | ({training.weights.base: "weights"} if training else {}), "return -1;"
    )
    parameters = "const float *input, float *output, void *arena"
    halt = "    int64_t halt = 0;\n" * any(HALT.base in step.bases() for step in prediction.steps)
    body = f"{{\n    int32_t label = 0;\n{halt}{body}    return (int)label;\n}}\n"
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
    classes = [str(label) for label in subject.class_names]
    facts = f"{work:,} multiply-adds a sample"
    facts += f" {prediction.form.phrase}; {comparison}." if comparison else ", in float."
    remark = (
        prediction.obstacle and f"Activations stay in float, as {prediction.obstacle} has no integer form"
    )
    facts += remark and f" {remark}."
    interface, guard = header(name, subject, prediction, facts, arena_bytes, len(classes), declarations)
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
        selftest(name, subject, prediction),
    ]
    names_bytes = sum(len(label.encode(errors="replace")) + 5 for label in classes)  # with a pointer and a 0
    python = prediction.run if comparison else subject.copied().answers
    return CExport(
        name,
        prediction.form,
        interface,
        "\n".join(filter(None, parts)),
        source.constant_bytes,
        source.constant_bytes + source.code_bytes + names_bytes,
        arena_bytes,
        work,
        comparison,
        training_bytes,
        remark,
        subject,
        python,
    )
