"""The job behind `sprat eval`, and the scoring that ends every training."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Part, Samples
from sprat.nn import Module
from sprat.tasks.anomalies.scoring import anomaly_scores
from sprat.tasks.recipes.scoring import score
from sprat.tasks.recipes.targets import without_codes
from sprat.tasks.report.scores import Blocks, scores
from sprat.tasks.rescoring import Outputs, outputs_on, rescored
from sprat.tasks.sources.apart import blocks_of
from sprat.tasks.sources.normal import named_classes, normal_classes
from sprat.tasks.sources.portions import runs
from sprat.tasks.sources.reread import read_as, read_for, schema_of
from sprat.tasks.sources.seen import unseen
from sprat.tasks.sources.unknown import may_give_logits
from sprat.train.evaluation import Evaluation

ANY_DROP = 1e38  # as an export's max_drop, where a score shows what int8 loses


class Verdict(NamedTuple):
    evaluation: Evaluation
    samples: Dataset
    """Those that were scored."""
    facts: dict[str, Any]
    notes: list[str]
    blocks: Blocks | None = None
    chances: Array | None = None
    """Of both classes, where there are two."""


def judge(
    model: Module, dataset: Dataset, blocks: Blocks | None, export: Outputs | None = None, normal: Any = None
) -> Verdict:
    """`export` gives the outputs of another form of the model, which then count. `normal` is the user's."""
    if model.task == "anomaly":
        return _judge_anomalies(model, dataset, blocks, normal, export)
    notes = []
    if model.task == "values" and (found := without_codes(dataset)):
        kept, code = found
        notes.append(
            f"Left out {len(dataset) - len(kept):,} test samples whose target is an error code, {code:g}."
        )
        dataset, blocks = Subset(dataset, kept), blocks and blocks.of(kept)
    evaluation = score(model, dataset)
    if export:
        evaluation = rescored(evaluation, outputs_on(export, dataset), model.task)
    chances = None
    if len(evaluation.classes or ()) == 2 and evaluation.targets.ndim == 1:
        chances = evaluation.probabilities
        if not export or chances is None:
            chances = np.concatenate([model.predict_proba(run) for run in runs(dataset)])
        chances = np.column_stack([1 - chances, chances]) if model.task == "binary" else chances
    return Verdict(evaluation, dataset, scores(evaluation, blocks, chances), notes, blocks, chances)


def _judge_anomalies(
    model: Module, dataset: Dataset, blocks: Blocks | None, named: Any, export: Outputs | None
) -> Verdict:
    if named is None:
        normal, notes = normal_classes(dataset, schema_of(model))
    else:
        normal, notes = named_classes(dataset, named), []
    evaluation, facts, remarks = anomaly_scores(model, dataset, blocks, normal, export)
    return Verdict(evaluation, dataset, facts, notes + remarks)


def as_labels_show(model: Module, source: Path, options: dict[str, Any]) -> Module:
    """A file's bare outputs are logits if there are several, and the data has one class a sample."""
    if not may_give_logits(model):
        return model
    classifier = copy.deepcopy(model)
    classifier.task = "classes"
    errors = []
    for candidate in classifier, model:
        try:
            read_for(candidate, source, labels=True, part="test", **options)
            return candidate
        except ValueError as error:
            errors.append(str(error))
    as_classes, as_values = errors
    if as_classes == as_values:
        raise ValueError(as_values)
    raise ValueError(f"If the model gives classes: {as_classes}\nIf it gives values: {as_values}")


def evaluate(
    model: Module, source: Path, *, everything: bool = False, int8: Path | None = None, **options: Any
) -> dict[str, Any]:
    """Of the data that the model came from, only what was held out is scored, unless `everything`.

    With `int8`, it is the int8 form that is scored, calibrated on that data.
    """
    model = as_labels_show(model, source, options)
    schema, label, normal = schema_of(model), options.pop("label", None), options.pop("normal", None)
    if (label, normal) != (None, None) and model.task != "anomaly":
        raise ValueError("label= and normal= are for anomaly models. Any other knows its labels.")
    if label is not None:
        schema["label"] = label
    dataset = read_as(schema, source, labels=True, part="test", **options)
    notes, record = list(getattr(dataset, "notes", [])), model.metadata.get("seen")
    held = None if everything or record is None else unseen(record, dataset, schema, source)
    if record is None:
        notes.append("The model does not record what it was trained on, so any such samples count too.")
    elif isinstance(record, dict) and record.get("partial"):
        notes.append("A Trainer has trained the model further, so any samples of that training count too.")
    if record and held is not None:
        notes.append(f"The model came from this data, so only the {len(held):,} held-out samples are scored.")
        kind = "time" if record.get("by_time") else "given"  # which decides what the blocks are
        dataset = Part(dataset, held, "", kind) if isinstance(dataset, Samples) else Subset(dataset, held)
    blocks = blocks_of(dataset, schema)
    export = None
    if int8 is not None:
        made = int8_form(model, int8, options)
        export = made.outputs
        notes.append(f"This is the model {made.form.phrase}, calibrated on {int8}.")
    verdict = judge(model, dataset, blocks, export, normal)
    return verdict.facts | {"notes": notes + verdict.notes}


def int8_form(model: Module, data: Path, options: dict[str, Any], **more: Any) -> Any:
    """The export that is calibrated on this data, whatever it loses: a score shows that."""
    from sprat.export.c.files import export_c  # which loads the exporter

    calibration = read_for(model, data, part="train", **options)
    return export_c(model, None, name="model", int8=calibration, max_drop=ANY_DROP, **more)
