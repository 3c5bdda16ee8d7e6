"""scikit-learn estimators that stand in for MLPClassifier and MLPRegressor, or wrap any Sprat model."""

from sprat.extras import require

require("sklearn", "sklearn")

from sprat.sklearn.estimators import Classifier, Regressor  # noqa: E402

__all__ = ["Classifier", "Regressor"]
