"""Checking how many folds, nets, trials or bytes a user has asked for."""

import re

from sprat.arrays import whole_number

_UNITS = {"": 1, "k": 1000, "m": 1000**2, "ki": 1024, "mi": 1024**2}


def counted(value: int, name: str, least: int, most: int) -> int:
    if (count := whole_number(value, name, least)) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {count:,}.")
    return count


def byte_count(size: int | str, name: str = "A size") -> int:
    """
    >>> byte_count("40kB"), byte_count("1.5 KiB"), byte_count("2048"), byte_count(7)
    (40000, 1536, 2048, 7)
    """
    if not isinstance(size, str):
        return whole_number(size, name)
    if not (found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([km]i?|)b?", size.strip().lower())):
        raise ValueError(f"{size!r} is no size. Write it as 40000, 40kB or 64KiB.")
    return whole_number(round(float(found[1]) * _UNITS[found[2]]), name)
