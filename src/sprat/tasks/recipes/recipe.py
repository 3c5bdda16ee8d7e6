"""What to train and how. A search varies a recipe with `dataclasses.replace`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sprat.arrays import whole_number
from sprat.data import RandomCrop, RandomFlip, RandomRotation
from sprat.data.tables import Schema
from sprat.kernels.augment import Transform
from sprat.nn import Standardize

MODELS = "cnn", "mlp", "linear", "vit"
_ALIASES = {"cnn1d": "cnn", "cnn2d": "cnn"}
_SIGNALS = "recordings", "signals"
_MOST_OFFSET = 4  # in spreads. A worn sensor, with gravity, has about 1
_MOST_ROWS_TO_COMPARE = 200_000
_LEAST_ROWS_TO_PROLONG = 1000  # with fewer, the validation part is too small to show overfitting


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a warm-up to `lr` and then a cosine. The last epoch's weights are the model."""

    model: str
    """One of MODELS, or for a CNN "cnn1d" or "cnn2d"."""
    widths: tuple[int, ...]
    """Of each convolution, hidden layer or transformer block."""
    epochs: int
    batch_size: int = 64
    lr: float = 5e-3
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    dropout: float = 0.0
    kernel: int = 3
    rotation: float = 0.0
    """The largest angle, in degrees, by which a sensor's axes are turned."""
    shift: int = 0
    """The most pixels by which an image is moved."""
    flip: bool = False

    def transforms(self, shape: tuple[int, ...]) -> list[Transform]:
        transforms: list[Transform] = [RandomRotation(self.rotation)] if self.rotation else []
        transforms += [RandomCrop((shape[0], shape[1]), self.shift)] if self.shift else []
        return [*transforms, RandomFlip()] if self.flip else transforms

    def __str__(self) -> str:
        words = [f"{self.model} {'-'.join(map(str, self.widths))}".strip(), f"{self.epochs} epochs"]
        words += [f"rotation up to {self.rotation:g} degrees"] * bool(self.rotation)
        return ", ".join(words + [f"shifts up to {self.shift} px"] * bool(self.shift) + ["flips"] * self.flip)


def can_rotate(schema: Schema) -> bool:
    """Whether the channels are whole sensors, side by side, with their axes in the same order."""
    triads = schema.get("triads") or []
    orders = {tuple([position - 3 * k for position in triad]) for k, triad in enumerate(triads)}
    return 3 * len(triads) == schema["sample_shape"][-1] and len(orders) == 1


def suited(recipe: Recipe, scaling: Standardize) -> Recipe:
    """Axes turn about zero. Where the values lie far from it, as ADC counts do, that drowns the signal."""
    if not recipe.rotation:
        return recipe
    offset, spread = (np.linalg.norm(np.reshape(v, (-1, 3)), axis=1) for v in (scaling.mean, scaling.std))
    return replace(recipe, rotation=0.0) if (offset > _MOST_OFFSET * spread).any() else recipe


def default_recipe(schema: Schema, count: int, model: str | None = None) -> Recipe:
    """For `count` training samples."""
    kind, shape = schema["kind"], schema["sample_shape"]
    fitting = {"table": (), "vectors": (), "patches": ("vit",), "images": ("cnn", "vit")}.get(kind, ("cnn",))
    fitting += "mlp", "linear"
    name = _ALIASES.get(model.lower(), model.lower()) if model else fitting[0]
    if name not in fitting:
        raise ValueError(f"For this data, model= is one of {', '.join(fitting)}, not {model!r}.")
    is_colour = kind == "images" and shape[2:] == [3]
    if name in ("mlp", "linear"):
        widths = (128, 64) if name == "mlp" else ()
        size = min(max(2 ** round(math.log2(count / 64)), 16), 256)
        epochs = _epochs(count, usual=20, least=1000 * size, most=2_000_000)
        recipe = Recipe(name, widths, epochs, size, 5e-3 if widths else 2e-2, label_smoothing=0, dropout=0.1)
    elif name == "vit":
        recipe = Recipe(name, (64,) * 4, _epochs(count, 20, 10_000, 500_000), 32, lr=1.5e-3)
    elif kind in _SIGNALS:
        length = max(shape[0] // 128, 1)  # a long window counts as several
        epochs = _epochs(count * length, 20, 64_000, 1_000_000)
        recipe = Recipe("cnn1d", (24, 32, 48, 48), epochs, 64 if count >= 2000 else 32, kernel=5)
    elif is_colour:
        recipe = Recipe(
            "cnn2d", (24, 48, 96, 96), _epochs(count, 30, 24_000, 750_000), 64 if count >= 2000 else 32
        )
    else:
        recipe = Recipe("cnn2d", (16, 32, 64), _epochs(count, 5, 100_000, 750_000), 64, lr=8e-3)
    if kind == "images":
        return replace(recipe, shift=min(shape[:2]) // (8 if is_colour else 16), flip=is_colour)
    return replace(recipe, rotation=30.0) if kind in _SIGNALS and can_rotate(schema) else recipe


def _epochs(count: int, usual: int, least: int, most: int) -> int:
    """`usual`, moved so that training sees from `least` to `most` samples."""
    return max(1, min(max(usual, -(-least // count)), most // count, 300))


def candidates(schema: Schema, count: int, model: str | None, epochs: int | None) -> list[Recipe]:
    """The default recipe, and then others to try on validation data until one of them beats it."""
    first = default_recipe(schema, count, model)
    if epochs is not None:
        first = replace(first, epochs=whole_number(epochs, "epochs"))
    # Turning and mirroring destroy some labels: a fixed sensor's tilt, an arrow's direction.
    # Between groups, such as people, a sensor never sits quite alike.
    if first.flip or (first.rotation and schema["group"] is None):
        return [first, replace(first, rotation=0.0, flip=False)]
    # How long a table can be trained on depends on how noisy its labels are.
    if first.model == "mlp" and epochs is None and count <= _MOST_ROWS_TO_COMPARE:
        factors = (1, 0.25, 4) if count >= _LEAST_ROWS_TO_PROLONG else (1, 0.25)
        return [replace(first, epochs=math.ceil(first.epochs * factor)) for factor in factors]
    return [first]
