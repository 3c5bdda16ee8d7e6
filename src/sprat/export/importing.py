"""`from_onnx` and `from_tflite`, which load their formats' packages only when they are called."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sprat import nn
from sprat.by_name import facts_of
from sprat.extras import require
from sprat.files import PathLike, as_path
from sprat.nn.model_file import load

_TO_TFLITE = """python -c "import keras, tensorflow as tf; open('model.tflite', 'wb').write({}.convert())\""""
_KERAS = _TO_TFLITE.format("tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model('MODEL'))")
_SAVED = _TO_TFLITE.format("tf.lite.TFLiteConverter.from_saved_model('FOLDER')")


def from_onnx(path: PathLike, *, input_shape: Any = None, channels_first: bool | None = None) -> Any:
    """The model in an ONNX file, with the channels last. No other file is read.

    A last softmax or sigmoid makes it a classifier. Any other predicts the file's values until its `task`
    is set. `input_shape` is a sample's, for a file that leaves lengths open. The convolutions show whether
    the file has the channels first; `channels_first` overrules them. A file in QDQ form keeps its scales
    for `export_c`.
    """
    refuse_unconverted(as_path(path))
    require("onnx", "onnx")
    from sprat.export.onnx.reading.parsing import contents
    from sprat.export.reading.files.importing import imported

    return imported(path, contents, input_shape, channels_first)


def from_tflite(path: PathLike, *, input_shape: Any = None, channels_first: bool | None = None) -> Any:
    """The model in a TFLite file, as `from_onnx` describes it.

    It takes and gives real values, also where the file has integers. An int8 file keeps its scales
    for `export_c`.
    """
    refuse_unconverted(as_path(path))
    require("tflite", "tflite")
    from sprat.export.reading.files.importing import imported
    from sprat.export.tflite.parsing import contents

    return imported(path, contents, input_shape, channels_first)


def refuse_unconverted(path: Path) -> None:
    """Opening one of these files can run code, and takes the whole framework."""
    suffix = path.suffix.lower()
    if suffix in (".keras", ".h5", ".hdf5"):
        raise ValueError(f"{path} is a Keras file. With its path for MODEL, this converts it:\n{_KERAS}")
    if path.name == "saved_model.pb" or (path / "saved_model.pb").is_file():
        raise ValueError(f"{path} is a SavedModel. With its folder for FOLDER, this converts it:\n{_SAVED}")
    if suffix in (".pt", ".pth"):
        raise ValueError(
            f"{path} is a PyTorch file. Load its module and call sprat.from_torch, or export ONNX."
        )


def opened(path: Path, task: str | None = None, pixels: Sequence[float] | None = None) -> nn.Module:
    """What a command's MODEL names: a file of Sprat's, or by its ending one to import.

    `task` and `pixels` are what such a file does not say.
    """
    refuse_unconverted(path)
    model: nn.Module = {".onnx": from_onnx, ".tflite": from_tflite}.get(path.suffix.lower(), load)(path)
    if (task, pixels) != (None, None) and "data" in facts_of(model):
        raise ValueError(f"--task and --pixels are for an imported model. {path} remembers its data.")
    if task not in (None, "classes", "binary", "values"):
        raise ValueError(f"--task must be classes, binary or values, not {task!r}.")
    model.task = task or model.task
    if pixels:
        model.metadata = facts_of(model) | {"pixels": list(pixels)}
    return model
