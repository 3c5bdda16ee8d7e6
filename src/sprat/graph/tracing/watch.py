"""Noticing that Python's state has changed under a formula, far more quickly than by tracing it again."""

import dis
import functools
import inspect
import operator
from collections.abc import Callable, Collection, Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sprat.compiler.kernel import is_own
from sprat.graph.variable import Variable, owner_of

Readers = dict[Any, Callable[[], Any]]
_MOST_DEPTH, _MOST_PLACES, _MOST_ITEMS, _MOST_BYTES = 6, 1024, 256, 1 << 18
_PLAIN = int, float, str, np.generic, type(None)
_LIBRARIES = "sprat", "numpy", "builtins", "math"  # whose state no formula depends on
_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"  # `self.step` reads no global `step`
_INDIRECT = {"getattr", "vars", "globals", "eval", "open", "__dict__"}  # these read what no code names


def _mark(value: Any) -> Any:
    return value if isinstance(value, _PLAIN) else id(value)


class _Marks:
    """Those of a container's items. That they are still the same objects is far quicker to see."""

    def __init__(self, items: Collection[Any]) -> None:
        self._items, self._seen, self._marks = items, list[Any](), list[Any]()

    def __call__(self) -> list[Any]:
        if len(self._items) != len(self._seen) or not all(map(operator.is_, self._items, self._seen)):
            seen = list(self._items)
            self._marks, self._seen = list(map(_mark, seen)), seen
        return self._marks


@functools.lru_cache(256)
def _names(code: CodeType, *instructions: str) -> frozenset[str]:
    """The globals, attributes and modules that it names, or only those that these instructions name."""
    own = code.co_names
    if instructions:
        own = tuple(each.argval for each in dis.get_instructions(code) if each.opname in instructions)
    inner = [_names(each, *instructions) for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(own).union(*inner)


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _look(readers: Readers) -> list[Any]:
    return [read() for read in readers.values()]


class Watch:
    """Follows closures, globals, and the attributes that the code names, down to numbers and small arrays."""

    def __init__(
        self, roots: Iterable[Any], earlier: "Watch | None", most_bytes: float = _MOST_BYTES
    ) -> None:
        """Make it after a trace, which may itself have changed what is watched."""
        self._most_bytes = most_bytes  # of an array
        self._readers: Readers = dict(earlier._readers) if earlier else {}
        self._rare: Readers = dict(earlier._rare) if earlier else {}  # of what seldom changes, such as code
        self._alive: dict[int, Any] = dict(earlier._alive) if earlier else {}  # so that no id is used again
        self.is_complete: bool = earlier.is_complete if earlier else True
        """If not, it has met something that it cannot follow, and only another trace can tell for sure."""
        self._follow(roots)
        self._seen, self._seen_rarely = _look(self._readers), _look(self._rare)

    def has_changed(self, *, closely: bool = False) -> bool:
        return _look(self._readers) != self._seen or (closely and _look(self._rare) != self._seen_rarely)

    def reaches_any(self, ids: Iterable[int]) -> bool:
        return not self._alive.keys().isdisjoint(ids)

    def _follow(self, roots: Iterable[Any]) -> None:
        names, level, met = {"call", "__call__"}, list(roots), dict[int, Any]()
        for _ in range(_MOST_DEPTH):
            met |= {id(value): value for value in level if not isinstance(value, (*_PLAIN, Variable))}
            for value in level:
                if isinstance(value, FunctionType) and not _is_library(value.__module__):
                    names.update(_names(value.__code__))
            level = [inner for value in met.values() for inner in self._inside(value, names)]
            if all(id(value) in met or isinstance(value, (*_PLAIN, Variable)) for value in level):
                break
        else:
            self.is_complete = False
        self.is_complete &= names.isdisjoint(_INDIRECT)
        self._alive |= met

    def _add(self, key: Any, read: Callable[[], Any]) -> None:
        if len(self._readers) < _MOST_PLACES:
            self._readers[key] = read
        else:
            self.is_complete = False

    def _inside(self, value: Any, names: set[str]) -> list[Any]:
        if isinstance(value, np.ndarray):
            if owner_of(value):
                return []
            if value.nbytes <= self._most_bytes:
                self._add(id(value), value.tobytes)
                return []
        elif isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            if len(items) <= _MOST_ITEMS:
                self._add(id(value), _Marks(items))
                return list(items)
        elif isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        elif isinstance(value, FunctionType):
            return [] if _is_library(value.__module__) else self._read_by(value)
        elif isinstance(value, ModuleType):
            return [] if _is_library(value.__name__) else self._entries(vars(value), names)
        elif _is_library_function(value):
            return []
        elif hasattr(value, "__dict__"):
            return self._attributes(value, names)
        self.is_complete = False
        return []

    def _read_by(self, function: FunctionType) -> list[Any]:
        self._rare[id(function)] = lambda: (function.__code__, id(function.__defaults__))
        found = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        found += self._entries(function.__globals__, _names(function.__code__, *_LOADS))
        self.is_complete &= all(map(_is_library, _names(function.__code__, "IMPORT_NAME")))
        for cell in function.__closure__ or ():
            self._add(id(cell), lambda cell=cell: _mark(_contents(cell)))  # type: ignore[misc]
            found.append(_contents(cell))
        return found

    def _attributes(self, value: Any, names: set[str]) -> list[Any]:
        classes = inspect.getmro(value if isinstance(value, type) else type(value))
        # A layer is read only by name. Other objects may have operators, slots or state of their own.
        self.is_complete &= any(map(is_own, classes))
        owners = [owner for owner in (value, *classes) if not _is_library(getattr(owner, "__module__", ""))]
        if not owners:
            arrays = [item for item in vars(value).values() if isinstance(item, np.ndarray)]
            self._rare[id(value)] = lambda: [
                array.tobytes() for array in arrays
            ]  # a built-in layer's settings
        return [item for owner in owners for item in self._entries(vars(owner), names, owner)]

    def _entries(self, space: Any, names: Iterable[str], owner: Any = None) -> list[Any]:
        found = {name: space[name] for name in names if name in space}
        for name, value in found.items():
            key, read = (id(space if owner is None else owner), name), functools.partial(_entry, space, name)
            if callable(value) or isinstance(value, ModuleType):
                self._rare[key] = read
            else:
                self._add(key, read)
        return [value.fget if isinstance(value, property) else value for value in found.values()]


def _is_library_function(value: Any) -> bool:
    return isinstance(value, np.ufunc) or (
        inspect.isroutine(value) and _is_library(getattr(value, "__module__", ""))
    )


def _entry(space: Any, name: str) -> Any:
    return _mark(space.get(name))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
