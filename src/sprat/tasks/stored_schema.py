"""Checking the description of data in a model file, which anyone may have edited."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from sprat.data.tables import Schema
from sprat.data.tables.reading.options import ReadOptions

_Test: TypeAlias = Callable[[Any], bool]
_LARGEST = float(np.finfo(np.float32).max)


def _of(*kinds: type) -> _Test:
    return lambda value: isinstance(value, kinds)


def _or_none(test: _Test) -> _Test:
    return lambda value: value is None or test(value)


def _list_of(test: _Test) -> _Test:
    return lambda value: isinstance(value, list | tuple) and all(map(test, value))


def _dict_of(test: _Test) -> _Test:
    return lambda value: isinstance(value, dict) and all(map(test, value.values()))


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**63


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= _LARGEST


def _is_size(value: Any) -> bool:
    return _is_number(value) and value >= 0


def _are_options(value: Any) -> bool:
    try:
        ReadOptions(**value)
    except (TypeError, ValueError):
        return False
    return True


_TEXT = _of(str)
_OF_ALL = {
    "version": _is_count,
    "kind": _TEXT,
    "sample_shape": _list_of(_is_count),
    "task": ("classes", "values").__contains__,
    "classes": _or_none(_of(list, tuple)),
}
_OF_ARRAYS = {"byte_divisor": _or_none(_is_size)}
_OF_ROWS = {
    "columns": _list_of(_TEXT),
    "all_columns": _list_of(_TEXT),
    "left_out": _dict_of(_TEXT),
    "label": _or_none(_TEXT),
    "group": _or_none(_TEXT),
    "has_header": _of(bool),
    "options": _are_options,
}
_OF_KIND = {
    "table": _OF_ROWS
    | {
        "fill": _dict_of(_is_number),
        "categories": _dict_of(_list_of(_or_none(_TEXT))),
        "features": _list_of(_TEXT),
    },
    "recordings": _OF_ROWS
    | dict.fromkeys(("window", "step"), _is_count)
    | dict.fromkeys(("max_gap", "time_step", "sample_rate"), _or_none(_is_size))
    | {"rate_tolerance": _is_size},
}


def checked_schema(schema: Any, newest: int) -> Schema:
    schema = schema if isinstance(schema, dict) else {}
    if _is_count(version := schema.get("version")) and schema["version"] > newest:
        raise ValueError(f"The data is described in format {version}, which needs a newer Sprat.")
    for field in _faults(schema):
        raise ValueError(
            f'The model\'s metadata["data"] is not a description of data by Sprat: its {field!r} is missing '
            "or wrong. Train the model again, or pass an array to model.predict."
        )
    return dict(schema)


def _faults(schema: Schema) -> Iterator[str]:
    """Each check relies on those before it."""
    tests = _OF_ALL | _OF_KIND.get(str(schema.get("kind")), _OF_ARRAYS)
    yield from (field for field, test in tests.items() if field not in schema or not test(schema[field]))
    if schema["kind"] == "table" and sorted(schema["columns"]) != sorted(
        [*schema["fill"], *schema["categories"]]
    ):
        yield "columns"
