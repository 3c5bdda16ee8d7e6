"""Scoring the whole way from data to a model, on each fold in turn."""

from typing import Any

import numpy as np

from sprat.compiler.side_by_side import side_by_side
from sprat.data import Dataset, Subset
from sprat.data.tables import Part
from sprat.tasks.evaluating import Verdict, judge
from sprat.tasks.recipes.default import Wanted, learn
from sprat.tasks.recipes.scoring import joined
from sprat.tasks.report.scores import Blocks, scores
from sprat.tasks.sources.folds import encoded_anew
from sprat.tasks.sources.parts import Parts
from sprat.tasks.sources.portions import portion_count


def cross_validated(parts: Parts, wanted: Wanted) -> tuple[Verdict, dict[str, Any]]:
    """On all held-out samples together, and the facts that say how the folds went.

    Each fold chooses its own recipe, so that no choice has seen the samples that score it.
    """
    root = parts.train.dataset if isinstance(parts.train, Part) else parts.train

    def of_fold(number: int) -> Verdict:
        fold = encoded_anew(parts.folds[number])
        verdict = judge(learn(fold, wanted).model, fold.test, fold.blocks())
        return verdict._replace(samples=Subset(root, _places(verdict.samples, fold.test)))

    is_large = portion_count(parts.train) > 1  # then memory holds one fold at a time
    verdicts = side_by_side(of_fold, len(parts.folds), 1 if is_large else None)
    pooled, main = _pooled(verdicts, root), "accuracy" if parts.schema["classes"] else "r2"
    facts = {"folds": len(verdicts), "cv_score": pooled.facts[main]}
    return pooled, facts | {"fold_scores": [verdict.facts[main] for verdict in verdicts]}


def _pooled(verdicts: list[Verdict], root: Dataset) -> Verdict:
    evaluation = joined([verdict.evaluation for verdict in verdicts])
    chances = [verdict.chances for verdict in verdicts if verdict.chances is not None]
    places = [verdict.samples.indices for verdict in verdicts if isinstance(verdict.samples, Subset)]
    facts = scores(
        evaluation,
        _blocks_together([verdict.blocks for verdict in verdicts]),
        np.concatenate(chances) if chances else None,
    )
    notes = [note for verdict in verdicts for note in verdict.notes]
    return Verdict(evaluation, Subset(root, np.concatenate(places)), facts, notes)


def _places(scored: Any, test: Any) -> Any:
    """Some test samples may have been left out."""
    return test.indices if scored is test else test.indices[scored.indices]


def _blocks_together(each: list[Blocks | None]) -> Blocks | None:
    """Folds may number their blocks alike."""
    if len(found := [blocks for blocks in each if blocks is not None]) < len(each):
        return None
    starts = np.cumsum([0, *[int(blocks.numbers.max()) + 1 for blocks in found[:-1]]]).tolist()
    pairs = list(zip(found, starts, strict=True))
    names = {
        start + number: blocks.names[number]
        for blocks, start in pairs
        for number in blocks.names.keys() & set(np.unique(blocks.numbers).tolist())
    }
    return Blocks(np.concatenate([blocks.numbers.astype(np.int64) + start for blocks, start in pairs]), names)
