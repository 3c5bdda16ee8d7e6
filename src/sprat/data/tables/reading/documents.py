"""JSON and ARFF. A document becomes CSV text, and JSON lines get their columns."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from sprat.data.tables.reading.dialect import LINES_SEARCHED, Dialect, check_width, distinct_names
from sprat.data.tables.reading.headers import UNIT
from sprat.data.tables.reading.options import ReadOptions

_SPARSEST = 100  # cells of the table for each that a record has
_DATE_ATTRIBUTE = re.compile(r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.I)


def record_of(line: str) -> dict[str, str] | None:
    """The cells of a JSON object, by names such as acc.x and values.0."""
    try:
        value = json.loads(line)
        return _cells(value) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None


def _cells(value: dict[str, Any] | list[Any], prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, (dict, list)):
            found |= _cells(inner, f"{prefix}{key}.")
        else:
            found[f"{prefix}{key}"] = "" if inner is None else str(inner)
    return found


def _keys(records: list[dict[str, str]], where: str) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(itertools.chain.from_iterable(records)))
    check_width(len(keys), where)
    check_filled(len(keys) * len(records), sum(map(len, records)), where)
    return keys


def check_filled(cells: int, filled: int, where: str) -> None:
    if cells > max(_SPARSEST * filled, 1 << 20):
        raise ValueError(f"The records of {where} share hardly any keys, so they are no table.")


def find_json_lines(
    lines: Sequence[str], options: ReadOptions, where: str, known: tuple[str, ...]
) -> Dialect | None:
    """Its columns are the `known` keys, and those of these first lines."""
    skip = options.skip or 0
    filled = [line.lstrip() for line in lines[skip : skip + LINES_SEARCHED] if line.strip()]
    if 2 * sum(line.startswith("{") for line in filled) <= len(filled):
        return None
    records = [record_of(line) for line in lines[skip:]]
    if not (names := _keys(list(filter(None, records)), where)):
        return None
    names = tuple(dict.fromkeys(known + names))
    skip += next(index for index, record in enumerate(records) if record)
    return Dialect("", ".", distinct_names(names), names, skip, len(names), is_json=True)


def json_text(stream: IO[str], where: str) -> str:
    """Edge Impulse's format, or records."""
    try:
        return _table_text(_decoded(stream.read().removeprefix("\ufeff"), where), where)
    except RecursionError:
        raise ValueError(f"{where} is nested too deeply to be a table.") from None


def _decoded(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{where}, line {error.lineno} is not JSON: {error.msg}. Mend it.") from None
    except ValueError:
        raise ValueError(f"{where} has a number of thousands of digits. Mend it.") from None


def _table_text(document: Any, where: str) -> str:
    match document:
        case {"payload": {"interval_ms": int() | float() as step, "sensors": [*sensors], "values": [*rows]}}:
            names = [sensor.get("name") if isinstance(sensor, dict) else sensor for sensor in sensors]
            timed = [[k * step, *(row if isinstance(row, list) else [row])] for k, row in enumerate(rows)]
            units = ["ms", *(str(each.get("units")) for each in sensors if isinstance(each, dict))]
            has_units = len(units) > len(names) and all(map(UNIT.fullmatch, units))
            return _as_csv(["timestamp (ms)", *names], [units, *timed] if has_units else timed)
    records = _records(document) if isinstance(document, dict) else document
    if not isinstance(records, list) or not all(isinstance(record, dict | list) for record in records):
        raise ValueError(
            f"{where} is JSON, but no table. Give a list of records, one record a line, or Edge Impulse's "
            "format."
        )
    flat = list(map(_cells, records))
    keys = _keys(flat, where)
    return _as_csv(keys, (map(record.get, keys) for record in flat))


def _records(fields: dict[str, Any]) -> list[Any]:
    """Of an object that has a list for each column, wraps a list of records, or is one record.

    pandas writes rows under their numbers, or each column's cells so, or the names beside the rows.
    """
    match fields:
        case {"columns": [*names], "data": [[*_], *_] as rows} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    if fields and all(isinstance(value, dict) for value in fields.values()):
        if all(map(str.isdigit, fields)) and not all(map(str.isdigit, next(iter(fields.values())))):
            return list(fields.values())
        numbers = next(iter(fields.values())).keys()
        if all(map(str.isdigit, numbers)) and all(column.keys() == numbers for column in fields.values()):
            return [{name: column[row] for name, column in fields.items()} for row in numbers]
    lists = {key: value for key, value in fields.items() if isinstance(value, list)}
    if len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return next(iter(lists.values())) if len(lists) == 1 else [fields]


def arff_text(stream: IO[str], where: str) -> str:
    import arff

    def lines() -> Iterator[str]:
        width = 0
        for line in stream:
            width += line.lstrip()[:10].lower() == "@attribute"
            if line.lstrip()[:5].lower() == "@data":  # a few sparse rows would fill the memory
                check_width(width, where)
            if re.fullmatch(r"\s*@attribute\s.*\srelational\s*", line, re.I):
                raise ValueError(f"{where} is relational ARFF, which Sprat does not read. Give its .ts form.")
            yield _DATE_ATTRIBUTE.sub(r"\1string", line.removeprefix("\ufeff").replace("\t", " "))

    decoder = arff.ArffDecoder()
    try:
        content = decoder.decode(lines())
    except arff.ArffException as error:  # whose own str() fails where the line has a % in it
        reason = error.message.replace("%d", str(error.line), 1)[:300].rstrip(".")
        raise ValueError(f"{where} cannot be read as ARFF: {reason}.") from None
    except (csv.Error, OverflowError) as error:
        raise ValueError(f"{where} cannot be read as ARFF: {error}.") from None
    return _as_csv([name for name, _ in content["attributes"]], content["data"])


def _as_csv(names: Sequence[Any], rows: Iterable[Iterable[Any]]) -> str:
    """With one line a row."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(on_one_line, itertools.chain([names], rows)))
    return text.getvalue().encode(errors="replace").decode()  # JSON may spell half of a surrogate pair


def on_one_line(row: Iterable[Any]) -> list[Any]:
    return [" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row]
