"""Random data sets under random names. Each maker writes one into a folder, and returns how to read it."""

import string

import numpy as np
import pandas as pd

CLASSES = 4
UNITS = 120  # so that a fifth of them tells chance from memory


def word(rng):
    return "".join(rng.choice(list("bcdghjklmnpqrw"), rng.integers(5, 9)))


def words(rng, count):
    return np.array([word(rng) + string.ascii_lowercase[k % 26] for k in range(count)])


def pick(rng, *options):
    return options[rng.integers(len(options))]


def labels_of(rng, count):
    return rng.permutation(np.arange(count) % CLASSES)


def saved(rng, folder, x, y, *more, shuffle=False, **options):
    """With the columns in any order, and classes as words or numbers."""
    if y.dtype.kind == "i":
        y = pick(rng, y, y + 1, words(rng, CLASSES)[y])
    columns = [y, *np.round(x, 3).T, *more]
    names = words(rng, len(columns)).tolist()
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))[rng.permutation(names)]
    (frame.sample(frac=1, random_state=0) if shuffle else frame).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv", {"label": names[0], **options}


def ids(rng, units, takes=None):
    """As numbers, words, or the start of an id for each row."""
    count = units.max() + 1
    forms = [np.arange(count) + 1, rng.choice(10**6, count, False), 10**9 + rng.choice(10**8, count, False)]
    forms += [words(rng, count), np.array([f"K-{k:03}" for k in range(count)])]
    if takes is not None and rng.random() < 0.3:
        form = pick(rng, "{}_Q{:03}_{}", "{}{}-{}", "{}.{}t{}")
        return np.array([form.format("ab", unit, take) for unit, take in zip(units, takes, strict=True)])
    return pick(rng, *forms)[units]


def table_of_units(rng, folder):
    sizes = pick(rng, np.full(UNITS, rng.integers(3, 9)), rng.integers(2, 12, UNITS))
    units, takes = np.repeat(np.arange(UNITS), sizes), np.concatenate([np.arange(size) for size in sizes])
    x = rng.normal(size=(UNITS, 5))[units] + rng.normal(0, pick(rng, 0.05, 0.2, 0.4), (len(units), 5))
    y = pick(rng, labels_of(rng, UNITS), np.sort(labels_of(rng, UNITS)), rng.normal(size=UNITS).round(3))
    return saved(rng, folder, x, y[units], ids(rng, units, takes), shuffle=rng.random() < 0.5)


def wander(rng, count, width, memory=0.98):
    x = rng.normal(size=(count, width))
    for row in range(1, count):
        x[row] = memory * x[row - 1] + (1 - memory**2) ** 0.5 * x[row]
    return x


def table_that_drifts(rng, folder):
    count, steps = 10 * UNITS, np.arange(10 * UNITS)
    x = np.hstack([wander(rng, count, 5), rng.normal(0, 0.1, (count, pick(rng, 0, 0, 5)))])
    y = pick(rng, np.repeat(labels_of(rng, UNITS), 10), wander(rng, count, 1, 0.9)[:, 0].round(3))
    dates = pd.date_range("2021-03-01", periods=count, freq=pick(rng, "D", "h"))
    stamps = [dates.astype(str)], [1_600_000_000 + 60 * steps], [steps + 1]
    others = [], [dates.year, dates.month, dates.day], [rng.exponential(9, count).cumsum().round(1)]
    if rng.random() < 0.3:
        return saved(rng, folder, x, y, *pick(rng, *stamps), shuffle=True)
    return saved(rng, folder, x, y, *pick(rng, *stamps, *others))


def table_of_copies(rng, folder):
    rows = np.repeat(np.arange(2 * UNITS), pick(rng, 4, rng.integers(1, 9, 2 * UNITS)))
    y = pick(rng, labels_of(rng, 2 * UNITS), rng.normal(size=2 * UNITS).round(3))
    more = pick(rng, [], [np.arange(len(rows))], [[f"{k:x}-{word(rng)}" for k in range(len(rows))]])
    return saved(
        rng, folder, rng.normal(size=(2 * UNITS, 5))[rows], y[rows], *more, shuffle=rng.random() < 0.5
    )


def table_with_a_twin(rng, folder):
    count = 3 * UNITS
    x, y = rng.normal(size=(count, 5)), np.sort(labels_of(rng, count))
    if rng.random() < 0.2:
        y = rng.uniform(1, 9, count).round(3)
        return saved(rng, folder, x, y, pick(rng, 1.8 * y + 32, -np.log(y)))
    serials = 1000 * y + np.arange(count), rng.integers(1, pick(rng, 9, 500), count).cumsum()
    twins = [words(rng, CLASSES)[y]], [rng.permutation(CLASSES)[y] * 2.5], np.eye(CLASSES, dtype=int)[y].T
    return saved(rng, folder, x, y, *pick(rng, *twins, *zip(serials)), shuffle=rng.random() < 0.7)


