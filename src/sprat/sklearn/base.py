"""What both estimators share: their settings, their model, and training by scikit-learn's rules."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from sprat import nn
from sprat.arrays import Array, whole_number
from sprat.compiler import Shape
from sprat.sklearn.sparse import in_pieces, training_data
from sprat.train.checkpoint import named_weights
from sprat.train.history import History
from sprat.train.optimizers import Adam
from sprat.train.trainer import Trainer

_ACTIVATIONS: dict[str, Callable[[], nn.Layer]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "logistic": nn.Sigmoid,
    "identity": nn.Sequential,
}
_COUNT, _SIZE = Interval(Integral, 1, None, closed="left"), Interval(Real, 0, None, closed="left")
_SHARE, _POSITIVE = Interval(Real, 0, 1, closed="left"), Interval(Real, 0, None, closed="neither")


class PenalisedAdam(Adam):
    """Its decay spares biases and the scales of norms."""

    _decays = "matrices"


class Network(BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "hidden_layer_sizes": ["array-like", _COUNT],
        "activation": [StrOptions(set(_ACTIVATIONS))],
        "model": [nn.Sequential, callable, None],
        "solver": [StrOptions({"adam"})],
        "alpha": [_SIZE],
        "batch_size": [StrOptions({"auto"}), _COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],  # all one to Adam
        "learning_rate_init": [_POSITIVE],
        "max_iter": [_COUNT],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
        "tol": [_SIZE],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "early_stopping": ["boolean"],
        "validation_fraction": [_SHARE],
        "beta_1": [_SHARE],
        "beta_2": [_SHARE],
        "epsilon": [_POSITIVE],
        "n_iter_no_change": [_COUNT, Options(Real, {np.inf})],
        "threads": [_COUNT, None],
    }

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        model: nn.Sequential | Callable[[Shape, int], nn.Sequential] | None = None,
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
        threads: int | None = None,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.model = hidden_layer_sizes, activation, model
        self.solver, self.alpha = solver, alpha
        self.learning_rate, self.learning_rate_init = learning_rate, learning_rate_init
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.batch_size, self.shuffle, self.random_state = batch_size, shuffle, random_state
        self.max_iter, self.tol, self.n_iter_no_change = max_iter, tol, n_iter_no_change
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.verbose, self.warm_start, self.threads = verbose, warm_start, threads

    @property
    def coefs_(self) -> list[Array]:
        """The live weights of the dense layers."""
        return [layer.weight for layer in self._dense_layers()]

    @coefs_.setter
    def coefs_(self, arrays: Sequence[Any]) -> None:
        _assign(self.coefs_, arrays)

    @property
    def intercepts_(self) -> list[Array]:
        return [layer.bias for layer in self._dense_layers()]

    @intercepts_.setter
    def intercepts_(self, arrays: Sequence[Any]) -> None:
        _assign(self.intercepts_, arrays)

    @property
    def n_layers_(self) -> int:
        return len(self.coefs_) + 1

    @property
    def out_activation_(self) -> str:
        return {"classes": "softmax", "binary": "logistic", "values": "identity"}[self.model_.task]

    def _dense_layers(self) -> list[nn.Dense]:
        return [layer for _, layer in self.model_.walk() if isinstance(layer, nn.Dense)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.three_d_array = True, self.model is not None
        return tags

    def _validated(self, x: Any, *y: Any, **options: Any) -> Any:
        options |= {"accept_sparse": "csr", "allow_nd": self.model is not None}
        return validate_data(self, x, *y, dtype=np.float32, order="C", **options)

    def _predicted(self, x: Any, *, chances: bool = False) -> Array:
        check_is_fitted(self)
        predict = self.model_.predict_proba if chances else self.model_.predict
        return in_pieces(predict, self._validated(x, reset=False))

    def _starts_anew(self, partial: bool) -> bool:
        self._validate_params()
        if not (partial or self.warm_start):
            self.__dict__.pop("model_", None)  # a fit that fails must not pair it with other classes
        return not self.__sklearn_is_fitted__()

    def _start(self, shape: Shape, outputs: int, loss_for: Callable[[Shape], str]) -> None:
        """A new model and trainer. `loss_for` takes the shape of the model's output."""
        random = check_random_state(self.random_state)
        if self.model is None:
            model = self._perceptron(shape[0], outputs, random)
        elif isinstance(self.model, nn.Sequential):
            model = copy.deepcopy(self.model)
        elif not isinstance(model := self.model(shape, outputs), nn.Sequential):
            raise TypeError(f"The function given as model must return an nn.Sequential, not {model!r}.")
        loss, seed = loss_for(model.output_shape(shape)), int(random.randint(2**31))
        self._adam = PenalisedAdam()
        self._trainer = Trainer(model, self._adam, loss, threads=self.threads, seed=seed)
        self.model_: nn.Sequential = model
        self.n_outputs_, self.t_ = outputs, 0
        self.loss_curve_: list[float] = []

    def _perceptron(self, inputs: int, outputs: int, random: np.random.RandomState) -> nn.Sequential:
        """With the first weights that scikit-learn's would have."""
        hidden = [whole_number(n, "Each of hidden_layer_sizes") for n in np.ravel(self.hidden_layer_sizes)]
        model = nn.MLP([inputs, *hidden, outputs], activation=_ACTIVATIONS[self.activation])
        for layer in (layer for layer in model if isinstance(layer, nn.Dense)):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / sum(layer.weight.shape))
            layer.weight = random.uniform(-bound, bound, layer.weight.shape)
            layer.bias = random.uniform(-bound, bound, layer.bias.shape)
        return model

    def _train(self, x: Array, y: Array, weights: Array | None, *, partial: bool) -> None:
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True. Use fit.")
        held: list[Array] = []
        if self.early_stopping:
            x, y, weights, held = self._hold_out(x, y, weights)
        size = min(200 if self.batch_size == "auto" else int(self.batch_size), len(y))
        mean_weight = 1.0 if weights is None else float(weights.mean())
        penalty = self.alpha / (size * mean_weight)
        loss_scale, gradient_scale = self._scales(y)
        adam = self._adam  # changed in place, since a new one would start without its moments
        adam.lr, adam.weight_decay = self.learning_rate_init, penalty * gradient_scale
        adam.betas, adam.eps = (self.beta_1, self.beta_2), self.epsilon
        matrices = [weight for weight, _ in self.model_.collect_params() if weight.ndim > 1]
        patience = _Patience(self.model_, self.tol, self.n_iter_no_change, keeps_best=bool(held))
        penalties = [penalty * _half_squares(matrices)]  # each as an epoch starts

        def end_epoch(history: History) -> bool:
            self.loss_curve_.append(history.loss[-1] * loss_scale + penalties[-1])
            penalties.append(penalty * _half_squares(matrices))
            if not held:
                return patience.is_spent(-self.loss_curve_[-1])
            return patience.is_spent(self._held_score(in_pieces(self.model_.predict, held[0]), *held[1:]))

        try:
            history = self._trainer.fit(
                training_data(x, y),
                1 if partial else self.max_iter,
                size,
                shuffle=self.shuffle,
                progress=bool(self.verbose),
                callback=end_epoch,
                sample_weights=None if weights is None else weights / mean_weight,
            )
        except ValueError as error:
            if "diverged" not in str(error):
                raise
            raise ValueError(
                "Training has diverged. Lower learning_rate_init, or scale large features with "
                "StandardScaler and large targets with TransformedTargetRegressor."
            ) from error
        patience.restore_best()
        self.n_iter_, self.loss_ = len(history.loss), self.loss_curve_[-1]
        self.t_ += self.n_iter_ * len(y)
        self.validation_scores_ = patience.scores if held else None
        self.best_validation_score_ = patience.best if held else None
        self.best_loss_ = None if held else min(self.loss_curve_)
        if not partial and patience.waited <= self.n_iter_no_change:
            message = f"Training was still improving after max_iter={self.max_iter} epochs."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _hold_out(self, x: Array, y: Array, weights: Array | None) -> tuple[Array, Array, Any, list[Array]]:
        kept, held = train_test_split(
            np.arange(len(y)) if weights is None else np.flatnonzero(weights),
            test_size=self.validation_fraction,
            random_state=self._trainer.seed,
            stratify=(y if weights is None else y[weights != 0]) if y.ndim == 1 else None,
        )
        if len(held) < 2:
            raise ValueError("The validation set is too small. Raise validation_fraction, or give more data.")
        if weights is None:
            return x[kept], y[kept], None, [x[held], y[held]]
        return x[kept], y[kept], weights[kept], [x[held], y[held], weights[held]]

    def _scales(self, y: Array) -> tuple[float, float]:
        """scikit-learn's loss as a multiple of the trainer's, and the trainer's gradient as one of its."""
        raise NotImplementedError

    def _held_score(self, found: Array, y: Array, weights: Array | None = None) -> float:
        raise NotImplementedError


