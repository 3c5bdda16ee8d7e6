"""`sprat predict`."""

import sys
from typing import Annotated

from sprat.cli.options import Data, ModelFile, ModelTask, Pixels, StreamFlags, refuse_without_events
from sprat.cli.printing import say_notes
from sprat.cli.signatures import Option
from sprat.export.importing import opened
from sprat.tasks.predicting import read_inputs, write_events, write_predictions
from sprat.tasks.sources.options import FileOptions
from sprat.tasks.sources.unknown import logits_notes


def predict(
    model: ModelFile,
    data: Data,
    *,
    events: Annotated[
        bool, Option(help="Print the events of a long log or recording, as a stream finds them.")
    ] = False,
    task: ModelTask = None,
    pixels: Pixels = None,
    options: FileOptions,
    stream: StreamFlags,
) -> None:
    """Print a model's predictions as CSV: one for each row, window or image."""
    loaded = opened(model, task, pixels)
    if events:
        from sprat.tasks.events.finding import EventFinder  # which loads the exporter

        finder = EventFinder(loaded, data, **options.given(), **stream)
        write_events(finder, sys.stdout)
        say_notes(finder.notes)
        return
    refuse_without_events(stream)
    dataset = read_inputs(loaded, data, **options.given())
    say_notes(getattr(dataset, "notes", []))
    say_notes([] if task else logits_notes(loaded))
    write_predictions(loaded, dataset, sys.stdout)
