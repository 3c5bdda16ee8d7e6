"""Which recipe suits which kind of data, and the net that it stands for."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sprat import nn
from sprat.arrays import whole_number
from sprat.compiler import Shape
from sprat.data.tables import Schema
from sprat.data.tables.meaning.hints import PEOPLE
from sprat.data.tables.reading.cells import words
from sprat.tasks.recipes import images, patches, series, signals, sound, tables
from sprat.tasks.recipes.recipe import Recipe

_ALIASES = {"cnn1d": "cnn", "cnn2d": "cnn"}
_SIGNALS = "recordings", "signals"
_MOST_ROWS_TO_COMPARE = 200_000
_LEAST_ROWS_TO_PROLONG = 1000  # with fewer, the validation part is too small to show overfitting


def default_recipe(schema: Schema, count: int, model: str | None = None) -> Recipe:
    """For `count` training samples."""
    kind, shape = schema["kind"], tuple(schema["sample_shape"])
    fitting = {"table": (), "vectors": (), "patches": ("vit",), "images": ("cnn", "vit")}.get(kind, ("cnn",))
    fitting += ("mlp", "linear", "cnn") if series.can_convolve(schema) else ("mlp", "linear")
    name = _ALIASES.get(model.lower(), model.lower()) if model else fitting[0]
    if name not in fitting:
        raise ValueError(f"For this data, model= is one of {', '.join(fitting)}, not {model!r}.")
    if kind == "sound":
        recipe = sound.recipe(count, schema) if name == "cnn" else tables.recipe(count, name)
        return replace(recipe, spectra="mel", voices=True)
    if name == "mlp" and kind in tables.KINDS:
        return tables.for_columns(count, schema)
    if name == "cnn":
        recipe = images.recipe(count, shape) if kind == "images" else signals.recipe(count, schema)
    else:
        recipe = patches.recipe(count) if name == "vit" else tables.recipe(count, name)
    if kind == "images":
        return images.augmented(recipe, shape)
    return replace(recipe, rotation=30.0) if kind in _SIGNALS and signals.can_rotate(schema) else recipe


def candidates(schema: Schema, count: int, model: str | None, epochs: int | None) -> list[Recipe]:
    """The default recipe, and then others to try on validation data until one of them beats it."""
    first = default_recipe(schema, count, model)
    if epochs is not None:
        first = replace(first, epochs=whole_number(epochs, "epochs"))
    # Turning, mirroring and warping destroy some labels: a fixed sensor's tilt, an arrow's direction, a tone.
    # Between groups, such as people, a sensor never sits or moves quite alike.
    is_worn, plainer = first.rotation and _has_groups(schema), []
    if first.flip or (first.rotation and not is_worn):
        plainer.append(replace(first, rotation=0.0, flip=False))
    if first.warp and not is_worn:
        plainer.append(
            replace(first, warp=0.0, epochs=epochs or signals.recipe(count, schema, warp=False).epochs)
        )
    if plainer:
        return [first, *plainer]
    if first.voices:  # which destroy the labels of notes, and of machines that differ in their hum alone
        return [first, replace(first, voices=False)]
    if first.model == "cnn1d" and not first.spectra and not schema["classes"] and epochs is None:
        return [first, signals.cautious(first, schema)]
    # How long dense layers can be trained depends on how noisy the labels are.
    if first.model == "mlp" and epochs is None and count <= _MOST_ROWS_TO_COMPARE:
        factors = (1, 0.25, 4) if count >= _LEAST_ROWS_TO_PROLONG else (1, 0.25)
        return [replace(first, epochs=math.ceil(first.epochs * factor)) for factor in factors]
    return [first]


def _has_groups(schema: Schema) -> bool:
    """Those that the user has named, or a column of people."""
    return schema["group"] is not None or any(
        PEOPLE & set(words(name)) for name in schema.get("left_out", ())
    )


def build(
    recipe: Recipe,
    scaling: nn.Standardize,
    shape: Shape,
    outputs: int,
    seed: int,
    encoders: Sequence[nn.Layer] = (),
) -> nn.Sequential:
    """A model that takes raw samples, or the spectra of a `Front`, and ends in a dense layer."""
    is_sound = recipe.spectra == "mel"
    first = [sound.level(recipe)] if is_sound else []
    model = nn.Sequential(
        *first, nn.Standardize(**scaling.settings()), *encoders, seed=seed, input_shape=shape
    )
    families = {"cnn1d": sound if is_sound else signals, "cnn2d": images, "vit": patches}
    for layer in families.get(recipe.model, tables).layers(recipe, model.output_shape(shape)):
        model.add(layer)
    if recipe.dropout and recipe.widths:
        model.add(nn.Dropout(recipe.dropout))
    return model.add(nn.Dense(model.output_shape(shape)[-1], outputs))
