"""`sprat.fit` on tables with its defaults, beside HistGradientBoosting and a random forest with theirs.

    python -m benchmarks.tables twelve [SET ...]   # the twelve tables under SPRAT_DATA
    python -m benchmarks.tables others [SET ...]   # scikit-learn's bundled tables, and simulated ones

A score is the AUC for classes and R² for values, on a quarter of the rows. It is the
mean of three splits, or of one from 20,000 rows. It fails if a target is missed.
"""

import argparse
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, metrics
from sklearn.model_selection import train_test_split

import sprat
from benchmarks.inputs import Inputs
from benchmarks.processes import row

TARGET, LARGE = 0.835, 20_000
OF_VALUES = {"abalone", "boston", "california", "diamonds", "mpg", "wine-white"}


def twelve(inputs):
    """Each table, and whether its target is a value."""
    files = sorted(inputs.unpacked("tables.tar.xz", "tables").glob("*.csv"))
    return {file.stem: (pd.read_csv(file), file.stem in OF_VALUES) for file in files}


def others(_):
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
    "Forest": by_peer(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, pd.get_dummies),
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["twelve", "others"])
    parser.add_argument("names", nargs="*", help="some of the sets")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    given, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary:
        sets = (twelve if given.part == "twelve" else others)(Inputs(temporary))
    row("Set", *[title for name in given.methods for title in (name, "s", "Log loss")], "Of the class shares")
    for name in given.names or sets:
        table.append(np.array([measured(METHODS[method], *sets[name]) for method in given.methods]))
        row(name, *(f"{figure:.4f}" for figure in (*table[-1][:, :3].flat, table[-1][0, 3])))
    row(
        "Mean",
        *(f"{figure:.4f}" for figure in np.ma.masked_invalid(table).mean(0).filled(np.nan)[:, :3].flat),
    )
    scores, _, losses, of_shares = np.array(table)[:, 0].T
    is_whole = given.part == "twelve" and not given.names
    sys.exit(
        "A target was missed." if (losses >= of_shares).any() or (is_whole and scores.mean() < TARGET) else 0
    )
