"""A loader's list of transforms, applied to the first input of a batch."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from sprat.arrays import as_numbers
from sprat.data.dataset import TensorDataset, root_of
from sprat.data.loading.gather import transformed
from sprat.data.split import Indices
from sprat.data.transforms.images import ImageTransform, is_signal
from sprat.kernels.augment import Transform
from sprat.randomness import Stream, derive

AnyTransform: TypeAlias = Transform | Callable[[Any], Any]


class Stage(NamedTuple):
    """A user's function, or neighbouring built-in transforms, which run as one kernel."""

    place: int
    transform: tuple[Transform, ...] | Callable[[Any], Any]


def checked_transforms(transform: AnyTransform | Sequence[AnyTransform] | None) -> list[AnyTransform]:
    if transform is None:
        return []
    items = list(transform) if isinstance(transform, Sequence) else [transform]
    for item in items:
        if isinstance(item, type) and issubclass(item, Transform):
            raise TypeError(f"transform needs {item.__name__}(...), not the class itself.")
        if not isinstance(item, Transform) and not callable(item):
            raise TypeError(f"A transform is one of Sprat's or a function of a batch, not {item!r}.")
    return items


def protect_channels(transforms: list[AnyTransform], dataset: Any) -> None:
    """A signal stays one where its shape does not show it, as after a crop, until a user's function."""
    root, _ = root_of(dataset)
    schema = getattr(root, "schema", None)
    if isinstance(schema, dict) and schema.get("kind") == "recordings":
        shape = tuple(schema["sample_shape"])
    elif type(root) is not TensorDataset or not is_signal(shape := root.fields[0].array.shape[1:]):
        return
    for transform in transforms:
        if not isinstance(transform, Transform):
            break
        if isinstance(transform, ImageTransform):
            transform.check_signal(shape)
        shape = transform.output_shape(shape)


def split_stages(transforms: list[AnyTransform]) -> list[Stage]:
    stages: list[Stage] = []
    for is_built_in, group in groupby(transforms, lambda transform: isinstance(transform, Transform)):
        items: list[Any] = list(group)
        for transform in [tuple(items)] if is_built_in else items:
            stages.append(Stage(len(stages), transform))
    return stages


def apply_stages(batch: Any, stages: list[Stage], counters: Indices, key: int) -> Any:
    if isinstance(batch, Mapping):
        name = next(iter(batch))
        return {**batch, name: apply_stages(batch[name], stages, counters, key)}
    values = batch[0] if isinstance(batch, tuple) else batch
    if isinstance(values, tuple):  # of several inputs, the first
        return _with_first(batch, apply_stages(values, stages, counters, key))
    for place, transform in stages:
        if isinstance(transform, tuple):
            own_key = derive(key, Stream.AUGMENT, place) if place else key
            values = transformed(as_numbers(values, "A batch's first field"), transform, counters, own_key)
        elif (values := transform(values)) is None:
            raise TypeError(f"The transform {transform!r} returned None. It must return the new batch.")
    return _with_first(batch, values) if isinstance(batch, tuple) else values


def _with_first(batch: Any, first: Any) -> Any:
    return getattr(batch, "_make", tuple)([first, *batch[1:]])
