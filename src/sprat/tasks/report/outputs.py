"""What training writes: a model's file and a report."""

import itertools
import os
from contextlib import ExitStack
from pathlib import Path

from sprat.files import replacing
from sprat.tasks.outcome import Outcome
from sprat.tasks.sources.options import OTHER_FORMATS


def check_outputs(out: Path | None, report: Path | None, inputs: list[Path | None]) -> None:
    """Find before training what would fail, or do harm, after it."""
    if out and out.suffix.lower() in OTHER_FORMATS | {".onnx", ".c", ".h"}:
        raise ValueError(
            f"Training writes no {out.suffix} file. Give --out NAME.safetensors, of which sprat "
            "export makes C or ONNX."
        )
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, [out, report]):
        target = path.resolve()
        if target in taken:
            raise ValueError(f"Writing {path} would overwrite the data or the model. Choose another name.")
        if target.exists() and not target.is_file():
            raise OSError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        if not os.access(target.parent, os.W_OK):
            raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")
        taken.add(target)


def free_name() -> Path:
    stems = itertools.chain(["model"], (f"model-{count}" for count in itertools.count(2)))
    return next(path for stem in stems if not (path := Path(f"{stem}.safetensors")).exists())


def write_outputs(result: Outcome, out: Path | None, report: Path | None) -> Path:
    """The report is written before the model is saved, and put in place after. Returns the model's path."""
    with ExitStack() as stack:
        if report:
            file = stack.enter_context(replacing(report))
            file.write(_page(result))
            file.flush()
        out = out or free_name()
        result.model.save(out)
    return out


def write_report(result: Outcome, path: Path) -> None:
    with replacing(path) as file:
        file.write(_page(result))


def _page(result: Outcome) -> bytes:
    from sprat.tasks.report.page import render

    return render(result).encode(errors="replace")
