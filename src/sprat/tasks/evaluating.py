"""The job behind `sprat eval`, and the scoring that ends every training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.data import Dataset, Subset
from sprat.data.tables import Part, Samples
from sprat.nn import Module
from sprat.tasks.anomalies.scoring import anomaly_scores
from sprat.tasks.recipes.fitting import score
from sprat.tasks.recipes.scaling import without_codes
from sprat.tasks.report.scores import Blocks, scores
from sprat.tasks.sources.apart import blocks_of
from sprat.tasks.sources.normal import named_classes, normal_classes
from sprat.tasks.sources.portions import runs
from sprat.tasks.sources.reread import read_as, schema_of
from sprat.tasks.sources.seen import unseen
from sprat.train.evaluation import Evaluation

Rescoring = Callable[[Evaluation, Dataset], tuple[Evaluation, Array]]


class Verdict(NamedTuple):
    evaluation: Evaluation
    samples: Dataset
    """Those that were scored."""
    facts: dict[str, Any]
    notes: list[str]


def judge(model: Module, dataset: Dataset, blocks: Blocks | None, export: Rescoring | None = None) -> Verdict:
    """`export` gives the evaluation and the outputs of another form of the model, which then count."""
    if model.task == "anomaly":
        return _judge_anomalies(model, dataset, blocks, None)
    notes = []
    if model.task == "values" and (found := without_codes(dataset)):
        kept, code = found
        notes.append(
            f"Left out {len(dataset) - len(kept):,} test samples whose target is an error code, {code:g}."
        )
        dataset, blocks = Subset(dataset, kept), blocks and blocks.of(kept)
    evaluation = score(model, dataset)
    evaluation, chances = export(evaluation, dataset) if export else (evaluation, None)
    if len(evaluation.classes or ()) != 2 or evaluation.targets.ndim > 1:
        chances = None
    elif chances is None:
        chances = np.concatenate([model.predict_proba(run) for run in runs(dataset)])
        chances = np.column_stack([1 - chances, chances]) if model.task == "binary" else chances
    return Verdict(evaluation, dataset, scores(evaluation, blocks, chances), notes)


def _judge_anomalies(model: Module, dataset: Dataset, blocks: Blocks | None, named: Any) -> Verdict:
    normal, notes = (
        normal_classes(dataset, schema_of(model)) if named is None else (named_classes(dataset, named), [])
    )
    evaluation, facts, remarks = anomaly_scores(model, dataset, blocks, normal)
    return Verdict(evaluation, dataset, facts, notes + remarks)


def evaluate(model: Module, source: Path, *, everything: bool = False, **options: Any) -> dict[str, Any]:
    """Of the data that the model came from, only what was held out is scored, unless `everything`."""
    schema, label, normal = schema_of(model), options.pop("label", None), options.pop("normal", None)
    if (label, normal) != (None, None) and model.task != "anomaly":
        raise ValueError("label= and normal= are for anomaly models. Any other knows its labels.")
    schema |= {} if label is None else {"label": label}
    dataset = read_as(schema, source, labels=True, part="test", **options)
    notes, record = list(getattr(dataset, "notes", [])), model.metadata.get("seen")
    held = None if everything or record is None else unseen(record, dataset, schema, source)
    if record is None:
        notes.append("The model does not record what it was trained on, so any such samples count too.")
    if record and held is not None:
        notes.append(f"The model came from this data, so only the {len(held):,} held-out samples are scored.")
        kind = "time" if record.get("by_time") else "given"  # which decides what the blocks are
        dataset = Part(dataset, held, "", kind) if isinstance(dataset, Samples) else Subset(dataset, held)
    blocks = blocks_of(dataset, schema)
    verdict = (
        judge(model, dataset, blocks) if normal is None else _judge_anomalies(model, dataset, blocks, normal)
    )
    return verdict.facts | {"notes": notes + verdict.notes}
