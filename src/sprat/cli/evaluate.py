"""`sprat eval`."""

from pathlib import Path
from typing import Annotated, Any

from sprat.cli.options import AsJson, Data, ModelFile, ModelTask, Pixels, StreamFlags, refuse_without_events
from sprat.cli.printing import as_object, events_text, say_notes, score_text
from sprat.cli.signatures import Option
from sprat.export.importing import opened
from sprat.tasks import evaluating
from sprat.tasks.sources.options import LabelOptions


def evaluate(
    model: ModelFile,
    data: Data,
    *,
    everything: Annotated[
        bool, Option("--all", help="Also score samples that the model was trained on.")
    ] = False,
    int8: Annotated[
        Path | None, Option(help="Score the int8 form, calibrated on this data, such as the training data.")
    ] = None,
    events: Annotated[
        bool, Option(help="Score the events that a stream finds in a long log or recording.")
    ] = False,
    labels: Annotated[
        Path | None, Option(help="For events, an Audacity label track. By default NAME.txt beside the file.")
    ] = None,
    as_json: AsJson = False,
    task: ModelTask = None,
    pixels: Pixels = None,
    options: LabelOptions,
    stream: StreamFlags,
) -> None:
    """Score a model on labelled data. Of its own training data, only what was held out counts."""
    given: dict[str, Any] = options.given() | {"everything": everything, "int8": int8}
    if events:
        from sprat.tasks.events.scoring import score_events  # which loads the exporter

        facts = score_events(opened(model, task, pixels), data, labels=labels, **given, **stream)
    else:
        refuse_without_events(stream | ({"labels": labels} if labels else {}))
        facts = evaluating.evaluate(opened(model, task, pixels), data, **given)
    say_notes(facts["notes"])
    print(as_object(facts) if as_json else (events_text if events else score_text)(facts))
