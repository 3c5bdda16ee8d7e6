"""The check of a model against its module, on other values and another batch than were recorded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from sprat import nn
from sprat.arrays import Array
from sprat.export.reading.steps import Order
from sprat.export.torch.reading.forms import Form
from sprat.export.torch.reading.recorder import numbers
from sprat.export.torch.reading.running import tensors_in
from sprat.graph.node import Graph, ancestry
from sprat.graph.operations.lookup import CheckIndex

_SAMPLES, _TOLERANCE = 4, 1e-3


class _WithoutNoise(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (torch.zeros_like if func is torch.randn_like else func)(*args, **kwargs or {})


def _samples(graph: Graph, forms: Sequence[Form], *, varies_indices: bool) -> list[Array]:
    """Half of the samples are positive, for logarithms and roots."""
    rng, batches = np.random.default_rng(0), []
    checks = [(node.op.count, ancestry([node])) for node in graph.nodes if isinstance(node.op, CheckIndex)]
    for node, form in zip(graph.inputs, forms, strict=True):
        counts = [count for count, sources in checks if node in sources]
        x: Array = rng.standard_normal((_SAMPLES, *form.shape))
        x[::2] = abs(x[::2])
        if counts or form.dtype:
            x = rng.integers(2 if form.dtype == torch.bool else min(counts, default=2), size=x.shape)
            x *= varies_indices
        batches.append(x.astype(np.float32))
    return batches


def check_agreement(
    model: nn.Module,
    module: torch.nn.Module,
    forms: Sequence[Form],
    orders: Sequence[Order],
    like: torch.Tensor,
) -> None:
    graph = model.graph(tuple(form.shape for form in forms))
    try:
        found = model(*(x := _samples(graph, forms, varies_indices=True)))
    except IndexError:  # the module computes its indices
        found = model(*(x := _samples(graph, forms, varies_indices=False)))
    try:
        with torch.no_grad(), _WithoutNoise():
            outputs = tensors_in(
                module(*[form.tensor(part, like) for form, part in zip(forms, x, strict=True)])
            )
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"The module cannot run on a batch of {_SAMPLES} samples: {error}") from error
    for y, tensor, order in zip(found if graph.is_tuple else [found], outputs, orders, strict=True):
        wanted = numbers(tensor).transpose(order).ravel()
        counts = np.isfinite(wanted)
        tolerance = max(_TOLERANCE, 16 * torch.finfo(like.dtype).eps) * abs(wanted[counts]).max(initial=1)
        if not (
            y.size == wanted.size and counts.any() and abs(y.ravel() - wanted)[counts].max() <= tolerance
        ):
            raise ValueError(
                "The module computes something else than its calls say. Does it keep a state, depend on the "
                "length of a batch, change a view of a tensor in place, or give NaN?"
            )
