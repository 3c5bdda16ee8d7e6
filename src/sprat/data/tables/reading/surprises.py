"""What later rows and files show that the first rows did not."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sprat.data.tables.reading import cells
from sprat.data.tables.reading.dialect import check_width
from sprat.data.tables.reading.numbers import as_numbers
from sprat.data.tables.reading.plan import HEAD_ROWS, Head

if TYPE_CHECKING:
    from sprat.data.tables.reading.blocks import Block

_MOST_WORDS = 12  # that stand in for a column's first numbers, as "warming up" does


class Surprises:
    def __init__(self, head: Head, texts: Sequence[str], present: Callable[[list[str]], list[str]]) -> None:
        """`texts` are the columns that are read as text, and `present` drops the missing values."""
        self._where, self._names, self._present = head.where, head.layout.names, present
        self.keys = dict.fromkeys(head.layout.header if head.layout.is_json else ())
        """Of all JSON lines."""
        self.names: list[str] = []
        """Of the columns that only later files have."""
        self.numbers: dict[str, list[str]] = {}
        """Some cells of each column that starts with words but holds numbers."""
        self._first_keys: set[tuple[str, ...]] = set()
        firsts = dict(zip(head.layout.names, head.columns, strict=True))
        words = {name: list(dict.fromkeys(firsts.get(name, ()))) for name in texts}
        self._words = {
            name: own for name, own in words.items() if len(own) <= _MOST_WORDS and as_numbers(own) is None
        }

    @property
    def are_any(self) -> bool:
        return bool(self.names or self.numbers or any(self.keys.keys() - own for own in self._first_keys))

    def look_at(self, block: "Block", is_for_training: bool) -> None:
        """A column that only a test part has can be no input."""
        layout = block.layout
        if layout.is_json:
            self._first_keys.add(layout.header)
            self.keys |= dict.fromkeys([*layout.header, *block.keys] if is_for_training else ())
        elif is_for_training and layout.names != self._names:
            known = set(cells.find_names([*self._names, *self.names], layout.names).values())
            self.names += [name for place, name in enumerate(layout.names) if place not in known]
        check_width(max(len(self.keys), len(self._names) + len(self.names)), self._where)
        for name, words in self._words.items():
            if name not in self.numbers and len(distinct := block.texts[name][1]) > _MOST_WORDS:
                both = words + self._present(distinct[:HEAD_ROWS])
                if len(both) > len(words) + _MOST_WORDS and as_numbers(both) is not None:
                    self.numbers[name] = both
