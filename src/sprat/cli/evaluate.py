"""`sprat eval`."""

import json

from sprat.cli.options import AsJson, Data, ModelFile
from sprat.cli.printing import say_notes, score_text
from sprat.nn.model_file import load
from sprat.tasks.recipes.fitting import score
from sprat.tasks.report.scores import scores
from sprat.tasks.sources.options import FileOptions
from sprat.tasks.sources.reread import read_for


def evaluate(model: ModelFile, data: Data, *, as_json: AsJson = False, options: FileOptions) -> None:
    """Score a model on labelled data. Of data with a test part, that part is used."""
    loaded = load(model)
    dataset = read_for(loaded, data, labels=True, part="test", **options.given())
    say_notes(dataset)
    facts = scores(score(loaded, dataset))
    print(json.dumps(facts) if as_json else score_text(facts))
