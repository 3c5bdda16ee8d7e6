"""Spectra have no weights, so they are computed once, and a net is trained on them as if they were data."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from sprat import nn
from sprat.data import Dataset, TensorDataset
from sprat.data.tables import Schema
from sprat.data.tables.reading.spool import Spool
from sprat.samples import storage_of
from sprat.tasks.recipes import sound, vibration
from sprat.tasks.recipes.recipe import Recipe
from sprat.tasks.sources.portions import runs


class Front(NamedTuple):
    """The first layer of a model that reads spectra. `schema` is of the raw data."""

    layer: nn.Layer
    schema: Schema

    @property
    def inner_schema(self) -> Schema:
        """Of the spectra."""
        shape = self.layer.output_shape(tuple(self.schema["sample_shape"]))
        return self.schema | {"sample_shape": list(shape), "kind": "sound" if shape[1:] else "vectors"}

    def of(self, dataset: Dataset, *, training: bool = False) -> Dataset:
        """The spectra with their targets, on disk if they are many."""
        model = nn.Sequential(deepcopy(self.layer), input_shape=tuple(self.schema["sample_shape"]))
        model.task = "values"
        spool, targets, levels = Spool(np.float32, *self.inner_schema["sample_shape"]), list[Any](), []
        is_sound = training and isinstance(self.layer, nn.LogMel)
        for run in runs(dataset):
            spool.append(x := model.predict(run))
            if is_sound:
                levels.append(sound.levels(x))
            storage = storage_of(run)
            targets.append(
                storage.fields[1].take(storage.locate(slice(None))) if storage else run.class_labels()
            )
        if is_sound and (added := sound.silences(model[0], np.concatenate(levels), self.schema)):
            spool.append(added[0])
            targets.append(added[1])
        return TensorDataset(spool.finish(), np.concatenate(targets), classes=self.schema["classes"])

    def before(self, net: nn.Sequential) -> nn.Sequential:
        """The whole model."""
        layers = map(deepcopy, [self.layer, *net])  # a layer belongs to one model
        model = nn.Sequential(*layers, seed=net.seed, input_shape=tuple(self.schema["sample_shape"]))
        model.task = net.task
        return model


def front_of(recipe: Recipe, schema: Schema) -> Front | None:
    if not recipe.spectra:
        return None
    return Front((sound if recipe.spectra == "mel" else vibration).front(schema), schema)
