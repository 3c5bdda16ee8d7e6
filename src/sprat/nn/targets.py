"""Checking labels against what a model puts out."""

import math

import numpy as np

from sprat.arrays import Array, Storage
from sprat.compiler import Shape


def has_class_labels(targets: Shape, output: Shape) -> bool:
    """Whether a sample's target is a label for each output vector, as opposed to class probabilities."""
    if targets in (output[:-1], (*output[:-1], 1)):
        return True
    if targets != output:
        raise ValueError(
            f"Each label has the shape {targets}, but the model's output {output} needs {output[:-1]} "
            f'for class indices or {output} for probabilities. For regression, use loss="mse".'
        )
    return False


def check_targets(storage: Storage, output: Shape, task: str, numbers: Array | int | None = 0) -> None:
    """`numbers` names the storage's samples in messages: all of them, or the first."""
    if len(storage.targets) > 1:
        raise ValueError("Several targets need a loss of your own: a function of the output and their tuple.")
    field = storage.targets[0]
    shape = field.array.shape[1:]
    if task != "classes" and shape != output and (*shape, 1) != output:
        remedy = f"End the model with {math.prod(shape)} output{'s' * (math.prod(shape) > 1)}"
        raise ValueError(
            f"Each target has the shape {shape}, but the model's output has {output}. {remedy}, "
            'or use loss="cross_entropy" for class labels.'
        )
    if task == "values":
        return
    labels = task == "classes" and has_class_labels(shape, output)
    top = output[-1] - 1 if labels else 1
    values = field.take(storage.locate(slice(None)))
    # Seen as unsigned, a negative label is huge, so one pass finds both faults.
    if values.dtype == np.int64 and np.maximum.reduce(values.view(np.uint64), None, initial=0) <= top:
        return
    bad = ~((values >= 0) & (values <= top))
    if labels and values.dtype.kind == "f":
        bad |= values != np.floor(values)
    if bad.any():
        sample = int(np.argwhere(bad)[0][0])
        number = numbers[sample] if isinstance(numbers, np.ndarray) else sample + (numbers or 0)
        raise ValueError(_complaint(number, values[bad][0], top, labels))


def _complaint(sample: int, value: Array, top: int, labels: bool) -> str:
    start = f"Sample {sample} has the label {'NaN' if np.isnan(value) else value}"
    if not labels:
        return f"{start}, but this loss needs targets from 0 to 1."
    if not float(value).is_integer():
        return f'{start}, but class labels are whole numbers. For regression, use loss="mse".'
    remedy = "Number the classes from 0, and give the last layer one output for each."
    if top == 0:
        remedy = 'For one output, use loss="binary_cross_entropy".'
    return (
        f"{start}, out of range for a model with {top + 1} class{'es' if top else ''} (0 to {top}). {remedy}"
    )


def true_labels(storage: Storage, output: Shape, task: str) -> Array:
    """Checked targets in the form of `predict`'s results."""
    values = np.asarray(storage.targets[0].take(storage.locate(slice(None))))
    if task == "values":
        return values.reshape(len(values), *output)
    if task in ("binary", "anomaly"):
        shape = output[:-1] if output[-1:] == (1,) else output
        return (values > 0.5).astype(np.int64).reshape(len(values), *shape)
    if has_class_labels(values.shape[1:], output):
        return values.astype(np.int64).reshape(len(values), *output[:-1])
    return np.asarray(values.argmax(-1))
