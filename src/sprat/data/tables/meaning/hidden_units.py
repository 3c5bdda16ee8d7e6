"""Units that no column plainly names. They only decide the split, and every input stays."""

import itertools

import numpy as np

from sprat.arrays import Array
from sprat.data.components import components
from sprat.data.tables.meaning import evidence
from sprat.data.tables.meaning.survey import Survey
from sprat.data.tables.meaning.unit_signs import Judge
from sprat.data.tables.meaning.units import FEWEST_UNITS, as_text
from sprat.data.tables.reading.scan import Text

NEAR_COPIES = "rows that nearly repeat"
MOST_ROWS = 1 << 15
_MOST_COLUMNS, _FEWEST_COLUMNS, _FEWEST_LEVELS = 16, 3, 10
_PROBES, _NEIGHBOURS, _BLOCK = 48, 64, 256
_SIGNS = (2, 0.9), (3, 0.7), (10, 0.25)
"""A leap in the distances to a row's neighbours, and a share of such rows that even a line lacks."""


def find(survey: Survey, ids: list[str]) -> dict[str, Text]:
    """At most one grouping, under a name that no column has. `ids` are the columns that seldom repeat."""
    if survey.labels is None or len(survey.rows) < 5 * FEWEST_UNITS or survey.swept:
        return {}
    return _by_a_start(survey, ids) or _by_a_fraction(survey) or _by_near_copies(survey)


def _by_a_start(survey: Survey, ids: list[str]) -> dict[str, Text]:
    """As 107 is of 107003 or 107.3, where no mark shows the end of it."""
    readable = [name for name in ids if survey.is_text(name) or survey.has_numbers(name)]
    if not readable or survey.count > MOST_ROWS:
        return {}
    judge, found = Judge(survey), []
    for name, cut in itertools.product(readable[:2], range(5)):
        if survey.is_text(name):
            starts = np.array([value[:200][: -cut - 1] for value in survey.data.texts[name].values])
            starts = starts[survey.column(name)]
        else:
            starts = np.floor(survey.column(name) / 10.0**cut)
        values, codes = np.unique(starts, return_inverse=True)
        if FEWEST_UNITS <= len(values) <= survey.count / 2:
            alike = judge.likenesses(evidence.numbered(codes[survey.rows]))[0].mean
            found.append((alike, name, values, codes))
    least = max([0.4, *(0.9 * alike for alike, *_ in found)])
    likely = [(name, values, codes) for alike, name, values, codes in found if alike > least]
    if not likely:
        return {}
    name, values, codes = min(likely, key=lambda each: len(each[1]))  # the coarsest
    names = [str(value).removesuffix(".0") for value in values.tolist()]
    return {f"the start of {name}": Text(codes.astype(np.int32), names)}


def _by_a_fraction(survey: Survey) -> dict[str, Text]:
    """An id such as 3.07, or a person's height, repeats far more evenly than a rounded measurement."""
    for name in survey.inputs[:_MOST_COLUMNS]:
        _, codes, sizes = np.unique(survey.values(name), return_inverse=True, return_counts=True)
        is_even = np.mean(sizes > 1) > 0.8 and sizes.std() < 0.6 * sizes.mean()
        if not is_even or survey.is_whole(name):
            continue
        judge = Judge(survey)
        if judge.likenesses(codes)[0].mean and judge.strength(name, codes, FEWEST_UNITS):
            return {f"rows of one {name}": as_text(survey, name)}
    return {}


def _by_near_copies(survey: Survey) -> dict[str, Text]:
    """Knots of rows that lie far closer to each other than to any other of their class, and share a label."""
    if survey.count > MOST_ROWS or survey.labels is None:
        return {}
    names = [
        n for n in survey.inputs[:_MOST_COLUMNS] if len(np.unique(survey.values(n)[:500])) >= _FEWEST_LEVELS
    ]
    if len(names) < _FEWEST_COLUMNS:
        return {}
    rows = np.flatnonzero(~survey.labels.absent(slice(None)))
    x = evidence.standardised(np.column_stack([survey.column(name)[rows] for name in names]))
    if not (radius := _radius(evidence.within(x, survey.classes(rows)))):
        return {}
    knots = evidence.numbered(_linked(x, radius))
    if np.bincount(knots).max() > 2 * len(rows) / FEWEST_UNITS:
        return {}
    if evidence.likeness(survey.outcomes(rows), knots).mean < 0.5:
        return {}
    codes = np.zeros(survey.count, np.int32)
    codes[rows] = knots
    firsts = rows[np.unique(knots, return_index=True)[1]]
    return {NEAR_COPIES: Text(codes, [f"like row {row:,}" for row in firsts.tolist()])}


def _squared_distances(these: Array, those: Array) -> Array:
    found = (-2 * these) @ those.T
    found += np.einsum("nd,nd->n", those, those)
    found += (these**2).sum(1)[:, None]
    return np.asarray(found)


def _radius(x: Array) -> float:
    """The distance at which knots end, or 0. Exact copies are another matter, and do not count."""
    count, found = min(_NEIGHBOURS, 2 * len(x) // FEWEST_UNITS), []
    for probes in np.array_split(x[evidence.some_of(len(x), _PROBES)], 8):  # a few stay in the cache
        squares = _squared_distances(probes, x)
        squares[squares < 1e-9] = np.inf
        squares.partition(count, 1)
        found.append(np.sort(squares[:, :count], 1))
    nearest = np.sqrt(np.concatenate(found))
    if not np.isfinite(nearest).all():
        return 0.0
    leaps = nearest[:, 1:] / nearest[:, :-1]
    for leap, share in _SIGNS:
        if (is_knot := leaps.max(1) > leap).mean() > share:
            return float(np.median((nearest[:, :-1] * leaps**0.5)[is_knot, leaps[is_knot].argmax(1)]))
    return 0.0


def _linked(x: Array, radius: float) -> Array:
    """Each row joins the first within the radius. In the order of one column, few need be compared."""
    order = x[:, 0].argsort()
    x, firsts = x[order], []
    for start in range(0, len(x), _BLOCK):
        low = np.searchsorted(x[:, 0], x[start, 0] - radius)
        squares = _squared_distances(x[start : start + _BLOCK], x[low : start + _BLOCK])
        firsts.append(low + (squares < radius**2).argmax(1))
    return components(len(x), order, order[np.concatenate(firsts)])
