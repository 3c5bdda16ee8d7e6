"""Messages on columns whose first values suggest that a user should look again."""

from collections.abc import Callable, Iterable

import numpy as np

from sprat.arrays import Array
from sprat.data.tables.meaning.columns import Columns


def doubts(found: Columns, names: Iterable[str], *checks: Callable[[str, Array], str | None]) -> list[str]:
    """For each check, its message on the first column that has one."""
    columns = {name: values for name in names if (values := found.numbers(name)) is not None and len(values)}
    with np.errstate(all="ignore"):  # reading reports what is out of range
        firsts = [next(filter(None, map(check, columns, columns.values())), None) for check in checks]
    return list(filter(None, firsts))


def sentinel(name: str, values: Array) -> str | None:
    """A value such as -999 that lies far below all others again and again."""
    low = float(values.min())
    if low > -99 or not low.is_integer():
        return None
    others = values[values > low]
    if len(others) and len(values) - len(others) > 2 and others.min() > low / 4:
        return f"{name!r} is often {low:g}. If that stands for no value, give missing=[{low:g}]."
    return None


def rounded(name: str, values: Array) -> str | None:
    """Changes that are too small beside their offset for float32."""
    spread = np.ptp(values)
    if 0 < spread < 1e-5 * abs(values[0]) and 16 * np.std(values - values.astype(np.float32)) > spread:
        return (
            f"{name!r} varies too little around {values[0]:.6g} for float32, which keeps 7 digits. "
            "Subtract that offset from the column."
        )
    return None
