"""An anomaly model, seen as its traits and its modes, and what it finds unusual in a sample."""

import copy
import json
import zlib
from typing import Any, NamedTuple

import numpy as np

from sprat.arrays import Array
from sprat.by_name import facts_of
from sprat.graph.operations.spectrum import EqualBands
from sprat.graph.variable import made_once
from sprat.kernels.normal import State
from sprat.nn.description import describe
from sprat.nn.layers.anomaly import Modes, Relations, Traits
from sprat.nn.layers.spectra import LogMel
from sprat.nn.module import Module
from sprat.nn.sequential import Sequential

KINDS = "level", "swing", "peak", "band", "relation"
NORMAL = State._fields[:4]
"""The arrays of `Modes` that a new normal replaces."""
_CLEAR, _STUCK = 4.0, 15.0  # spreads


class Trait(NamedTuple):
    kind: str
    """One of KINDS."""
    channel: int
    band: int | None
    low_hz: float | None
    high_hz: float | None


class Finding(NamedTuple):
    """A sample's score, and its most unusual trait."""

    score: float
    channel: str
    """Its name, or else its number. For a table, the column."""
    trait: str
    """The channel's level, swing, peak, or the power in a band; or its relation to the other channels."""
    band: int | None
    low_hz: float | None
    high_hz: float | None
    deviation: float
    """In spreads of the nearest mode, and negative for too little."""

    @property
    def place(self) -> str:
        band = "" if self.band is None else f"band {self.band}"
        band = band if self.low_hz is None else f"{self.low_hz:.4g} to {self.high_hz:.4g} Hz"
        channel = f"channel {self.channel}" if self.channel.isdigit() else self.channel
        return ", ".join(filter(None, [channel, "" if self.trait == "band" else self.trait, band]))

    def __str__(self) -> str:
        return f"{self.place}: {self.deviation:+.1f} spreads, score {self.score:.2f}"


class _Finder(Modes, named=False):
    """From traits to the score, the number of the most unusual one, and its deviation."""

    def __init__(self, modes: Modes, traits: list[Trait]) -> None:
        super().__init__(**modes.settings())
        for name in NORMAL:
            setattr(self, name, getattr(modes, name))
        # A tone also raises the swing, and a column upsets its relations. What is more exact comes first.
        kinds = np.array([trait.kind for trait in traits])
        has_bands, is_relation = (kinds == "band").any(), kinds == "relation"
        self._limits = [
            np.where(is_relation | (has_bands & np.isin(kinds, broad)), _CLEAR, 1e30)
            for broad in (["swing", "peak"], ["peak"])
        ]
        self._is_swing = 1.0 * (kinds == "swing")

    def call(self, x: Any) -> Any:
        deviations, squared = self.deviations(x)
        # Squares would let one huge deviation choose the mode, and with it make up others.
        distances = np.sqrt(abs(deviations)).mean(2) + self.absent
        is_nearest = np.argmin(distances, 1, keepdims=True) == np.arange(self.modes)
        own = (deviations * is_nearest[..., None]).sum(1)
        above, below = self._limits
        # Where all bands fall, the swing says it best.
        lack = self._is_swing * np.maximum(-own - _STUCK, 0) - own
        ranks = np.maximum(np.minimum(own, above), np.minimum(lack, below)) + 0.01 * np.log1p(abs(own))
        trait = np.argmax(ranks, 1, keepdims=True)
        deviation = (own * (trait == np.arange(self.traits))).sum(1, keepdims=True)
        return np.concatenate([self.score(squared), trait, deviation], 1)


def is_detector(model: Module) -> bool:
    """Unlike a user's own model that has been given the task "anomaly"."""
    return isinstance(model, Sequential) and len(model) > 1 and isinstance(model[-1], Modes)


class Detector:
    def __init__(self, model: Any) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"The model must be a Sprat model, not {type(model).__name__}. Use sprat.load.")
        if not (isinstance(model, Sequential) and is_detector(model)):
            raise ValueError("This is no anomaly model. Train one with task='anomaly'.")
        self.model, self.modes = model, model[-1]
        facts = facts_of(model).get("input")
        self._facts: dict[str, Any] = facts if isinstance(facts, dict) else {}

    @made_once
    def extractor(self) -> Sequential:
        """From samples to traits."""
        extractor = Sequential(*copy.deepcopy(self.model[:-1]), input_shape=self.model.input_shape)
        extractor.task, extractor.metadata = "values", self.model.metadata
        return extractor

    @made_once
    def finder(self) -> Sequential:
        finder = Sequential(_Finder(self.modes, self.traits), input_shape=(self.modes.traits,))
        finder.task = "values"
        return finder

    def _layer(self, kind: type) -> Any:
        return next((layer for layer in self.model if isinstance(layer, kind)), None)

    @made_once
    def traits(self) -> list[Trait]:
        """What each one means. The channels of a `LogMel`'s frames are bands of the model's own."""
        window, mel, relations = self._layer(Traits), self._layer(LogMel), self._layer(Relations)
        width = window.channels if window else self.modes.traits - (relations.channels if relations else 0)
        if mel:
            edges, own = mel.mel_bands.edges().tolist(), width // mel.bands
            columns = [(c, b, edges[b], edges[b + 2]) for b in range(mel.bands) for c in range(own)]
        else:
            columns = [(c, None, None, None) for c in range(width)]  # type: ignore[misc]
        kinds = KINDS[:3] if window else KINDS[:1]
        traits = [Trait(kind, *column) for kind in kinds for column in columns]
        if window and window.bands:
            length, rate = window.frame, self._facts.get("rate")
            bins = EqualBands(window.bands).edges(length) - 0.5
            hertz = np.minimum(bins / length * rate, rate / 2).tolist() if rate else [None] * len(bins)
            traits += [
                Trait("band", c, b, *hertz[b : b + 2]) for b in range(window.bands) for c in range(width)
            ]
        if relations:
            traits += [Trait("relation", *column) for column in columns]
        if len(traits) != self.modes.traits:
            raise ValueError("The layers of this anomaly model are not those that training gives it.")
        return traits

    @made_once
    def names(self) -> list[str]:
        """Of the channels. All flags of a column of categories have its name."""
        schema = facts_of(self.model).get("data")
        if isinstance(schema, dict) and (categories := schema.get("categories")):
            return [name for name in schema["columns"] for _ in categories.get(name, [0])]
        count, names = max(trait.channel for trait in self.traits) + 1, self._facts.get("names", ())
        return list(map(str, names if len(names) == count else range(count)))

    def find(self, data: Any) -> tuple[Array, Array, Array]:
        """For each sample its score, the number of its most unusual trait, and the deviation of that."""
        scores, traits, deviations = self.finder.predict(self.extractor.predict(data)).T
        return scores, traits.astype(np.int64), deviations

    def finding(self, score: float, number: int, deviation: float) -> Finding:
        kind, channel, *band = self.traits[number]
        return Finding(float(score), self.names[channel], kind, *band, float(deviation))  # type: ignore[arg-type, call-arg]

    @made_once
    def fingerprint(self) -> int:
        """Of all that a new normal builds on."""
        settings = [describe(layer)["settings"] for layer in self.model]
        checksum = zlib.crc32(json.dumps([self.model.input_shape, settings], sort_keys=True).encode())
        for layer in self.model:
            for name, parameter in layer.named_parameters().items():
                if layer is not self.modes or name not in NORMAL:
                    checksum = zlib.crc32(parameter.array.tobytes(), checksum)
        return checksum