def signal(rng, level, rows):
    return level + rng.normal(0, 0.1, (rows, len(level)))


def log_of_units(rng, folder):
    """Each unit has several recordings, between which the clock pauses."""
    units = np.repeat(np.arange(UNITS), 3)
    units = pick(rng, units, rng.permutation(units))
    levels, y = rng.normal(size=(UNITS, 5)), labels_of(rng, UNITS)
    x, rows = np.vstack([signal(rng, levels[unit], 8) for unit in units]), np.repeat(units, 8)
    clock = 20 * np.arange(len(rows)) + 9000 * (np.arange(len(rows)) // 8)
    return saved(rng, folder, x, y[rows], ids(rng, rows), clock, window=4)


def log_with_a_giveaway(rng, folder):
    """The classes were recorded one after the other, which a clock or a code shows."""
    y = np.sort(labels_of(rng, 20 * UNITS))
    steps = pick(
        rng, np.full(len(y), 20), rng.integers(17, 24, len(y)), np.full(len(y), 0.01), np.ones(len(y))
    )
    column = pick(rng, steps.cumsum().round(2), steps.cumsum()[::-1].round(2), 3 * y + 1)
    return saved(rng, folder, rng.normal(size=(len(y), 5)), y, column, window=4)


def write_file(path, x, times=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    x = x if times is None else np.column_stack([times, x])
    path.write_text("".join(",".join(f"{value:.3f}" for value in row) + "\n" for row in x))


def folder_of_people(rng, folder):
    names, classes, prefix = words(rng, UNITS // 2), words(rng, CLASSES), word(rng)[:3]
    form = pick(
        rng,
        "{label}/{name}_{take}",
        "{label}/{prefix}{number:02}-{take}",
        "{label}/{name}/{take}",
        "{label}/{take}_{number}",
        "{label}_{prefix}{number}_{take}",
        "{prefix}{number}/{label}_{take}",
        "{label}.{name}.{take}",
    )
    for number, (name, label) in enumerate(zip(names, labels_of(rng, len(names)), strict=True)):
        level = rng.normal(size=5)
        for take in 1, 2, 3:
            path = form.format(label=classes[label], name=name, prefix=prefix, number=number + 1, take=take)
            write_file(folder / f"{path}.csv", signal(rng, level, 4))
    return folder, {}


def folder_of_sessions(rng, folder):
    """Each session is cut into files, which only their clocks tie together."""
    classes = words(rng, CLASSES)
    for session, label in enumerate(labels_of(rng, UNITS // 2)):
        level = rng.normal(size=5)
        for cut in range(3):
            times = 10_000 * session + 20 * (8 * cut + np.arange(8))
            write_file(
                folder / f"{classes[label]}.{rng.integers(1 << 40):010x}.csv", signal(rng, level, 8), times
            )
    return folder, {}


UNPREDICTABLE = [
    table_of_units,
    table_that_drifts,
    table_of_copies,
    table_with_a_twin,
    log_of_units,
    log_with_a_giveaway,
    folder_of_people,
    folder_of_sessions,
]


def honest_table(rng, folder):
    """Independent rows of the kinds of column that real tables have, on which the label depends."""
    count = int(pick(rng, 60, 200, 1000, 3000))
    towns = rng.integers(0, pick(rng, 3, 12, 40, count // 10), count)
    effect = rng.normal(size=towns.max() + 1)[towns]
    numbers = [
        rng.normal(size=count).round(2),
        rng.lognormal(size=count).round(3),
        rng.integers(18, 80, count),
        rng.poisson(2, count),
        rng.integers(0, 2, count),
        rng.integers(1990, 2024, count),
        rng.normal(50_000, 20_000, count).round(),
        rng.integers(1, 6, count),
        (rng.normal(size=count) + effect).round(2),
    ]
    numbers = [numbers[k] for k in rng.permutation(len(numbers))[: rng.integers(3, 10)]]
    score = sum((own - own.mean()) / own.std() * rng.normal() for own in numbers[:3]) + effect / 2
    score = score + rng.normal(0, 0.3 * score.std(), count)
    y = pick(
        rng, score.round(2), (score > 0).astype(int), np.digitize(score, np.quantile(score, [0.3, 0.5, 0.9]))
    )
    order = np.argsort(pick(rng, np.arange(count), np.arange(count), y, numbers[0], towns), kind="stable")
    town = words(rng, towns.max() + 1)[towns]
    return saved(rng, folder, np.empty((count, 0)), y[order], *(own[order] for own in [*numbers, town]))
