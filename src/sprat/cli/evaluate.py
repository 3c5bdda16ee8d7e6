"""`sprat eval`."""

from pathlib import Path
from typing import Annotated

from sprat.cli.options import AsJson, Data, ModelFile
from sprat.cli.printing import as_object, say_notes, score_text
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
    as_json: AsJson = False,
    options: LabelOptions,
) -> None:
    """Score a model on labelled data. Of its own training data, only what was held out counts."""
    facts = evaluating.evaluate(opened(model), data, everything=everything, int8=int8, **options.given())
    say_notes(facts["notes"])
    print(as_object(facts) if as_json else score_text(facts))
