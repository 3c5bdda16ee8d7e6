"""Means, spreads and limits that a glitch or a long tail does not move."""

import math
from typing import NamedTuple

import numpy as np

from sprat import nn
from sprat.arrays import Array
from sprat.data import Dataset
from sprat.data.tables import Schema
from sprat.tasks.recipes import sound
from sprat.tasks.sources.portions import portion, runs

TAIL, _LONG_TAIL = 0.01, 0.25
_DROWNED = 3  # times the spread without the longer tail
_VALUES_FOR_SCALING = 1 << 21
_REACH = 3  # times as far from the median as all but the tail of the samples
GAP = 10  # times as far from the median as all other values, where an error code lies
_MOST_CODES, CODES = 4, 0.25  # different ones in a channel, and the share of its values that they may be
_MARGIN = 0.5  # of the range, on each side, which new data may use
_LARGEST = float(np.finfo(np.float32).max)


class Spread(NamedTuple):
    """For each channel. A constant one has equal limits."""

    mean: Array
    std: Array
    low: Array
    high: Array


def spreads_of(x: Array, codes: float = CODES) -> list[Spread]:
    """Of `[sample, position, channel]`, without the values that are far out.

    Far is judged by each sample's peak, so spikes that many samples have are signal, and by the values
    that differ from the median, so the ones of a sparse flag are too. Up to the share `codes` of those may
    be error codes. Where a longer tail drowns a channel, there is a second spread without it.
    """
    values = np.moveaxis(x, -1, 0).astype(np.float64, order="C").reshape(x.shape[-1], -1)
    values[~np.isfinite(values)] = 0  # training names the sample
    distances = distances_from_median(values)
    limit = short_of_codes(distances, codes)
    kept = distances * (distances <= limit)
    peaks = np.sort(kept.reshape(len(values), len(x), -1).max(2))
    beyond = (np.count_nonzero(peaks, 1, keepdims=True) * np.array([TAIL, _LONG_TAIL])).astype(np.int64)
    reaches = np.minimum(limit, _REACH * np.take_along_axis(peaks, len(x) - 1 - beyond, 1))
    wide, tight = reaches[:, :1], reaches[:, 1:]
    spreads = [_spread(values, distances <= wide)]
    if (wide > _DROWNED * tight).any():
        other = _spread(values, distances <= tight)
        if (is_drowned := spreads[0].std > _DROWNED * other.std).any():
            spreads.append(Spread(*np.where(is_drowned, other, spreads[0])))
    return spreads


def _spread(values: Array, usual: Array) -> Spread:
    counts, some = np.count_nonzero(usual, 1), np.take_along_axis(values, usual.argmax(1)[:, None], 1)
    offsets = np.where(usual, values - some, 0)  # from a usual value, which keeps the digits of a large mean
    shift = offsets.sum(1) / counts
    mean = some[:, 0] + shift
    std = np.sqrt((np.einsum("cn,cn->c", offsets, offsets) / counts - shift**2).clip(0))
    low, high = some[:, 0] + offsets.min(1), some[:, 0] + offsets.max(1)
    margin, is_flat = _MARGIN * (high - low), std <= np.maximum(1e-7 * abs(mean), 1e-30)
    low, high = (
        np.where(is_flat, mean, end.clip(-_LARGEST, _LARGEST)) for end in (low - margin, high + margin)
    )
    return Spread(mean, np.where(is_flat, np.maximum(abs(mean), 1), std), low, high)


def distances_from_median(values: Array) -> Array:
    """For each row. Of many values, the median is that of a selection."""
    step = values.shape[1] // 4096 | 1  # odd, so that it keeps no pace with the samples' length
    some = np.sort(values[:, ::step])
    return np.asarray(abs(values - some[:, some.shape[1] // 2, None]))


def short_of_codes(distances: Array, share: float) -> Array:
    """For each row, its greatest distance but for a few values far past all others, as error codes are."""
    limit = distances.max(1, keepdims=True)
    most = np.count_nonzero(distances, 1, keepdims=True) * share
    # Where many different values lie near the top, no gap can follow.
    some = np.sort(distances[:, :: distances.shape[1] // 256 | 1])
    rows = np.flatnonzero(((np.diff(some) > 0) & (GAP * some[:, 1:] > limit)).sum(1) <= _MOST_CODES)
    distances, top = distances[rows], limit[rows]
    for _ in range(_MOST_CODES):
        nearer = distances < top
        below = (distances * nearer).max(1, keepdims=True)
        count = distances.shape[1] - np.count_nonzero(nearer, 1, keepdims=True)
        are_codes = (top > GAP * below) & (count <= most[rows])
        limit[rows], top = np.where(are_codes, below, limit[rows]), below
    return np.asarray(limit)


def fit_scalings(train: Dataset, schema: Schema) -> list[nn.Standardize]:
    """From an even selection of the samples. Only a trial can tell whether a second one does better."""
    if schema["kind"] == "sound":
        return [sound.scaling()]
    shape = schema["sample_shape"]
    some = portion(train, 0, len(train) // max(_VALUES_FOR_SCALING // math.prod(shape), 256) + 1)
    has_channels = schema["kind"] != "patches" and (schema["kind"] != "images" or len(shape) == 3)
    x = inputs_of(some).reshape(len(some), -1, shape[-1] if has_channels else 1)
    if schema["kind"] == "patches" or (schema["kind"] == "images" and schema.get("byte_divisor")):
        pixels = np.ascontiguousarray(x.reshape(-1, x.shape[-1]).T, np.float64)  # bytes have no glitches
        return [nn.Standardize(pixels.mean(1), np.where((std := pixels.std(1)) > 1e-7, std, 1))]
    return [_layer(spread, schema, None if some is train else train) for spread in spreads_of(x)]


def _layer(spread: Spread, schema: Schema, train: Dataset | None) -> nn.Standardize:
    mean, std, low, high = spread
    if train and len(flat := np.flatnonzero(low == high)):  # the selection may miss a rare flag
        low[flat], high[flat] = _extremes(train, flat, len(mean))
        std[flat] = np.where(high > low, high - low, std)[flat]
    if categories := schema.get("categories"):  # scaled, a rare category would be a huge input
        is_flag = [name in categories for name in schema["columns"] for _ in categories.get(name, [None])]
        mean[is_flag], std[is_flag] = 0, 1
    return nn.Standardize(mean, std, low=low, high=high)


def inputs_of(dataset: Dataset, samples: slice = slice(None)) -> Array:
    if storage := dataset.storage():
        return np.asarray(storage.fields[0].take(storage.locate(samples)))
    return np.stack([dataset[index][0] for index in range(len(dataset))[samples]])


def _extremes(dataset: Dataset, channels: Array, width: int) -> tuple[Array, Array]:
    ends: list[Array] = []
    for run in runs(dataset):
        step = _VALUES_FOR_SCALING // np.size(run[0][0]) + 1
        for start in range(0, len(run), step):
            values = inputs_of(run, slice(start, start + step)).reshape(-1, width)[:, channels]
            ends += values.min(0), values.max(0)
    found = np.nan_to_num(np.array(ends, np.float32))
    return found.min(0), found.max(0)
