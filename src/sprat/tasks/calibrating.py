"""`sprat.export_c`, which also calibrates on a file or a folder."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

from sprat.export.c import files
from sprat.export.c.result import CExport
from sprat.export.checks import exportable_shapes

P = ParamSpec("P")


def _reading_paths(export: Callable[P, CExport]) -> Callable[P, CExport]:
    @functools.wraps(export, assigned=("__name__", "__qualname__", "__doc__"))
    def reading(model: Any, *args: Any, **options: Any) -> Any:
        if isinstance(path := options.get("int8"), str | os.PathLike):
            from sprat.tasks.sources.reread import read_for  # which loads every reader

            exportable_shapes(model)
            options["int8"] = read_for(model, Path(path), part="train")
        return export(model, *args, **options)

    return reading  # type: ignore[return-value]


export_c = _reading_paths(files.export_c)
