"""Input scaling as part of the model."""

from typing import Any

import numpy as np

from sprat.arrays import as_numbers
from sprat.compiler import Shape, Tensor, wrap
from sprat.kernels.channels import standardize
from sprat.nn.graph import Backward, Graph
from sprat.nn.layer import Layer, ShapeError


class Standardize(Layer):
    """y = (x - mean) / std, with one fixed number for each channel or one for all."""

    def __init__(self, mean: Any, std: Any) -> None:
        arrays = [
            np.atleast_1d(as_numbers(values, "Each of mean and std").squeeze()) for values in (mean, std)
        ]
        lengths = {len(array) for array in arrays} - {1}
        if any(array.ndim != 1 for array in arrays) or len(lengths) > 1 or 0 in lengths:
            raise ValueError(
                f"mean and std need one number a channel, not {[array.shape for array in arrays]}."
            )
        self.mean, self.std = (array.astype(np.float32) for array in np.broadcast_arrays(*arrays))
        if not (np.isfinite(self.mean).all() and np.isfinite(self.std).all()):
            raise ValueError("mean and std must be finite. Is there NaN in the data that they came from?")
        if (self.std <= 0).any():
            channel = self.std.argmin()
            raise ValueError(
                f"std is {self.std[channel]} for channel {channel}. Use 1 for a constant channel."
            )

    def settings(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "std": self.std.tolist()}

    def __repr__(self) -> str:
        shown = (
            np.array2string(array, precision=4, separator=", ", threshold=8)
            for array in (self.mean, self.std)
        )
        return f"Standardize({', '.join(shown)})"

    def output_shape(self, shape: Shape) -> Shape:
        if len(self.mean) not in (1, shape[-1]) or len(self.std) != len(self.mean):
            raise ShapeError(
                f"scales {len(self.mean)} channels but receives {shape[-1]}, in the shape {shape}."
            )
        return shape

    def lower(self, graph: Graph, x: Tensor) -> tuple[Tensor, Backward]:
        y, std = graph.like(x), wrap(np.asarray(self.std, np.float32))
        graph.call(standardize, y, x, wrap(np.asarray(self.mean, np.float32)), std)

        def backward(dy: Tensor, wants_dx: bool) -> Tensor:
            if wants_dx:
                graph.call(standardize, dy, dy, None, std)
            return dy

        return y, backward
