"""`sprat train`."""

from pathlib import Path
from typing import Annotated

from sprat.cli.messages import plain, say
from sprat.cli.options import DATA_HELP, AsJson, Family, Seed, StreamFlags, Test
from sprat.cli.printing import as_object, data_text, say_notes, score_text, stream_text
from sprat.cli.signatures import Option
from sprat.tasks import inspecting, training
from sprat.tasks.report.outputs import check_outputs, free_name, write_outputs
from sprat.tasks.sources.formats import SAMPLE
from sprat.tasks.sources.options import DataOptions
from sprat.tasks.sources.parts import Parts


def train(
    data: Annotated[Path | None, Option(help=f"{DATA_HELP} Without it, a sample of watch data.")] = None,
    *,
    test: Test = None,
    model: Family = None,
    epochs: Annotated[int | None, Option(min=1, help="By default what suits the number of samples.")] = None,
    folds: Annotated[
        int | None,
        Option(min=2, help="Score by cross-validation in so many folds, then train on all the data."),
    ] = None,
    ensemble: Annotated[int, Option(min=1, help="The nets that the model is the mean of.")] = 1,
    balance: Annotated[bool, Option(help="Weigh all classes alike, however few their samples.")] = False,
    false_alarms: Annotated[
        float | None,
        Option(help="For anomalies, the share of normal samples that may raise one. 0.01 by default."),
    ] = None,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(help="The model's file. By default model.safetensors, or the next free name.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write this HTML page.")] = None,
    as_json: AsJson = False,
    options: DataOptions,
    stream: StreamFlags,
) -> None:
    """Train a model, and score it on data that it has not seen."""
    check_outputs(out or free_name(), report, [data, test])
    if data is None:
        say("Using the bundled sample: BasicMotions, from a smart watch. Give DATA to train on your own.")
    result = training.fit(
        data or SAMPLE,
        test=test,
        model=model,
        epochs=epochs,
        folds=folds,
        ensemble=ensemble,
        balance=balance,
        false_alarms=false_alarms,
        seed=seed,
        say=say,
        on_read=_show,
        **options.given(),
        **stream,
    )
    if data is None:
        result.title = "BasicMotions"
    out = write_outputs(result, out, report)
    facts = result.facts()
    say_notes(result.verdict.notes)
    print(as_object(facts | {"model": str(out)}) if as_json else score_text(facts))
    if "threshold" in (settings := result.model.metadata.get("stream", {})):
        say(stream_text(settings))
    saved = f"Saved {out} ({facts['parameters']:,} parameters, {facts['bytes'] / 1000:,.1f} kB as float32)"
    (say if as_json else print)(plain(saved + (f" and {report}" if report else "")))


def _show(parts: Parts) -> None:
    say(data_text(inspecting.describe_parts(parts)))
