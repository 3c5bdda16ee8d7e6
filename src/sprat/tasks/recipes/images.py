"""The recipe for images: convolutions, on shifted and mirrored samples."""

from dataclasses import replace

from sprat import nn
from sprat.compiler import Shape
from sprat.tasks.recipes.recipe import Recipe, epochs_for


def recipe(count: int, shape: Shape) -> Recipe:
    if shape[2:] == (3,):
        epochs = epochs_for(count, 30, 24_000, 750_000)
        return Recipe("cnn2d", (24, 48, 96, 96), epochs, 64 if count >= 2000 else 32)
    return Recipe("cnn2d", (16, 32, 64), epochs_for(count, 5, 100_000, 750_000), 64, lr=8e-3)


def augmented(recipe: Recipe, shape: Shape) -> Recipe:
    is_colour = shape[2:] == (3,)
    return replace(recipe, shift=min(shape[:2]) // (8 if is_colour else 16), flip=is_colour)


def layers(recipe: Recipe, shape: Shape) -> list[nn.Layer]:
    """Large images are first halved by strides. Pooling comes before the norm, which then has less to do."""
    layers: list[nn.Layer] = []
    side, channels = min(shape[:2]), (*shape, 1)[2]
    while side >= 48:
        layers += [
            nn.Conv2D(channels, 16, 3, stride=2, padding="same", bias=False),
            nn.BatchNorm(16),
            nn.ReLU(),
        ]
        side, channels = -(-side // 2), 16
    for width in recipe.widths:
        layers.append(nn.Conv2D(channels, width, recipe.kernel, padding="same", bias=False))
        if side >= 6:
            layers.append(nn.MaxPool2D(2))
            side //= 2
        layers += [nn.BatchNorm(width), nn.ReLU()]
        channels = width
    # In grey images, such as digits and spectrograms, it matters where a feature lies.
    return [*layers, nn.GlobalAvgPool() if shape[2:] == (3,) else nn.Flatten()]
