"""scikit-learn's own contract for estimators."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sprat.sklearn import Classifier, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROUNDING = "It allows 1e-7, less than float32's rounding. test_sklearn.py checks the same to 1e-4."


def expected_failures(estimator):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    # Another check wants a regressor's predictions as float64, by which this one sets its tolerance.
    names += ["check_methods_subset_invariance"] * isinstance(estimator, Regressor)
    return dict.fromkeys(names, ROUNDING)


@parametrize_with_checks([Classifier(), Regressor()], expected_failed_checks=expected_failures)
def test_contract(estimator, check):
    check(estimator)
