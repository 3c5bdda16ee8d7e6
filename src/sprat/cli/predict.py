"""`sprat predict`."""

import sys

from sprat.cli.options import Data, ModelFile
from sprat.cli.printing import say_notes
from sprat.export.importing import opened
from sprat.tasks.predicting import read_inputs, write_predictions
from sprat.tasks.sources.options import FileOptions


def predict(model: ModelFile, data: Data, *, options: FileOptions) -> None:
    """Print a model's predictions as CSV: one for each row, window or image."""
    loaded = opened(model)
    dataset = read_inputs(loaded, data, **options.given())
    say_notes(getattr(dataset, "notes", []))
    write_predictions(loaded, dataset, sys.stdout)
