"""A layer's settings: its constructor's arguments, which it shows, stores, and checks when they change."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from sprat.compiler.kernel import is_own
from sprat.graph.running.programs import Edits
from sprat.graph.tracing.symbol import tracing
from sprat.nn.parameter import Parameter, Weight

DESCRIPTIVE = ("task", "input_shape", "classes", "metadata")  # what a model knows of its data


def _arguments_of(kind: Any) -> Mapping[str, inspect.Parameter]:
    """Those of a class's constructor."""
    if kind.__init__ is object.__init__:
        return {}
    return dict(list(inspect.signature(kind.__init__).parameters.items())[1:])


arguments_of: Callable[[Any], Mapping[str, inspect.Parameter]] = functools.lru_cache(_arguments_of)


class Configured:
    _declared: Mapping[str, Parameter] = MappingProxyType({})
    _revision = 0
    _holds_layers = False

    def settings(self) -> dict[str, Any]:
        """The arguments that make an equal layer, as plain JSON."""
        return self._arguments(type(self))

    def _structure(self, dials: dict[Any, float]) -> Any:
        """The settings that decide a program. Those that it reads at run time go into `dials`."""
        return self.settings()

    def _arguments(self, kind: type) -> dict[str, Any]:
        return {
            name: name in self._declared if name == "bias" else getattr(self, name, None)
            for name in arguments_of(kind)
        }

    def _note_change(self) -> None:
        """Settings are compiled in."""
        vars(self)["_revision"] = self._revision + 1
        Edits.count += 1

    def _is_compiled_in(self, name: str) -> bool:
        return not name.startswith("_")

    def __setattr__(self, name: str, value: Any) -> None:
        is_data = name in DESCRIPTIVE or isinstance(getattr(type(self), name, None), Weight)
        is_change = not is_data and vars(self).get(name) is not value
        if is_change and name in vars(self) and self._is_built_with(name):
            vars(self).update(self._revised(name, value))
        else:
            super().__setattr__(name, value)
        if is_change and self._is_compiled_in(name) and not tracing.get():
            self._note_change()

    @classmethod
    def _built_in(cls) -> type[Configured]:
        """The class itself if it is Sprat's, or else its nearest base that is."""
        return next(base for base in cls.__mro__ if is_own(base))

    def _is_built_with(self, name: str) -> bool:
        """Whether this is a setting of a built-in layer, whose constructor has stored them all."""
        names = arguments_of(self._built_in())
        return name in names and all(other == "bias" or hasattr(self, other) for other in names)

    def _revised(self, name: str, value: Any) -> dict[str, Any]:
        """The attributes after a change of one setting, which the constructor checks on a twin."""
        kind = self._built_in()
        if not kind._holds_layers:
            arguments = self._arguments(kind) | {name: value}
            twin = kind(*[arguments.pop("shape")] if "shape" in arguments else [], **arguments)
            shapes = [{key: p.shape for key, p in each._declared.items()} for each in (twin, self)]
            if shapes[0].items() <= shapes[1].items() and (type(self) is not kind or shapes[0] == shapes[1]):
                return {key: item for key, item in vars(twin).items() if not key.startswith("_")}
        raise ValueError(f"{name} decides which weights this {kind.__name__} has. Make a new layer instead.")

    def __repr__(self) -> str:
        defaults = {name: p.default for name, p in arguments_of(type(self)).items()}
        shown = [
            repr(value) if defaults[name] is inspect.Parameter.empty else f"{name}={value!r}"
            for name, value in self.settings().items()
            if value != defaults[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"
