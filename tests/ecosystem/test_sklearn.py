import copy
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sprat
from sprat import data, nn
from sprat.compiler import jit
from sprat.sklearn import Classifier, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = load_iris(return_X_y=True)
X = StandardScaler().fit_transform(X)
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]
COUNTS = np.random.default_rng(0).integers(0, 3, len(X))
TARGETS = {
    "classes": (Classifier, MLPClassifier, NAMES),
    "binary": (Classifier, MLPClassifier, Y == 1),
    "multilabel": (Classifier, MLPClassifier, (X[:, :3] > 0).astype(int)),
    "value": (Regressor, MLPRegressor, X[:, 0] * X[:, 1]),
    "values": (Regressor, MLPRegressor, X[:, :3] ** 2),
}


def outputs(estimator, x=X):
    return getattr(estimator, "predict_proba", estimator.predict)(x)


@pytest.mark.parametrize("weights", [None, COUNTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("task", TARGETS)
def test_follows_scikit_learns_own_training(task, weights):
    *kinds, y = TARGETS[task]
    settings = {
        "activation": "tanh",
        "alpha": 3.0,
        "learning_rate_init": 0.01,
        "random_state": 1,
        "tol": 0.01,
    }
    own, peer = (kind(hidden_layer_sizes=8, **settings).fit(X, y, sample_weight=weights) for kind in kinds)
    assert own.n_iter_ == peer.n_iter_ < 200
    np.testing.assert_allclose(own.loss_curve_, peer.loss_curve_, rtol=1e-3)
    np.testing.assert_allclose(outputs(own), outputs(peer), atol=1e-3)
    np.testing.assert_allclose(own.intercepts_[0], peer.intercepts_[0], atol=1e-3)
    assert (own.n_layers_, own.out_activation_) == (peer.n_layers_, peer.out_activation_)


def assert_alike(own, peer):
    assert (own.n_iter_, own.t_, own.out_activation_) == (peer.n_iter_, peer.t_, peer.out_activation_)
    np.testing.assert_allclose(own.loss_curve_, peer.loss_curve_, rtol=5e-3)
    np.testing.assert_allclose(outputs(own), outputs(peer), atol=1e-3, rtol=1e-3)
    for name in "validation_scores_", "best_validation_score_", "best_loss_":
        wanted = getattr(peer, name)
        assert getattr(own, name) == (wanted and pytest.approx(wanted, rel=5e-3, abs=1e-4))


def pair(task, **changes):
    """Both from the same keys. 150 samples leave a last batch of 6."""
    own, peer, y = TARGETS[task]
    settings = {"hidden_layer_sizes": (8,), "activation": "tanh", "batch_size": 48, "max_iter": 12}
    settings |= {"shuffle": False, "random_state": 1, "learning_rate_init": 0.01, "alpha": 0.3}
    peer = peer(**settings | changes)
    return own(**peer.get_params()), peer, y


SGD = {"solver": "sgd"}
CHANGES = [
    {},
    {"epsilon": 0.01, "beta_1": 0.5, "beta_2": 0.9},
    {"early_stopping": True, "n_iter_no_change": 2, "validation_fraction": 0.2},
    {
        "momentum": 0.1,
        "power_t": 2,
        "max_fun": 1,
        "learning_rate": "adaptive",
        "tol": 1,
        "n_iter_no_change": 1,
    },
    SGD,
    SGD | {"momentum": 0.5, "nesterovs_momentum": False, "learning_rate": "invscaling", "power_t": 0.1},
    SGD | {"learning_rate": "adaptive", "tol": 10, "n_iter_no_change": 1, "max_iter": 40},
]


@pytest.mark.parametrize("task", ["classes", "binary", "values"])
def test_every_setting_means_what_it_does_in_scikit_learn(task):
    for changes in CHANGES:
        own, peer, y = pair(task, **changes)
        assert_alike(own.fit(X, y), peer.fit(X, y))


@pytest.mark.parametrize("changes", CHANGES[:4])
def test_a_warm_start_keeps_what_scikit_learns_does(changes):
    own, peer, y = pair("classes", warm_start=True, **changes | {"max_iter": 3})
    for _ in range(3):
        assert_alike(own.fit(X, y), peer.fit(X, y))


def test_poisson_regression():
    own, peer, y = pair("values", loss="poisson")
    assert_alike(own.fit(X, y.round()), peer.fit(X, y.round()))
    with pytest.raises(ValueError, match="not negative"):
        own.fit(X, -y)


@pytest.mark.parametrize("y", [np.arange(150) % 50, np.r_[3, Y[1:]]], ids=["many", "rare"])
def test_early_stopping_takes_any_classes(y):
    own, peer, _ = pair("classes", early_stopping=True)
    assert_alike(own.fit(X, y), peer.fit(X, y))
    assert own.fit(X, np.arange(150) == 0).n_iter_


def test_random_state_seeds_a_function_of_a_model():
    def make(shape, count):
        model = nn.MLP([4, 8, count])
        model[2].weight = np.ones((8, count))
        return model

    settings = {"model": make, "max_iter": 1, "learning_rate_init": 1e-12}
    a, b, c = (Classifier(random_state=seed, **settings).fit(X, Y).coefs_ for seed in (1, 1, 2))
    assert np.array_equal(a[0], b[0]) and not np.allclose(a[0], c[0], atol=0.1) and (c[1] == 1).all()


def test_takes_another_models_weights():
    peer = MLPClassifier((8,), max_iter=20, random_state=3).fit(X, NAMES)
    own = Classifier((8,), max_iter=1, learning_rate="adaptive").fit(X, NAMES)
    own.coefs_, own.intercepts_ = peer.coefs_, peer.intercepts_
    with pytest.raises(ValueError, match="shapes"):
        own.coefs_ = [np.zeros((4, 8)), np.zeros(3)]
    np.testing.assert_allclose(outputs(own), outputs(peer), atol=1e-5)


@pytest.mark.parametrize("task", ["classes", "multilabel", "value"])
def test_large_sparse_input_goes_in_pieces_with_the_same_result(task, monkeypatch):
    kind, _, y = TARGETS[task]

    def model(shape, outputs):  # whose first layer needs the zeros
        return nn.Sequential(nn.Tanh(), nn.Dense(*shape, outputs))

    estimator = kind(model=model, max_iter=3, batch_size=32, early_stopping=True)
    wanted = outputs(estimator.fit(X, y, sample_weight=COUNTS))
    monkeypatch.setattr("sprat.sklearn.sparse.PIECE_BYTES", 10 * 4 * 4)
    heights, toarray = [], sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda x, **_: heights.append(x.shape[0]) or toarray(x))
    estimator.fit(sparse.csc_array(X), y, sample_weight=COUNTS)
    np.testing.assert_allclose(outputs(estimator, sparse.coo_array(X)), wanted, atol=1e-5)
    assert max(heights) == 32


def wide_rows(dtype=np.float64):
    """With empty rows, and values out of order and twice in one place."""
    rng = np.random.default_rng(0)
    starts = np.r_[0, np.cumsum(rng.integers(0, 9, 150) * (np.arange(150) % 7 > 0))]
    values, columns = rng.standard_normal(starts[-1]).astype(dtype), rng.integers(0, 61, starts[-1])
    return sparse.csr_array((values, columns, starts), (150, 61))


@pytest.mark.parametrize(("task", "hidden", "batch"), [("classes", 19, 32), ("value", 300, 7)])
def test_sparse_rows_are_read_where_they_lie(task, hidden, batch, monkeypatch):
    (kind, _, y), x = TARGETS[task], wide_rows()
    full, settings = x.toarray(), {"max_iter": 3, "batch_size": batch, "early_stopping": True}
    wanted = kind((hidden,), "tanh", **settings).fit(full, y, sample_weight=COUNTS)
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    estimator = kind((hidden,), "tanh", **settings).fit(x, y, sample_weight=COUNTS)
    np.testing.assert_allclose(estimator.loss_curve_, wanted.loss_curve_, rtol=1e-4)
    for each in wanted, estimator, pickle.loads(pickle.dumps(estimator)):
        np.testing.assert_allclose(outputs(each, x), outputs(wanted, full), atol=1e-4)
    for each in wanted, estimator:
        each.set_params(early_stopping=False).partial_fit(full, y).coefs_[0][:30] = 0
    np.testing.assert_allclose(outputs(estimator, x), outputs(wanted, full), atol=1e-4)
    assert estimator.model_.input_shape == (61,)


@pytest.mark.parametrize("task", TARGETS)
def test_a_fit_on_sparse_rows_tells_the_model_its_task(task):
    kind, _, y = TARGETS[task]
    wanted, estimator = (kind((8,), "tanh", max_iter=1).fit(x, y) for x in (X, sparse.csr_array(X)))
    assert (estimator.model_.task, estimator.model_.classes) == (wanted.model_.task, wanted.model_.classes)
    for x in X, sparse.csr_array(X):
        np.testing.assert_allclose(outputs(estimator, x), outputs(wanted), atol=1e-4)


def test_a_bare_model_names_the_remedy_for_sparse_input():
    model, x = nn.MLP([4, 3]), sparse.csr_array(X)
    for use in model.predict, model.forward, lambda x: sprat.Trainer(model, sprat.Adam()).fit((x, Y), 1):
        with pytest.raises(TypeError, match="toarray"):
            use(x)


@pytest.mark.parametrize(
    ("part", "value", "cause"),
    [
        ("indices", 61, "columns"),
        ("indices", -1, "columns"),
        ("indptr", 9999, "indptr"),
        ("data", 1e300, "large"),
    ],
)
def test_damaged_sparse_rows_are_refused(part, value, cause):
    x = wide_rows()
    estimator = Classifier((19,), "tanh", max_iter=1, batch_size=32).fit(x, Y)
    getattr(x, part)[5] = value
    with pytest.raises(ValueError, match=cause):
        estimator.predict(x)


def test_refusals_name_their_cause():
    estimator = Classifier((8,), max_iter=1, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="classes of the fit before"):
        estimator.fit(X, Y % 2)
    with pytest.raises(ValueError, match="TransformedTargetRegressor"):
        Regressor((8,)).fit(X, X[:, 0] * 1e30)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("task", ["classes", "value"])
def test_weights_are_repeats_and_batches_do_not_matter(task, form):
    kind, _, y = TARGETS[task]
    weighted = kind((8,), "tanh", max_iter=30).fit(form(X), y, sample_weight=COUNTS)
    repeated = kind((8,), "tanh", max_iter=30).fit(form(X.repeat(COUNTS, 0)), y.repeat(COUNTS))
    np.testing.assert_allclose(outputs(weighted), outputs(repeated), atol=1e-4)
    one_by_one = np.concatenate([outputs(weighted, row[None]) for row in X])
    np.testing.assert_allclose(outputs(weighted), one_by_one, atol=1e-4)


@pytest.mark.parametrize("form", [data.TensorDataset, lambda *arrays: list(zip(*arrays, strict=True))])
def test_weights_follow_their_samples_through_a_shuffle(form):
    wrong = np.arange(len(Y)) % 3 > 0
    trainer = sprat.Trainer(nn.MLP([4, 8, 3]), sprat.Adam(0.03))
    trainer.fit(form(X, (Y + wrong) % 3), 30, progress=False, sample_weights=~wrong)
    assert trainer.model.accuracy(X, Y) > 0.9
    for bad in np.ones(3), -np.ones(len(X)), np.full(len(X), 1e300):
        with pytest.raises(ValueError, match="sample_weights"):
            trainer.fit((X, Y), 1, sample_weights=bad)


def test_class_weights_are_sample_weights():
    by_class = Classifier((8,), "tanh", class_weight={"setosa": 5}).fit(X, NAMES)
    by_sample = Classifier((8,), "tanh").fit(X, NAMES, sample_weight=np.where(Y == 0, 5, 1))
    np.testing.assert_array_equal(outputs(by_class), outputs(by_sample))


def test_partial_fit_carries_on_also_in_a_copy(tmp_path):
    whole, stepwise = Classifier((8,), max_iter=3, batch_size=32), Classifier((8,), batch_size=32)
    stepwise.partial_fit(X, NAMES, classes=np.unique(NAMES))
    joblib.dump(stepwise, tmp_path / "saved")
    mapped = joblib.load(tmp_path / "saved", mmap_mode="r")  # as joblib hands large arrays to its workers
    for twin in copy.deepcopy(stepwise), pickle.loads(pickle.dumps(stepwise)), mapped, stepwise:
        twin.partial_fit(X, NAMES).partial_fit(X, NAMES)
        np.testing.assert_array_equal(outputs(twin), outputs(whole.fit(X, NAMES)))
    with pytest.raises(ValueError, match="not among"):
        stepwise.partial_fit(X[:1], ["rose"])


def test_early_stopping_ends_on_the_best_epoch():
    settings = {"learning_rate_init": 0.03, "early_stopping": True}
    y = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    stopped = Regressor((8,), **settings).fit(X, y)
    best = int(np.argmax(stopped.validation_scores_)) + 1
    assert best < stopped.n_iter_ < 200
    with pytest.warns(ConvergenceWarning):
        np.testing.assert_array_equal(
            outputs(stopped), outputs(Regressor((8,), max_iter=best, **settings).fit(X, y))
        )


def test_wraps_a_model_on_windows_and_leaves_it_untrained():
    y = np.arange(96) % 2
    x = np.sin(np.arange(16) * (1 + y[:, None]) + np.random.default_rng(0).random((96, 1)) * 6)[..., None]

    def make(shape, outputs):
        return nn.Sequential(nn.Conv1D(shape[1], 8, 5), nn.ReLU(), nn.GlobalAvgPool(), nn.Dense(8, outputs))

    template = make((16, 1), 2)
    for model in template, make:
        assert cross_val_score(Classifier(model=model, learning_rate_init=0.02), x, y, cv=2).min() > 0.95
    np.testing.assert_array_equal(template[0].weight, make((16, 1), 2)[0].weight)
    with pytest.raises(ValueError, match="3 classes"):
        Classifier(model=template).fit(x, np.arange(96) % 3)


@pytest.mark.slow
def test_searches_in_two_processes_equal_those_in_one():
    pipeline = make_pipeline(StandardScaler(), Classifier((8,)))
    grid = {"classifier__learning_rate_init": [1e-5, 0.03]}
    found = GridSearchCV(pipeline, grid, n_jobs=2, error_score="raise").fit(X, NAMES)
    assert found.best_params_ == {"classifier__learning_rate_init": 0.03} and found.best_score_ > 0.93
    one, two = (cross_val_score(found.best_estimator_, X, NAMES, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_equal_architectures_compile_once(monkeypatch):
    Classifier((8,)).fit(X, Y).predict(X)
    monkeypatch.setattr(jit, "_object_files", lambda *_: pytest.fail("A kernel was compiled or read again."))
    other = Classifier((8,), alpha=0.1, learning_rate_init=0.03, random_state=5).fit(X[::-1], Y[::-1])
    assert other.score(X, Y) > 0.9


def test_the_trained_model_saves_with_its_classes(tmp_path):
    estimator = Classifier((8,), "identity").fit(X, NAMES)
    estimator.model_.save(tmp_path / "model.safetensors")
    loaded = sprat.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(np.array(loaded.classes)[loaded.predict(X)], estimator.predict(X))


def test_loads_on_first_use_and_names_its_extra():
    code = (
        "import sys, sprat; assert 'sklearn' not in sys.modules; sys.modules['sklearn'] = None; sprat.sklearn"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "sprat[sklearn]" in printed
