"""Noticing that Python's state has changed under a formula, far more quickly than by tracing it again."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sprat.graph.variable import Variable, owner_of

_MOST_DEPTH, _MOST_PLACES, _MOST_ITEMS, _MOST_BYTES = 6, 1024, 256, 1 << 18
_PLAIN = int, float, str, np.generic, type(None)


def _mark(value: Any) -> Any:
    return value if isinstance(value, _PLAIN) else id(value)


def _marks(items: Iterable[Any]) -> list[Any]:
    return list(map(_mark, items))


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that it may read."""
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in ("sprat", "numpy", "builtins")


class Watch:
    """Follows closures, globals, and the attributes that the code names, down to numbers and small arrays."""

    def __init__(self, roots: Iterable[Any], earlier: "Watch | None") -> None:
        """Make it after a trace, which may itself have changed what is watched."""
        self._readers: dict[Any, Callable[[], Any]] = dict(earlier._readers) if earlier else {}
        self._alive: dict[int, Any] = dict(earlier._alive) if earlier else {}  # so that no id is used again
        self._follow(roots)
        self._seen = self._look()

    def has_changed(self) -> bool:
        return self._look() != self._seen

    def _look(self) -> list[Any]:
        return [read() for read in self._readers.values()]

    def _follow(self, roots: Iterable[Any]) -> None:
        names, level, met = {"call", "__call__"}, list(roots), dict[int, Any]()
        for _ in range(_MOST_DEPTH):
            met |= {id(value): value for value in level if not isinstance(value, (*_PLAIN, Variable))}
            names.update(*[_names(f.__code__) for f in level if isinstance(f, FunctionType)])
            level = [inner for value in met.values() for inner in self._inside(value, names)]
            if all(id(value) in met or isinstance(value, (*_PLAIN, Variable)) for value in level):
                break
        self._alive |= met

    def _add(self, key: Any, read: Callable[[], Any]) -> None:
        if len(self._readers) < _MOST_PLACES:
            self._readers[key] = read

    def _inside(self, value: Any, names: set[str]) -> list[Any]:
        if isinstance(value, np.ndarray):
            if value.nbytes <= _MOST_BYTES and not owner_of(value):
                self._add(id(value), value.tobytes)
        elif isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            if len(items) <= _MOST_ITEMS:
                self._add(id(value), functools.partial(_marks, items))
                return list(items)
        elif isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        elif isinstance(value, FunctionType):
            return [] if _is_library(value.__module__) else self._read_by(value)
        elif hasattr(value, "__dict__"):
            return self._attributes(value, names)
        return []

    def _read_by(self, function: FunctionType) -> list[Any]:
        found = [
            *(function.__defaults__ or ()),
            *self._entries(function.__globals__, _names(function.__code__)),
        ]
        for cell in function.__closure__ or ():
            self._add(id(cell), lambda cell=cell: _mark(_contents(cell)))  # type: ignore[misc]
            found.append(_contents(cell))
        return found

    def _attributes(self, value: Any, names: set[str]) -> list[Any]:
        if isinstance(value, ModuleType):
            return [] if _is_library(value.__name__) else self._entries(vars(value), names)
        classes = inspect.getmro(value if isinstance(value, type) else type(value))
        owners = [owner for owner in (value, *classes) if not _is_library(getattr(owner, "__module__", ""))]
        return [item for owner in owners for item in self._entries(vars(owner), names, owner)]

    def _entries(self, space: Any, names: Iterable[str], owner: Any = None) -> list[Any]:
        found = {name: space[name] for name in names if name in space}
        for name, value in found.items():
            if not callable(value) and not isinstance(value, ModuleType):
                key = id(space if owner is None else owner), name
                self._add(key, lambda name=name: _mark(space.get(name)))  # type: ignore[misc]
        return [value.fget if isinstance(value, property) else value for value in found.values()]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
