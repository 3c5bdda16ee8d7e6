"""A function as a layer."""

from collections.abc import Callable, Mapping
from typing import Any

from sprat.nn.layer import Layer


class Lambda(Layer, named=False):
    """A formula without weights of its own, as in `Lambda(lambda x: np.log1p(abs(x)))`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function) or isinstance(function, Layer | type):
            raise TypeError(f"Lambda takes a function of arrays, such as np.tanh, not {function!r}.")
        self.function = function

    @property
    def is_formula(self) -> bool:
        return True

    def members(self) -> Mapping[str, Any]:
        return {}

    @property
    def _function_to_trace(self) -> Callable[..., Any]:
        return self.function

    def call(self, *inputs: Any, **keywords: Any) -> Any:
        return self.function(*inputs, **keywords)