class _Patience:
    """Training stops after more than `epochs` whose scores have not beaten the best by `tolerance`."""

    def __init__(self, model: nn.Sequential, tolerance: float, epochs: float, keeps_best: bool) -> None:
        self.tolerance, self.epochs = tolerance, epochs
        self.best, self.waited = -math.inf, 0
        self.scores: list[float] = []
        self._live = [weight for weight, _ in named_weights(model).values()] if keeps_best else []
        self._kept = self._live

    def is_spent(self, score: float) -> bool:
        self.scores.append(score)
        self.waited = self.waited + 1 if score < self.best + self.tolerance else 0
        if score > self.best:
            self.best, self._kept = score, [weight.copy() for weight in self._live]
        return self.waited > self.epochs

    def restore_best(self) -> None:
        _assign(self._live, self._kept)


def _assign(live: list[Array], arrays: Sequence[Any]) -> None:
    wanted, given = ([np.shape(array) for array in each] for each in (live, arrays))
    if given != wanted:
        raise ValueError(f"The model's arrays have the shapes {wanted}, not {given}.")
    for weight, values in zip(live, arrays, strict=True):
        weight[...] = values


def _half_squares(matrices: list[Array]) -> float:
    return sum(float(np.vdot(matrix, matrix)) for matrix in matrices) / 2
