"""The jobs behind `sprat export`."""

import contextlib
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sprat.by_name import facts_of
from sprat.export.importing import opened
from sprat.nn import Module
from sprat.tasks.sources.options import OTHER_FORMATS, DataOptions, FileOptions

if TYPE_CHECKING:
    from sprat.export.c.result import CExport


def write_onnx(model: Path, out: Path, name: str | None, task: str | None = None) -> Path:
    from sprat.export.onnx.writing import export_onnx

    loaded = _loaded(model, task)
    out = out / f"{name or model.stem}.onnx" if out.is_dir() else out
    if out.suffix.lower() in OTHER_FORMATS | {".c", ".h"}:
        raise ValueError(f"{out} would hold ONNX under the name of another format. Give --out NAME.onnx.")
    if out.exists() and out.samefile(model):
        raise ValueError(f"{out} is the model itself. Choose another --out.")
    export_onnx(loaded, out)
    return out


def write_c(
    model: Path,
    out: Path,
    *,
    name: str | None,
    int8: Path | Literal[False] | None,
    options: FileOptions,
    trainable: bool,
    last: int | None,
    stated: DataOptions,
    task: str | None = None,
    pixels: Any = None,
    **chip: Any,
) -> tuple[Path, "CExport"]:
    """The files' path without its ending, and the report. With `last`, only so many layers learn.

    `stated` has any units and rate for the header, and `chip` the further options of `export_c`.
    """
    from sprat.export.c.files import export_c

    folder, name = _place(model, out, name)
    loaded = _loaded(model, task, pixels)
    _note_stated(loaded, stated)
    if task is None and "pixels" in facts_of(loaded):  # as every imported model has
        loaded = _with_likeliest_task(loaded, int8, options)
    if last:
        for layer in [layer for layer in loaded.children() if layer.collect_params()][:-last]:
            layer.trainable = False
    data: Any = int8
    if int8:
        from sprat.tasks.sources.reread import read_for  # which loads every reader

        data = read_for(loaded, int8, part="train", **options.given())
    export = export_c(loaded, folder, name=name, int8=data, trainable=trainable or bool(last), **chip)
    return (folder / "src" if export.package_files else folder) / name, export


def _place(model: Path, out: Path, name: str | None) -> tuple[Path, str]:
    """The folder and the name of the C."""
    if out.suffix in (".c", ".h") and not out.is_dir():
        if name not in (None, out.stem):
            raise ValueError(f"--name {name} writes {name}.h and {name}.c. Give --out a folder for them.")
        return out.parent, out.stem
    if is_format(out.suffix) and not out.is_dir():
        raise ValueError(
            f"Sprat writes no {out.suffix} files. Give --out a folder or NAME.c for C, or NAME.onnx. "
            f"If {out} is to be a folder of C, make it first."
        )
    return out, _c_name(model.stem) if name is None else name


def _with_likeliest_task(model: Module, data: Path | Literal[False] | None, options: FileOptions) -> Module:
    """Labels in the data show whether a file's bare outputs are logits. Without any, they stay values."""
    from sprat.tasks.sources.unknown import logits_notes

    if data and logits_notes(model):
        from sprat.tasks.evaluating import as_labels_show

        with contextlib.suppress(ValueError):
            model = as_labels_show(model, data, options.given())
    for note in logits_notes(model):
        warnings.warn(note, stacklevel=1)
    return model


def _note_stated(model: Module, stated: DataOptions) -> None:
    if stated.given():
        from sprat.tasks.recipes.input_notes import describe_input
        from sprat.tasks.sources.reread import schema_of
        from sprat.tasks.sources.stated import with_stated

        facts = describe_input(with_stated(schema_of(model), stated))
        model.metadata["input"] = _input_facts(model) | facts


def _input_facts(model: Module) -> dict[str, Any]:
    return facts if isinstance(facts := facts_of(model).get("input"), dict) else {}


def _loaded(path: Path, task: str | None, pixels: Any = None) -> Module:
    """Some stored models describe their data, but not their input, or not its units."""
    model = opened(path, task, pixels)
    if "data" in facts_of(model) and "units" not in (known := _input_facts(model)):
        from sprat.tasks.recipes.input_notes import describe_input
        from sprat.tasks.sources.reread import schema_of

        model.metadata["input"] = describe_input(schema_of(model)) | known
    return model


def is_format(suffix: str) -> bool:
    """Unlike the end of a folder's name such as net-1.2 or net.v2."""
    return bool(re.fullmatch(r"\.(?!v\d+$)[a-z]\w*", suffix.lower()))


def _c_name(stem: str) -> str:
    return re.sub(r"^(?![a-z])", "model_", re.sub(r"[^a-z0-9]+", "_", stem.lower())).rstrip("_")
