"""Checking how many folds, nets or trials a user has asked for."""

from sprat.arrays import whole_number


def counted(value: int, name: str, least: int, most: int) -> int:
    if (count := whole_number(value, name, least)) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {count:,}.")
    return count
