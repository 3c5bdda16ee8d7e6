"""`export_c`: a model as one header and one source file of C99."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sprat import nn
from sprat.arrays import real_number
from sprat.compiler.c_syntax import INCLUDES
from sprat.compiler.chips import PORTABLE, Chip
from sprat.export.c.anomalies import anomaly_part
from sprat.export.c.cycles import estimated_cycles, float_share, tally
from sprat.export.c.footprint import check_fits_avr, code_bytes, stack_bytes
from sprat.export.c.header import BANNER, header
from sprat.export.c.packages.example import check_package, packaged
from sprat.export.c.parts import Job, Part
from sprat.export.c.result import CExport
from sprat.export.c.selftest import selftest
from sprat.export.c.source import Source
from sprat.export.c.stream import stream_part
from sprat.export.c.text import c_array, c_string, comment
from sprat.export.c.training import Options, Training
from sprat.export.checks import Subject
from sprat.export.int8.calibration import calibrate, with_own_scales
from sprat.export.int8.comparison import Comparison
from sprat.export.int8.lowering import for_chip
from sprat.export.int8.scales import has_scales
from sprat.export.lowering import NONE_LIVE, float_prediction
from sprat.export.options import ChipOptions
from sprat.export.steps import Form, Prediction
from sprat.files import PathLike
from sprat.train.objective import Loss
from sprat.train.optimizers import Optimizer

_PARTS: list[Callable[[Job], Part | None]] = [anomaly_part, stream_part, lambda job: Part("", selftest(job))]
"""What follows the prediction. Each gives None for a model that it does not concern."""
_PUBLIC = (
    *("classes", "predict", "selftest", "state", "init", "train", "predict_trained"),
    *("stream", "stream_init", "stream_push", "stream_selftest"),
    *("normal", "learn", "learn_init", "learn_selftest", "predict_learned", "finding", "explain"),
)
_LIBRARY_HEADERS = ("math", "stdint", "string", "stdio", "stdlib", "stddef", "float", "limits", "features")
_NO_FAST_MATH = """\
#ifdef __FAST_MATH__
#error "Compile this file without -ffast-math or -Ofast, which change its results."
#endif
"""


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
    target: str | None = None,
    counts: Any = None,
    winograd: bool = False,
    stream: Mapping[str, Any] | None = None,
    package: str | None = None,
) -> CExport:
    """Write `NAME.h` and `NAME.c` into a folder or, given None, only measure them.

    `int8` is data to calibrate on, in any form that `fit` takes. It is an error if the accuracy
    (R² for regression) on it falls by more than `max_drop`. Where a layer has no integer form, as a GRU has
    not, only the weights become int8, and the result's `form` says so. `trainable` adds a training step
    for the layers that are not frozen, with `optimizer` (Adam), `loss` (the task's) and `batch_size`, and
    the trainer's options of the same names. `target_shape` is for a loss of your own whose target is
    neither a label nor like the output. A model from an int8 file is int8 without data, unless its weights
    have changed or `int8` is False.

    `target` names the core to tune for, such as "cortex-m4". `counts` is the units in one count of the
    sensor, for all channels or for each, and makes the input int16. `winograd` trades flash for speed.
    `stream` has keywords of `sprat.Stream`, which replace the settings of the model's stream.
    `package` makes the folder a library with an example: "arduino", "esp-idf", "zephyr" or "cmake".
    """
    subject = Subject.of(model)
    subject = replace(subject, options=ChipOptions.checked(target, counts, winograd, subject.inputs))
    _check_name(name)
    check_package(package, name)
    if trainable and counts is not None:
        raise ValueError("Training on the chip takes floats. Export with counts or with trainable, not both.")
    if trainable and subject.options.chip.name == "avr":
        raise ValueError("Training on the chip is not for AVR. Export with another target, or not trainable.")
    if trainable and int8 is not None and int8 is not False:
        raise ValueError("Training needs float weights. Export with int8 or with trainable, not both.")
    options = Options(
        optimizer, loss, batch_size, label_smoothing or None, class_weights, clip_norm, target_shape
    )
    if not trainable and (given := [name for name, value in options._asdict().items() if value is not None]):
        raise ValueError(f"{' and '.join(given)}: that is for training on the chip. Add trainable=True.")
    if trainable and subject.task == "anomaly":
        raise ValueError(f"An anomaly model learns on the chip by {name}_learn. Export it without trainable.")
    training = Training(subject, options) if trainable else None
    if (int8 is None or int8 is True) and not trainable and has_scales(model):
        prediction, comparison = with_own_scales(subject), None
    elif int8 is None or int8 is False:
        live = training.live if training else NONE_LIVE
        prediction, comparison = float_prediction(subject, live), None
    elif subject.task == "anomaly":  # a band's small rise would fall between two steps
        prediction, comparison = replace(float_prediction(subject), obstacle="an anomaly model"), None
    else:
        prediction, comparison = calibrate(subject, int8, real_number(max_drop, "max_drop", 0))
    if winograd and prediction.form is Form.FLOAT:
        raise ValueError("Winograd's form is for int8. Give data to calibrate on, or leave winograd out.")
    export = _printed(name, subject, for_chip(subject, prediction), comparison, training, stream or {})
    export = packaged(export, subject, package) if package else export
    if folder is not None:
        export.write(folder)
    return export


def draft_c(model: nn.Module, *, name: str, int8: Any, target: str | None) -> CExport:
    """A net's prediction alone, to measure and run, whatever int8 loses.

    It lacks the stream and the self-tests, which count in no size, and take long to make for a long window.
    """
    subject = Subject.of(model)
    subject = replace(subject, options=ChipOptions.checked(target, None, False, subject.inputs))
    _check_name(name)
    prediction = float_prediction(subject) if int8 is None else calibrate(subject, int8, float("inf"))[0]
    return _printed(name, subject, for_chip(subject, prediction), None, None, {}, further=())


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise ValueError(
            f"The name {name!r} starts every C symbol, so it needs a letter and then letters, digits or _."
        )
    if name.lower() in _LIBRARY_HEADERS:
        raise ValueError(f"{name}.h would hide the C library's header. Choose another name.")


def _core_guard(name: str, chip: Chip) -> str:
    remedy = "Check the compiler's -mcpu, or export again with this core as the target, or with none."
    guard = f'#if !({chip.test})\n#error "{name}.c was exported for {chip.name}. {remedy}"\n#endif\n'
    return guard * (chip is not PORTABLE)


def _float_warning(chip: Chip, prediction: Prediction) -> str:
    if chip.has_fpu or prediction.is_exact:
        return ""
    remedy = " Export in int8, with counts." * (prediction.form is Form.FLOAT and not prediction.obstacle)
    return f"Warning: {chip.name} has no FPU, so float runs in software, many times slower.{remedy}"


def _predicting(job: Job, training: Training | None) -> tuple[Part, int | None]:
    """NAME_predict, with the functions of training if there are any, and then the RAM that they take."""
    signature = f"int {job.name}_predict({job.parameters})\n"
    body, arena_bytes = job.predicting(job.prediction, {training.weights.base: "weights"} if training else {})
    if not training:
        return Part("", signature + body, arena_bytes), None
    initial = job.source.constant("initial_weights", training.initial)
    definitions, step_bytes = training.definitions(job.name, job.source, initial)
    functions = [
        f"static int predict(const float *weights, {job.parameters})\n{body}",
        f"{signature}{{\n    return predict({initial}, input, output, arena);\n}}\n",
        definitions,
    ]
    most = max(step_bytes, arena_bytes)
    part = Part(training.declarations(job.name, most), "\n".join(functions), arena_bytes)
    return part, training.state_bytes + most


def _printed(
    name: str,
    subject: Subject,
    prediction: Prediction,
    comparison: Comparison | None,
    training: Training | None,
    stream: Mapping[str, Any],
    further: Sequence[Callable[[Job], Part | None]] = _PARTS,
) -> CExport:
    work, chip, counts = subject.graph.multiply_adds, subject.options.chip, tally(prediction.steps)
    source = Source(name, (f"{name}_{suffix}" for suffix in _PUBLIC), chip)
    job = Job(name, subject, prediction, source, stream)
    predicting, training_bytes = _predicting(job, training)
    # Linkers drop the further parts unless they are called.
    weight_bytes, code = source.constant_bytes, code_bytes(source, chip, float_share(counts))
    if chip.name == "avr":
        check_fits_avr(source)
    parts = [predicting, *filter(None, (part(job) for part in further))]
    arena_bytes, stack = max(part.arena_bytes for part in parts), stack_bytes(prediction.steps, chip)
    classes = [str(label) for label in subject.class_names]
    facts = f"{work:,} multiply-adds a sample"
    facts += f" {prediction.form.phrase}; {comparison}." if comparison else f", {prediction.form.phrase}."
    remark = (
        prediction.obstacle and f"Activations stay in float, as {prediction.obstacle} has no integer form"
    )
    facts += remark and f" {remark}."
    facts += f" Built for the target {chip.name}." * (chip is not PORTABLE)
    declarations = "".join(f"\n{part.declarations}" for part in parts if part.declarations)
    interface, guard = header(job, facts, arena_bytes, stack, declarations)
    sections = [
        comment(f"{BANNER}: the model {name}. See {name}.h.") + f'#include "{name}.h"\n',
        _core_guard(name, chip),
        INCLUDES,
        guard,
        _NO_FAST_MATH,
        source.helpers(),
        *source.functions,
        c_array(f"const char *const {name}_classes[]", map(c_string, classes or [""])),
        *source.constants,
        *[part.definitions for part in parts],
    ]
    names_bytes = sum(len(label.encode(errors="replace")) + 5 for label in classes)  # with a pointer and a 0
    python = subject.copied().answers if prediction.form is Form.FLOAT else prediction.run
    remarks = remark, *[part.remark for part in parts], _float_warning(chip, prediction)
    return CExport(
        name=name,
        form=prediction.form,
        target=None if chip is PORTABLE else chip.name,
        header=interface,
        source="\n".join(filter(None, sections)),
        weight_bytes=weight_bytes,
        flash_bytes=weight_bytes + code + names_bytes,
        arena_bytes=arena_bytes,
        input_bytes=prediction.input.size * prediction.input.dtype.itemsize,
        output_bytes=4 * prediction.output.size,
        stack_bytes=stack,
        multiply_adds=work,
        cycles=estimated_cycles(counts, chip),
        comparison=comparison,
        training_bytes=training_bytes,
        _remarks=tuple(filter(None, remarks)),
        _subject=subject,
        _python=python,
        _streaming=next((part.streaming for part in parts if part.streaming), None),
    )
