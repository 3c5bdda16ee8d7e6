"""`sprat search`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sprat.cli.messages import plain, say
from sprat.cli.options import AsJson, Data, Family, Seed, Target, Test
from sprat.cli.printing import as_object, data_text, say_notes, score_text, text_table
from sprat.cli.signatures import Option
from sprat.tasks import inspecting
from sprat.tasks.counts import byte_count
from sprat.tasks.report.outputs import check_outputs, free_name
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import read_and_split

if TYPE_CHECKING:
    from sprat.tasks.search import Search


def search(
    data: Data,
    *,
    test: Test = None,
    max_flash: Annotated[
        int | None, Option(parser=byte_count, metavar="SIZE", help="For weights and code, as 40kB.")
    ] = None,
    max_ram: Annotated[
        int | None,
        Option(parser=byte_count, metavar="SIZE", help="For the arena, input, output and stack, as 8KiB."),
    ] = None,
    max_ms: Annotated[
        float | None, Option(help="For one prediction, as estimated. It needs --target and --mhz.")
    ] = None,
    mhz: Annotated[float | None, Option(help="The chip's clock.")] = None,
    target: Target = None,
    int8: Annotated[bool, Option("--int8/--float", help="The form that is measured and scored.")] = True,
    trials: Annotated[int, Option(min=1, help="The recipes to try.")] = 24,
    folds: Annotated[int, Option(min=2, help="The parts of the cross-validation.")] = 3,
    model: Family = None,
    epochs: Annotated[int | None, Option(min=1, help="Of every trial.")] = None,
    seed: Seed = 0,
    jobs: Annotated[int | None, Option(min=1, help="Local processes. By default one a core.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run the trials on this Ray cluster.")] = None,
    out: Annotated[
        Path | None,
        Option(
            help="The winner's file. Its C goes into OUT_c/, and the search resumes from OUT.search.jsonl."
        ),
    ] = None,
    name: Annotated[str, Option(help="Names the C files, and starts each C symbol.")] = "model",
    as_json: AsJson = False,
    options: DataOptions,
) -> None:
    """Find the best model within a budget of flash, RAM and time."""
    from sprat.tasks import search as searching  # which loads the exporter

    path = out or free_name()
    journal = path.parent / f"{path.stem}.search.jsonl"
    check_outputs(path, journal, [data, test])
    parts = read_and_split(data, options, test, seed)
    say(data_text(inspecting.describe_parts(parts)))
    with redirect_stdout(sys.stderr):  # Ray prints the loss of a node
        found = searching.search(
            parts,
            trials=trials,
            folds=folds,
            max_flash=max_flash,
            max_ram=max_ram,
            max_ms=max_ms,
            mhz=mhz,
            target=target,
            int8=int8,
            model=model,
            epochs=epochs,
            seed=seed,
            name=name,
            jobs=jobs,
            ray=ray,
            journal=journal,
            say=say,
        )
    path = out or free_name()  # the name may have been taken since
    found.model.save(path)
    # A later export would calibrate on other samples, so the C that was scored is kept.
    folder = path.parent / f"{path.stem}_c"
    found.export.write(folder)
    facts: dict[str, Any] = {**found.facts(), "model": str(path), "c": str(folder / f"{name}.c")}
    say_notes(note for note in facts["notes"] if note not in parts.notes)
    print(as_object(facts) if as_json else f"{_frontier_text(found)}\n{score_text(facts)}")
    sizes = f"{facts['flash_bytes']:,} bytes of flash and {facts['ram_bytes']:,} of RAM"
    if mhz:
        sizes += f", and about {facts['cycles'] / mhz / 1000:.3g} ms a prediction"
    form = "int8" if facts["int8"] else "float"
    (say if as_json else print)(plain(f"Saved {path}, and as {facts['c']} in {form}: {sizes}"))


def _frontier_text(found: "Search") -> str:
    name, form = ("R2", ".3f") if found.evaluation.classes is None else ("accuracy", ".2%")
    rows = [
        (
            f"{'*' if trial is found.best else ' '} {trial.recipe}",
            f"{trial.recipe.lr:g}",
            f"{trial.flash_bytes:,}",
            f"{trial.ram_bytes:,}",
            f"{trial.cycles:,}",
            f"{trial.score:{form}}",
        )
        for trial in found.frontier
    ]
    header = ["  Best of their size", "lr", "flash", "RAM", "cycles", f"validation {name}"]
    return "\n".join(text_table(header, rows)) + "\n"
