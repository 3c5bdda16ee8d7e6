"""The random generators and open files that a data set holds, of which forked processes get twins."""

import contextlib
import gc
import inspect
import io
import itertools
import random
import socket
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_PLAIN = {str, bytes, int, float, bool, type(None)}
_CONTAINERS = {dict, list, tuple, set}


def open_file(dataset: object) -> Any:
    """A file or socket that the data set reads, and whose position forked processes would share."""
    for part in _reachable(dataset):
        kind = type(part)
        with contextlib.suppress(OSError, ValueError):  # it is closed, or lies in memory
            is_read = issubclass(kind, socket.socket) or (issubclass(kind, io.IOBase) and part.readable())
            if is_read and part.fileno() >= 0:
                return part
    return None


def generators(dataset: object) -> list[Any]:
    """The global random generators, from which libraries draw, and those that a data set can reach."""
    torch = [sys.modules["torch"].default_generator] if "torch" in sys.modules else []
    return [random, np.random, *torch, *filter(_is_generator, _reachable(dataset))]


def reseed(generator: Any, key: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(key).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(key)
    elif generator is random or isinstance(generator, random.Random):
        generator.seed(key)
    else:
        generator.seed(divmod(key, 2**32))  # NumPy's old kind takes 32 bits at a time


@contextlib.contextmanager
def seeded(generators: list[Any], key: int) -> Iterator[None]:
    """The generators start from the key, and afterwards carry on as if nothing had been drawn."""
    with contextlib.ExitStack() as stack:
        for generator in generators:
            if isinstance(generator, np.random.Generator):
                stack.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
            elif hasattr(generator, "get_state"):
                stack.callback(generator.set_state, generator.get_state())
            else:
                stack.callback(generator.setstate, generator.getstate())
            reseed(generator, key)
        yield


def _is_generator(part: object) -> bool:
    kinds = np.random.Generator, np.random.RandomState, random.Random
    is_torchs = hasattr(type(part), "manual_seed") and hasattr(type(part), "get_state")
    return is_torchs or (issubclass(type(part), kinds) and type(part) is not random.SystemRandom)


def _reachable(dataset: object) -> Iterator[Any]:
    """Follows all that objects hold, and the variables that the data set's own code names."""
    seen, level = {id(dataset): dataset}, [dataset]
    while level:
        containers = [holder for holder in level if type(holder) in _CONTAINERS]
        others = (part for holder in level if type(holder) not in _CONTAINERS for part in _parts(holder))
        parts = itertools.chain(gc.get_referents(*containers), others)
        found = {id(part): part for part in parts if type(part) not in _PLAIN and id(part) not in seen}
        seen |= found
        level = list(found.values())
        yield from (part for part in level if type(part) not in _CONTAINERS)


def _parts(holder: Any) -> Iterable[object]:
    kind = type(holder)  # a proxy may answer `isinstance` with code of its own
    if kind is types.FunctionType:
        return _variables(holder) if _is_users(holder) else holder.__closure__ or ()
    if issubclass(kind, type):
        members = (item for base in holder.__mro__ if _is_users(base) for item in vars(base).items())
        return (member for name, member in members if name != "__init__")
    if issubclass(kind, np.ndarray):
        return holder.flat if holder.dtype == object else ()
    if issubclass(kind, types.ModuleType | types.FrameType):
        return ()
    return *gc.get_referents(holder), kind


def _variables(function: types.FunctionType) -> Iterator[object]:
    names = set(_names(function.__code__))
    found = [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
    for value in found:  # grows, to follow such paths as np.random.normal
        if isinstance(value, types.ModuleType):
            members = [vars(value)[name] for name in sorted(names & vars(value).keys())]
            found += [member for member in members if not any(member is known for known in found)]
    yield from (*found, function.__defaults__, function.__kwdefaults__, function.__closure__)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _is_users(definition: type | types.FunctionType) -> bool:
    """Libraries are trusted to guard their own state."""
    module = inspect.getmodule(definition)
    name, path = getattr(module, "__name__", ""), getattr(module, "__file__", None) or ""
    package = name.partition(".")[0]
    return package not in sys.stdlib_module_names and package != "sprat" and "-packages" not in path
