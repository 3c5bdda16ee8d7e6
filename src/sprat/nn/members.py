"""What a layer holds: its parameters and the layers inside it, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self

from sprat.nn.parameter import Parameter
from sprat.nn.settings import Configured

_NOT_MEMBERS = "_declared", "_layers", "_graphs", "_watch", "metadata"


class Container(Configured):
    trainable: bool = True
    """Set it to False to freeze the layer and all layers inside it."""

    _owned = False  # whether a Sequential or a Residual has taken it in

    def members(self) -> Mapping[str, Any]:
        """Parameters and layers in order, by names such as "weight", "0" or "shortcut.0"."""
        return self._declared

    def _attributes(self) -> dict[str, Any]:
        """The members in a user's attributes, and in the lists, tuples and dicts there."""
        own = {name: item for name, item in vars(self).items() if name not in _NOT_MEMBERS}
        return dict(_found(own, ""))

    def children(self) -> list[Self]:
        return [member for member in self.members().values() if isinstance(member, Container)]  # type: ignore[misc]

    def _add_members(self, path: str, found: dict[str, Any], seen: set[int]) -> None:
        for name, member in self.members().items():
            if (identity := id(member)) not in seen:
                seen.add(identity)
                found[path + name] = member
                if isinstance(member, Container):
                    member._add_members(f"{path}{name}.", found, seen)

    def named_members(self) -> dict[str, Any]:
        """All that is inside, at any depth. What is held twice has its first name."""
        found: dict[str, Any] = {}
        self._add_members("", found, {id(self)})
        return found

    def walk(self) -> Iterator[tuple[str, Any]]:
        """This layer and all inside it, with paths such as "3.shortcut.0."."""
        inner = [
            (f"{path}.", item) for path, item in self.named_members().items() if isinstance(item, Container)
        ]
        return iter([("", self), *inner])

    def named_parameters(self) -> dict[str, Parameter]:
        return {path: item for path, item in self.named_members().items() if isinstance(item, Parameter)}

    @property
    def _version(self) -> int:
        """Differs after any change to this layer that programs depend on."""
        return self._revision

    def _revisions(self) -> list[int]:
        """Which members it has, and for each what its programs depend on."""
        found = [id(self), self._version]
        for member in self.named_members().values():
            found += id(member), member._version if isinstance(member, Container) else member.learned
        return found


def _found(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Container | Parameter):
        yield path[:-1], value
    elif isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, int | float | str):
                yield from _found(item, f"{path}{name}.")
