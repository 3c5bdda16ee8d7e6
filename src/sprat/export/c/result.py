"""What `export_c` returns: the files, and a report of what they cost."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sprat.arrays import Array, Field, Storage
from sprat.by_name import as_known
from sprat.export.c.header import BANNER
from sprat.export.c.packages.stamps import place_for
from sprat.export.checks import Subject
from sprat.export.options import COUNT_RANGE
from sprat.export.prediction import Form
from sprat.files import PathLike, as_path, replacing, settle
from sprat.samples import refuse_bad_samples

if TYPE_CHECKING:
    from sprat.export.int8.comparison import Comparison
    from sprat.export.stream.lowering import Streaming
    from sprat.export.stream.running import Stream


@dataclass(frozen=True)
class CExport:
    """An exported model and what it costs on a chip. Printing it gives a report."""

    name: str
    form: Form  # "float", "int8", or "int8 weights" under float activations
    target: str | None
    header: str = field(repr=False)
    source: str = field(repr=False)
    weight_bytes: int
    flash_bytes: int  # with an estimate of the code, and without the self-test
    arena_bytes: int
    input_bytes: int
    output_bytes: int
    stack_bytes: int  # at most
    multiply_adds: int
    cycles: int  # an estimate for one prediction on the target, or else on a Cortex-M4
    comparison: Comparison | None  # of float and int8
    training_bytes: int | None  # the RAM for the state and the arena of a training step
    _remarks: tuple[str, ...] = field(repr=False)
    _subject: Subject = field(repr=False)
    _python: Callable[[Array], Array] = field(repr=False)
    _streaming: Streaming | None = field(repr=False)
    package_files: dict[str, str] = field(default_factory=dict, repr=False)  # by path, beside src/

    @property
    def ram_bytes(self) -> int:
        """All that a prediction takes: the arena, the input, the output and the stack."""
        return self.arena_bytes + self.input_bytes + self.output_bytes + self.stack_bytes

    def outputs(self, x: Any) -> Any:
        """What the C function writes for each sample: in the form "int8", bit for bit.

        An export with `counts` takes counts here too.
        """
        array = self._subject.inputs.join(as_known(self._subject.model, x))
        with np.errstate(over="ignore"):
            samples = np.require(array, np.float32, ["C", "A"])
        if not np.isfinite(samples).all():
            refuse_bad_samples(Storage((Field(array),)), np.arange(len(array)), np.arange(len(array)))
        if self._subject.options.counts:
            samples = np.require(samples.clip(*COUNT_RANGE), np.int16, ["C", "A"])
            if (samples != array).any():
                raise ValueError(
                    "This export takes counts, which are whole numbers from -32768 to 32767. Divide the "
                    "samples by `counts`, and round them."
                )
        return self._subject.outputs.split(self._python(samples))

    def stream(self) -> Stream:
        """A new stream that runs the very steps of `NAME_stream_push`, in int8 too."""
        if self._streaming is None:
            raise ValueError("The model is not on signals or sound, so its export has no stream.")
        from sprat.export.stream.running import Stream  # loaded by now, but by no other export

        return Stream.of_steps(self._subject, self._streaming)

    def __str__(self) -> str:
        lines = [
            f"Flash: about {self.flash_bytes:,} bytes, of which {self.weight_bytes:,} are weights",
            f"RAM: {self.ram_bytes:,} bytes ({self.arena_bytes:,} of arena, {self.input_bytes:,} of input, "
            f"{self.output_bytes:,} of output, at most {self.stack_bytes:,} of stack)",
            f"Work: {self.multiply_adds:,} multiply-adds a sample {self.form.phrase}",
            f"Time: about {float(f'{self.cycles:.2g}'):,.0f} cycles on {self.target or 'cortex-m4'}",
            *self._remarks,
        ]
        if self.training_bytes:
            lines.append(f"Training: {self.training_bytes:,} bytes of RAM for the state and a step's arena")
        if self.comparison:
            lines.append(str(self.comparison)[0].upper() + str(self.comparison)[1:])
        return "\n".join(lines)

    def write(self, folder: PathLike) -> None:
        """Write the files. Earlier exports are replaced, but never a file that someone else wrote."""
        folder = as_path(folder)
        inner = Path(folder, "src" if self.package_files else "")
        files = {inner / f"{self.name}.h": self.header, inner / f"{self.name}.c": self.source}
        if folder.is_file():
            raise NotADirectoryError(
                f"{folder} is a file. Give a folder for {self.name}.h and {self.name}.c."
            )
        for path in files:
            if not _may_be_replaced(path):
                raise FileExistsError(f"{path} is not an earlier export. Choose another name or folder.")
        kept = {}
        for relative, text in self.package_files.items():
            place, is_due = place_for(path := Path(folder, relative), text)
            if is_due:
                files[place] = text
            if place != path:
                kept[path] = place
        _write_together(files)
        for path, beside in kept.items():
            warnings.warn(
                f"{path} has changes of yours, so it is kept, and may not fit this export. "
                f"Compare it with {beside.name}.",
                stacklevel=2,
            )


def _write_together(texts: dict[Path, str]) -> None:
    """No file is replaced before all are on the disk."""
    with ExitStack() as stack:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(replacing(path))
            file.write(text.encode())
            settle(file)


def _may_be_replaced(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return True
    with path.open("rb") as file:
        return BANNER.encode() in file.read(100)
