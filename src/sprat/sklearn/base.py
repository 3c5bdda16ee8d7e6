"""What both estimators share: their settings, their model, and training by scikit-learn's rules."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from sprat import nn
from sprat.arrays import Array, whole_number
from sprat.by_name import remember_columns
from sprat.compiler import Shape, aligned_zeros
from sprat.compiler.cpus import usable_cpus
from sprat.graph.running.faults import Diverged
from sprat.nn.state import named_weights
from sprat.randomness import Stream, derive
from sprat.sklearn.by_rows import ByRows
from sprat.sklearn.solvers import SOLVERS, Solver
from sprat.sklearn.sparse import predicted, training_data
from sprat.sklearn.stopping import Patience, Samples, hold_out
from sprat.train.history import History
from sprat.train.trainer import Trainer

_ACTIVATIONS: dict[str, Callable[[], nn.Layer]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "logistic": nn.Sigmoid,
    "identity": nn.Sequential,
}
_MOST_SPARSE_THREADS = 4  # each has its own gradient of the wide first layer, and all must be added up
_COUNT, _SIZE = Interval(Integral, 1, None, closed="left"), Interval(Real, 0, None, closed="left")
_SHARE, _POSITIVE = Interval(Real, 0, 1, closed="left"), Interval(Real, 0, None, closed="neither")


class Network(BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "hidden_layer_sizes": ["array-like", _COUNT],
        "activation": [StrOptions(set(_ACTIVATIONS))],
        "model": [nn.Module, callable, None],
        "solver": [StrOptions(set(SOLVERS))],
        "alpha": [_SIZE],
        "batch_size": [StrOptions({"auto"}), _COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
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
        "power_t": [_SIZE],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "nesterovs_momentum": ["boolean"],
        "max_fun": [_COUNT],  # of a solver that Sprat lacks; taken so that all of get_params() can be passed
        "threads": [_COUNT, None],
    }

    _by_rows: ByRows | None = None

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        model: nn.Module | Callable[[Shape, int], nn.Module] | None = None,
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
        self.hidden_layer_sizes, self.activation, self.model = hidden_layer_sizes, activation, model
        self.solver, self.alpha = solver, alpha
        self.learning_rate, self.learning_rate_init = learning_rate, learning_rate_init
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.batch_size, self.shuffle, self.random_state = batch_size, shuffle, random_state
        self.max_iter, self.tol, self.n_iter_no_change = max_iter, tol, n_iter_no_change
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.power_t, self.momentum, self.nesterovs_momentum = power_t, momentum, nesterovs_momentum
        self.max_fun = max_fun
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
        return "softmax" if self.model_.task == "classes" else "logistic"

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
        # SciPy would copy the indices along with the values.
        dtype = (np.float32, np.float64) if issparse(x) else np.float32
        return validate_data(self, x, *y, dtype=dtype, order="C", **options)

    def _is_plain(self, x: Any) -> bool:
        """Whether all that scikit-learn's checks could find in x is a value that is not finite."""
        if not self.__sklearn_is_fitted__() or hasattr(self, "feature_names_in_"):
            return False
        is_by_rows = x.flags.c_contiguous if type(x) is np.ndarray else issparse(x) and x.format == "csr"
        if not (is_by_rows and x.dtype.char in "fd"):
            return False
        return bool(x.shape[1:] == (self.n_features_in_,) and x.shape[0] > 0)

    def _predicted(self, x: Any, *, chances: bool = False) -> Array:
        if self._is_plain(x):  # the checks take longer than the model, which notices such values itself
            with suppress(ValueError):  # scikit-learn then says what is wrong, in the words that users know
                return self._predicted_unchecked(x, chances=chances)
        check_is_fitted(self)
        return self._predicted_unchecked(self._validated(x, reset=False), chances=chances)

    def _predicted_unchecked(self, x: Any, *, chances: bool = False) -> Array:
        return predicted(self._reader(self.model_, x), x, chances=chances)

    def _reader(self, model: nn.Module, x: Any) -> nn.Module:
        """The model itself or, for sparse input, one with the same weights that reads that as it is."""
        if not (issparse(x) and ByRows.takes(model)):
            return model
        if (by_rows := self._by_rows) is None or by_rows.model is not model:
            by_rows = self._by_rows = ByRows(model)
        return by_rows

    def _starts_anew(self, partial: bool) -> bool:
        self._validate_params()
        if not (partial or self.warm_start):
            for name in "model_", "_by_rows":  # a fit that fails must not pair them with other classes
                self.__dict__.pop(name, None)
        return not self.__sklearn_is_fitted__()

    def _new_model(self, shape: Shape, outputs: int, random: np.random.RandomState) -> nn.Module:
        if self.model is None:
            return self._perceptron(shape[0], outputs, random)
        if isinstance(self.model, nn.Module):
            return copy.deepcopy(self.model)
        if not isinstance(model := self.model(shape, outputs), nn.Module):
            raise TypeError(f"The function given as model must return a Sprat model, not {model!r}.")
        seed = int(random.randint(2**31))
        # Those that the function has set stay as they are.
        for parameter in model.named_parameters().values():
            parameter.reseed(derive(seed, Stream.WEIGHTS, parameter.key), force=parameter.is_untouched)
        return model

    def _perceptron(self, inputs: int, outputs: int, random: np.random.RandomState) -> nn.Module:
        """With the first weights that scikit-learn's would have."""
        hidden = [whole_number(n, "Each of hidden_layer_sizes") for n in np.ravel(self.hidden_layer_sizes)]
        model = nn.MLP([inputs, *hidden, outputs], activation=_ACTIVATIONS[self.activation])
        for layer in (layer for layer in model if isinstance(layer, nn.Dense)):
            bound = math.sqrt(
                (2 if self.activation == "logistic" else 6) / (layer.in_features + layer.out_features)
            )
            for parameter in layer.members().values():  # which need not draw its own first
                values = aligned_zeros(parameter.shape)
                values[...] = random.uniform(-bound, bound, parameter.shape)
                parameter.take_over(values)
        return model

    def _new_trainer(self, model: nn.Module, x: Any, solver: Solver, seed: int) -> Trainer:
        shape, reader, threads = x.shape[1:], self._reader(model, x), self.threads
        if reader is not model:
            model.input_shape = shape  # the trainer sees only the numbers of rows
            threads = min(threads or usable_cpus(), _MOST_SPARSE_THREADS)
        return Trainer(reader, solver, self._loss_for(model.output_shape(shape)), threads=threads, seed=seed)

    def _train(self, samples: Samples, outputs: int, *, partial: bool) -> None:
        """Random numbers are drawn in scikit-learn's order: the first weights, then the held-out samples."""
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True. Use fit.")
        random, shape, held = check_random_state(self.random_state), samples.x.shape[1:], None
        model = None if self.__sklearn_is_fitted__() else self._new_model(shape, outputs, random)
        if self.early_stopping:
            samples, held = hold_out(samples, self.validation_fraction, random, self._is_binary())
        _, gradient_scale = self._scales(samples.y)
        solver = SOLVERS[self.solver](self, gradient_scale)
        if model is not None:
            self._trainer = self._new_trainer(model, samples.x, solver, int(random.randint(2**31)))
            self.model_: nn.Module = model
            if hasattr(self, "feature_names_in_"):
                remember_columns(model, self.feature_names_in_.tolist())
            self.n_outputs_, self.t_ = outputs, 0
            self.loss_curve_: list[float] = []
        elif not partial:
            self._trainer.optimizer = solver  # a warm start keeps the weights, but not their momentum
        if model is not None or self._patience.validates != self.early_stopping:
            self._patience: Patience = Patience(self.early_stopping)
        try:
            has_converged = self._run_epochs(samples, held, 1 if partial else self.max_iter)
        except Diverged as error:
            raise Diverged(
                "Training has diverged. Lower learning_rate_init, or scale large features with "
                "StandardScaler and large targets with TransformedTargetRegressor."
            ) from error
        self.loss_ = self.loss_curve_[-1]
        self.validation_scores_ = self._patience.scores if held else None
        self.best_validation_score_ = self._patience.best if held else None
        self.best_loss_ = None if held else -self._patience.best
        if not (partial or has_converged):
            message = f"Training was still improving after max_iter={self.max_iter} epochs."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _run_epochs(self, samples: Samples, held: Samples | None, most: int) -> bool:
        """Whether the stopping rule has ended them."""
        (x, y, weights), solver, patience = samples, self._trainer.optimizer, self._patience
        assert isinstance(solver, Solver)
        size = min(200 if self.batch_size == "auto" else int(self.batch_size), len(y))
        batches, (loss_scale, _) = math.ceil(len(y) / size), self._scales(y)
        mean_weight = 1.0 if weights is None else float(weights.mean())
        solver.weight_decay = self.alpha / mean_weight
        matrices = [weight for weight, _ in self.model_.collect_params() if weight.ndim > 1]
        # Only early stopping goes back to the best epoch's weights.
        live = best = [weight for weight, _ in named_weights(self.model_).values()] if held else []
        squares, has_converged = _half_squares(matrices), False

        def end_epoch(history: History) -> bool:
            nonlocal best, squares, has_converged
            before, squares = squares, _half_squares(matrices)
            # Each batch adds the penalty as it then is. Between an epoch's ends, that is taken to be linear.
            penalties = batches * before + (batches - 1) * (squares - before) / 2
            self.loss_curve_.append(history.loss[-1] * loss_scale + solver.weight_decay * penalties / len(y))
            self.t_ += len(y)
            score = self._held_score(held) if held else -self.loss_curve_[-1]
            if patience.is_best(score, self.tol):
                best = [weight.copy() for weight in live]
            solver.end_epoch(self.t_)
            if patience.waited > self.n_iter_no_change and solver.slows_down():
                patience.waited = 0
            has_converged = bool(patience.waited > self.n_iter_no_change)
            return has_converged

        with training_data(self._trainer.model, x, y) as data:
            history = self._trainer.fit(
                data,
                most,
                size,
                shuffle=self.shuffle,
                progress=bool(self.verbose),
                callback=end_epoch,
                sample_weights=None if weights is None else weights / mean_weight,
            )
        _assign(live, best)
        self.n_iter_ = len(history.loss)
        return has_converged

    def _is_binary(self) -> bool:
        return False

    def _loss_for(self, output: Shape) -> str:
        """The trainer's loss, for a model with that shape of output."""
        raise NotImplementedError

    def _scales(self, y: Array) -> tuple[float, float]:
        """scikit-learn's loss as a multiple of the trainer's, and the trainer's gradient as one of its."""
        raise NotImplementedError

    def _held_score(self, held: Samples) -> float:
        raise NotImplementedError


def _assign(live: list[Array], arrays: Sequence[Any]) -> None:
    wanted, given = ([np.shape(array) for array in each] for each in (live, arrays))
    if given != wanted:
        raise ValueError(f"The model's arrays have the shapes {wanted}, not {given}.")
    for weight, values in zip(live, arrays, strict=True):
        weight[...] = values


def _half_squares(matrices: list[Array]) -> float:
    return sum(float(np.vdot(matrix, matrix)) for matrix in matrices) / 2
