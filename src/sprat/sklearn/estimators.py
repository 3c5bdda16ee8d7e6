"""The classifier and the regressor: how their targets go in, and their predictions come out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d

from sprat import nn
from sprat.arrays import Array
from sprat.compiler import Shape
from sprat.sklearn.base import Network
from sprat.sklearn.sparse import dense
from sprat.sklearn.stopping import Samples


class Classifier(ClassifierMixin, Network):  # type: ignore[misc]
    """Takes the arguments of MLPClassifier, and `class_weight`: a dict, or "balanced".

    `model` replaces the perceptron, and takes input of any shape. It is a Sprat model, of which a copy
    is trained, or a function of a sample's shape and the number of outputs, such as `nn.CNN1D`.
    The trained model is `model_`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = Network._parameter_constraints | {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }

    # scikit-learn finds an estimator's settings in this signature.
    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        model: nn.Module | Callable[[Shape, int], nn.Module] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = 0,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        power_t: float = 0.5,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        max_fun: int = 15000,
        threads: int | None = None,
    ) -> None:
        settings = locals()
        super().__init__(**{name: settings[name] for name in Network._parameter_constraints})
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, sample_weight, None, partial=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on these samples. The first call needs `classes`: all that will ever come."""
        if self.class_weight == "balanced":
            raise ValueError('partial_fit sees too few samples for class_weight="balanced". Give a dict.')
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as before, {self.classes_!r}.")
        return self._fit(X, y, sample_weight, classes, partial=True)

    def predict(self, X: Any) -> Array:
        found = self._predicted(X)
        return found if self._multilabel else np.asarray(self.classes_[found])

    def predict_proba(self, X: Any) -> Array:
        chances = self._predicted(X, chances=True)
        is_one_of_two = chances.shape[1] < len(self.classes_)
        return np.hstack([1 - chances, chances]) if is_one_of_two else chances

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _fit(self, x: Any, y: Any, sample_weight: Any, classes: Any, *, partial: bool) -> Self:
        is_new = self._starts_anew(partial)
        x, y = self._validated(x, y, multi_output=True, reset=is_new)
        y = dense(y)
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        check_classification_targets(y)
        if y.ndim > 1 and type_of_target(y) != "multilabel-indicator":
            raise ValueError("Multioutput targets must be 0 or 1. Wrap this in MultiOutputClassifier.")
        if is_new:
            self._multilabel = y.ndim > 1
            self.classes_ = unique_labels(y if classes is None or self._multilabel else classes)
        elif not partial and not np.array_equal(found := unique_labels(y), self.classes_):
            raise ValueError(f"warm_start needs the classes of the fit before, {self.classes_}, not {found}.")
        labels = self._encoded(y)
        weights = self._weights(x, y, labels, sample_weight)
        outputs = 1 if self._is_binary() and self.model is None else len(self.classes_)
        self._train(Samples(x, labels, weights), outputs, partial=partial)
        if is_new and not self._multilabel:
            self.model_.classes = self.classes_.tolist()
        return self

    def _is_binary(self) -> bool:
        return len(self.classes_) == 2 and not self._multilabel

    def _encoded(self, y: Array) -> Array:
        if y.shape[1:] != ((len(self.classes_),) if self._multilabel else ()):
            raise ValueError(f"y has the shape {y.shape}, unlike the labels of the first fit.")
        if self._multilabel:
            return np.asarray(y == 1, np.int64)
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"y has the classes {unknown}, which are not among {self.classes_}.")
        return np.asarray(np.searchsorted(self.classes_, y))

    def _weights(self, x: Array, y: Array, labels: Array, sample_weight: Any) -> Array | None:
        weights = _checked_weights(sample_weight, x)
        if self.class_weight is None:
            return weights
        if self._multilabel:
            raise ValueError("class_weight needs one class a sample. Give sample_weight instead.")
        by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y, sample_weight=weights)
        by_class[np.isinf(by_class)] = 0  # "balanced", for a class whose samples all weigh nothing
        return _checked_weights(by_class[labels] * (1 if weights is None else weights), x)

    def _loss_for(self, output: Shape) -> str:
        count = len(self.classes_)
        if output == (count,):
            return "binary_cross_entropy" if self._multilabel else "cross_entropy"
        if output != (1,) or count != 2 or self._multilabel:
            raise ValueError(f"The model's output has the shape {output}, but y has {count} classes.")
        return "binary_cross_entropy"

    def _scales(self, y: Array) -> tuple[float, float]:
        return y[0].size, 1 / y[0].size

    def _held_score(self, held: Samples) -> float:
        right = self._predicted_unchecked(held.x) == held.y
        return float(np.average(right.reshape(len(held.y), -1).all(1), weights=held.weights))


class Regressor(RegressorMixin, Network):  # type: ignore[misc]
    """Takes the arguments of MLPRegressor, and `model` as `Classifier` does."""

    _parameter_constraints: ClassVar[dict[str, Any]] = Network._parameter_constraints | {
        "loss": [StrOptions({"squared_error", "poisson"})]
    }

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        model: nn.Module | Callable[[Shape, int], nn.Module] | None = None,
        loss: str = "squared_error",
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = 0,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        power_t: float = 0.5,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        max_fun: int = 15000,
        threads: int | None = None,
    ) -> None:
        settings = locals()
        super().__init__(**{name: settings[name] for name in Network._parameter_constraints})
        self.loss = loss

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these samples."""
        return self._fit(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Array:
        values = self._values(self._predicted(X))
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def out_activation_(self) -> str:
        check_is_fitted(self)
        return "exp" if self._is_poisson else "identity"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.positive_only = True, self.loss == "poisson"
        return tags

    def _fit(self, x: Any, y: Any, sample_weight: Any, *, partial: bool) -> Self:
        is_new = self._starts_anew(partial)
        x, y = self._validated(x, y, multi_output=True, y_numeric=True, reset=is_new)
        y = np.ascontiguousarray(dense(y).reshape(y.shape[0], -1), np.float32)
        weights = _checked_weights(sample_weight, x)
        if is_new:
            self._is_poisson = self.loss == "poisson"
        if self._is_poisson and y.min() < 0:
            raise ValueError(f'loss="poisson" needs targets that are not negative, but y has {y.min()}.')
        self._train(Samples(x, y, weights), y.shape[1], partial=partial)
        return self

    def _loss_for(self, output: Shape) -> str:
        return "poisson" if self._is_poisson else "mse"

    def _values(self, outputs: Array) -> Array:
        return np.exp(outputs, dtype=np.float64) if self._is_poisson else outputs.astype(np.float64)

    def _scales(self, y: Array) -> tuple[float, float]:
        return (y.shape[1], 1 / y.shape[1]) if self._is_poisson else (0.5, 2 / y.shape[1])

    def _held_score(self, held: Samples) -> float:
        found = self._values(self._predicted_unchecked(held.x))
        return float(r2_score(held.y, found, sample_weight=held.weights))


def _checked_weights(weights: Any, x: Array) -> Array | None:
    if weights is None:
        return None
    checked: Array = _check_sample_weight(weights, x, dtype=np.float64, ensure_non_negative=True)
    if not checked.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return checked
