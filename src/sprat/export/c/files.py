"""`export_c`: a model as one header and one source file of C99.

Int8, training and packages are loaded only for an export that has them.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sprat import nn
from sprat.arrays import real_number
from sprat.export.c.joining import joined
from sprat.export.c.result import CExport
from sprat.export.checks import Subject
from sprat.export.int8.scales import has_scales
from sprat.export.lowering import float_prediction
from sprat.export.options import ChipOptions
from sprat.export.prediction import Form, Prediction
from sprat.export.stream.settings import is_on_signals, settings_for
from sprat.files import PathLike

if TYPE_CHECKING:
    from sprat.export.c.training import Training
    from sprat.export.int8.comparison import Comparison
    from sprat.train.objective import Loss
    from sprat.train.optimizers import Optimizer

_LIBRARY_HEADERS = ("math", "stdint", "string", "stdio", "stdlib", "stddef", "float", "limits", "features")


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

    `int8` is data to calibrate on: a path, or any form that `fit` takes. It is an error if the accuracy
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
    subject = _subject(model, target, counts, winograd)
    _check_name(name)
    if package is not None:
        from sprat.export.c.packages.example import check_package, packaged

        check_package(package, name)
    settings = settings_for(subject, stream or {}) if stream or is_on_signals(subject) else None
    training_options = {
        "optimizer": optimizer,
        "loss": loss,
        "batch_size": batch_size,
        "label_smoothing": label_smoothing or None,
        "class_weights": class_weights,
        "clip_norm": clip_norm,
        "target_shape": target_shape,
    }
    given = {key: value for key, value in training_options.items() if value is not None}
    if trainable:
        training = _training(subject, name, int8, given)
        prediction, comparison = float_prediction(subject, training.live), None
    elif given:
        raise ValueError(f"{' and '.join(given)}: that is for training on the chip. Add trainable=True.")
    else:
        training = None
        prediction, comparison = _prediction(subject, int8, real_number(max_drop, "max_drop", 0))
    if winograd and prediction.form is Form.FLOAT:
        raise ValueError("Winograd's form is for int8. Give data to calibrate on, or leave winograd out.")
    export = joined(name, subject, prediction, comparison, training, settings)
    if package is not None:
        export = packaged(export, subject, package)
    if folder is not None:
        export.write(folder)
    return export


def draft_c(model: nn.Module, *, name: str, int8: Any, target: str | None) -> CExport:
    """A net's prediction alone, to measure and run, whatever int8 loses.

    It lacks the stream and the self-tests, which count in no size, and take long to make for a long window.
    """
    subject = _subject(model, target)
    _check_name(name)
    return joined(name, subject, _prediction(subject, int8, math.inf)[0], is_draft=True)


def _subject(model: nn.Module, target: str | None, counts: Any = None, winograd: bool = False) -> Subject:
    subject = Subject.of(model)
    return replace(subject, options=ChipOptions.checked(target, counts, winograd, subject.inputs))


def _prediction(subject: Subject, int8: Any, max_drop: float) -> tuple[Prediction, Comparison | None]:
    keeps_scales = (int8 is None or int8 is True) and has_scales(subject.model)
    if not keeps_scales and (int8 is None or int8 is False):
        return float_prediction(subject), None
    if not keeps_scales and subject.task == "anomaly":  # a band's small rise would fall between two steps
        return replace(float_prediction(subject), obstacle="an anomaly model"), None
    from sprat.export.int8.calibration import calibrate, with_own_scales
    from sprat.export.int8.lowering import for_chip

    reference, comparison = (
        (with_own_scales(subject), None) if keeps_scales else calibrate(subject, int8, max_drop)
    )
    return for_chip(subject, reference), comparison


def _training(subject: Subject, name: str, int8: Any, options: dict[str, Any]) -> Training:
    from sprat.export.c.training import Training

    if subject.options.counts:
        raise ValueError("Training on the chip takes floats. Export with counts or with trainable, not both.")
    if subject.options.chip.name == "avr":
        raise ValueError("Training on the chip is not for AVR. Export with another target, or not trainable.")
    if int8 is not None and int8 is not False:
        raise ValueError("Training needs float weights. Export with int8 or with trainable, not both.")
    if subject.task == "anomaly":
        raise ValueError(f"An anomaly model learns on the chip by {name}_learn. Export it without trainable.")
    return Training(subject, **options)


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise ValueError(
            f"The name {name!r} starts every C symbol, so it needs a letter and then letters, digits or _."
        )
    if name.lower() in _LIBRARY_HEADERS:
        raise ValueError(f"{name}.h would hide the C library's header. Choose another name.")
