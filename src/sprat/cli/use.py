"""`sprat eval` and `sprat predict`."""

import json
import sys

from sprat.cli.options import AsJson, Data, ModelFile, with_data_options
from sprat.cli.printing import note_lines, say, score_text
from sprat.data import Dataset
from sprat.nn.model_file import load
from sprat.tasks.fitting import score
from sprat.tasks.options import FileOptions
from sprat.tasks.outputs import write_predictions
from sprat.tasks.predicting import read_inputs
from sprat.tasks.reread import read_for
from sprat.tasks.training import scores


@with_data_options
def evaluate(model: ModelFile, data: Data, *, as_json: AsJson = False, options: FileOptions) -> None:
    """Score a model on labelled data. Of data with a test part, that part is used."""
    loaded = load(model)
    dataset = read_for(loaded, data, labels=True, part="test", **options.given())
    _say_notes(dataset)
    facts = scores(score(loaded, dataset))
    print(json.dumps(facts) if as_json else score_text(facts))


@with_data_options
def predict(model: ModelFile, data: Data, *, options: FileOptions) -> None:
    """Print a model's predictions as CSV: one for each row, window or image."""
    loaded = load(model)
    dataset = read_inputs(loaded, data, **options.given())
    _say_notes(dataset)
    write_predictions(loaded, dataset, sys.stdout)


def _say_notes(dataset: Dataset) -> None:
    for line in note_lines(getattr(dataset, "notes", [])):
        say(line)
