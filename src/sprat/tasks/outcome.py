"""What a training has made and found."""

from dataclasses import dataclass, field
from typing import Any

from sprat.nn import Module
from sprat.nn.summary import count_parameters
from sprat.tasks.evaluating import Verdict
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.sources.parts import Parts
from sprat.train.evaluation import Evaluation
from sprat.train.history import History


@dataclass(repr=False)
class Outcome:
    model: Module
    recipe: Recipe
    parts: Parts
    history: History
    verdict: Verdict
    trial: History | None
    """The curves of the chosen recipe on validation data, if there was a choice."""
    cross_validation: dict[str, Any] = field(default_factory=dict)
    """With folds: their number as "folds", the "fold_scores", and the "cv_score" of all their samples."""
    title: str = "Data"
    """Of the report."""

    @property
    def evaluation(self) -> Evaluation:
        """On the test part or, with folds and without a given one, on the samples that each fold held out."""
        return self.verdict.evaluation

    def facts(self) -> dict[str, Any]:
        """What `sprat train --json` prints."""
        parameters, size = count_parameters(self.model)
        return self.verdict.facts | {
            **self.cross_validation,
            "n_train": len(self.parts.train),
            **self.parts.split.facts(),
            "columns": self.parts.schema.get("columns", []),
            "left_out": self.parts.schema.get("left_out", {}),
            "recipe": self.model.metadata["recipe"],
            "parameters": parameters or size // 4,  # an anomaly model has none that gradients train
            "bytes": size,
            "notes": self.parts.notes + self.verdict.notes,
        }
