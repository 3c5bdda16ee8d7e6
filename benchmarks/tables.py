"""`sprat.fit` on tables with its defaults, beside HistGradientBoosting and a random forest with theirs.

    python -m benchmarks.tables others  # scikit-learn's bundled tables, and simulated ones
    python -m benchmarks.tables twelve  # the twelve tables under SPRAT_DATA

A score is the AUC for classes and R² for values, on a quarter of the rows. It is the
mean of three splits, or of one from 20,000 rows.
"""

import time

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, metrics
from sklearn.model_selection import train_test_split

import sprat
from benchmarks.folders import unpacked
from benchmarks.report import at_least, at_most, row, run_parts, table

TARGET, LARGE = 0.835, 20_000
OF_VALUES = {"abalone", "boston", "california", "diamonds", "mpg", "wine-white"}


def real_tables():
    """Each table, and whether its target is a value."""
    files = sorted(unpacked("tables.tar.xz", "tables").glob("*.csv"))
    return {file.stem: (pd.read_csv(file), file.stem in OF_VALUES) for file in files}


def other_tables():
    rng = np.random.default_rng(0)
    x, shops = rng.normal(size=(3000, 6)), rng.integers(0, 200, 3000)
    of_shop = rng.normal(size=200)[shops]
    with_shop = pd.DataFrame(x).assign(shop=[f"s{shop}" for shop in shops])
    amounts = np.exp(x[:, 0] + 0.5 * np.sign(x[:, 1])) * rng.gamma(4, 25, 3000)
    made = {
        "cancer": (*datasets.load_breast_cancer(return_X_y=True), False),
        "diabetes": (*datasets.load_diabetes(return_X_y=True), True),
        "friedman": (*datasets.make_friedman1(1000, 20, noise=1, random_state=0), True),
        "linear": (*datasets.make_regression(400, 30, n_informative=15, noise=60, random_state=0), True),
        "many-values": (with_shop, x[:, 0] + of_shop + rng.logistic(size=3000) > 0, False),
        "long-tail": (x, amounts, True),
        "rare-class": (x, x[:, 0] * x[:, 1] + x[:, 2] + rng.logistic(size=3000) > 5, False),
    }
    return {
        name: (pd.DataFrame(x).add_prefix("x").assign(target=y), is_value)
        for name, (x, y, is_value) in made.items()
    }


def by_sprat(train, test, is_value):
    result = sprat.fit(train, test=test, label="target", task="values" if is_value else "classes")
    return (result.model.predict if is_value else result.model.predict_proba)(result.parts.test)


def by_peer(classifier, regressor, encoded):
    def answers(train, test, is_value):
        x = encoded(pd.concat([train, test]).drop(columns="target"))
        model = (regressor if is_value else classifier)(random_state=0).fit(x[: len(train)], train.target)
        return (model.predict if is_value else model.predict_proba)(x[len(train) :])

    return answers


def with_categories(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))


METHODS = {
    "Sprat": by_sprat,
    "HistGradientBoosting": by_peer(
        ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor, with_categories
    ),
    "Random forest": by_peer(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, pd.get_dummies),
}


def measured(method, frame, is_value):
    """The means of the score, the seconds of CPU, the log loss, and that of the class shares."""
    found = []
    for seed in range(1 if len(frame) >= LARGE else 3):
        strata = None if is_value else frame.target
        train, test = train_test_split(frame, test_size=0.25, random_state=seed, stratify=strata)
        start = time.process_time()
        answers = method(train, test, is_value)
        seconds = time.process_time() - start
        if is_value:
            found.append([metrics.r2_score(test.target, answers), seconds, np.nan, np.nan])
            continue
        shares = np.tile(train.target.value_counts(normalize=True).sort_index(), (len(test), 1))
        losses = [metrics.log_loss(test.target, chances) for chances in (answers, shares)]
        found.append([metrics.roc_auc_score(test.target, answers[:, 1]), seconds, *losses])
    return np.mean(found, 0)


def compare(name, sets):
    """Returns each method's mean score."""
    found = []
    row("Set", *(title for method in METHODS for title in (method, "Seconds", "Log loss")))
    for title, (frame, is_value) in sets.items():
        found.append(np.array([measured(method, frame, is_value) for method in METHODS.values()]))
        row(title, *(f"{number:.3f}" for number in found[-1][:, :3].flat))
        if not is_value:  # the probabilities must be worth more than the class shares
            at_most(round(found[-1][0, 3], 4), found[-1][0, 2], f"the log loss on {title}")
    scores, seconds = np.array(found)[..., 0], np.array(found)[..., 1]
    behind = scores.max(1, keepdims=True) - scores
    titles = (
        "Mean score",
        "Tables on which it is best",
        "Furthest behind the best",
        "Seconds of one core a table",
    )
    with table(name, "Method", *titles):
        for k, method in enumerate(METHODS):
            worst = f"{behind[:, k].max():.3f}, on {list(sets)[behind[:, k].argmax()]}"
            best_on = int((behind[:, k] == 0).sum())
            row(method, f"{scores[:, k].mean():.3f}", best_on, worst, f"{seconds[:, k].mean():.1f}")
    return scores.mean(0)


def others(_):
    compare("other-tables", other_tables())


def twelve(_):
    own, _, _ = compare("tables", real_tables())
    at_least(TARGET, own, "the mean score on the twelve tables")


if __name__ == "__main__":
    run_parts(others, twelve)
