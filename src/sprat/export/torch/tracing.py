"""A module with a `forward` of its own, rewritten as a Sequential of PyTorch's modules."""

from collections.abc import Callable
from typing import Any

from torch import fx
from torch import nn as t

from sprat.export.torch import modules as own

Trunks = dict[fx.Node, list[fx.Node]]


def _reshape(*shape: Any) -> t.Module:
    """Only `x.view(len(x), -1)` and its like. The check against the module finds out any other use."""
    if len(shape[0] if isinstance(shape[0], tuple | list) else shape) != 2:
        raise TypeError
    return t.Flatten()


def _mean(dim: Any, keepdim: bool = False) -> t.Module:
    axes = sorted(dim) if isinstance(dim, tuple | list) else [dim]
    if axes not in ([2], [-1], [2, 3], [-2, -1]):
        raise TypeError
    return (t.AdaptiveAvgPool1d, t.AdaptiveAvgPool2d)[len(axes) - 1](1)


def _permute(*order: Any) -> t.Module:
    """Only that which puts the input's channels first."""
    axes = list(order[0] if isinstance(order[0], tuple | list) else order)
    if axes not in ([0, 2, 1], [0, 3, 1, 2]):
        raise TypeError
    return own.ChannelsFirst(len(axes) - 2)


# Functions and tensor methods, each with what makes a module from its arguments after the first.
_CALLS: dict[str, Callable[..., t.Module]] = {
    "adaptive_avg_pool1d": t.AdaptiveAvgPool1d,
    "adaptive_avg_pool2d": t.AdaptiveAvgPool2d,
    "avg_pool1d": t.AvgPool1d,
    "avg_pool2d": t.AvgPool2d,
    "contiguous": t.Identity,
    "dropout": lambda p=0.5, training=True, inplace=False: t.Dropout(p),
    "flatten": lambda start_dim=0, end_dim=-1: t.Flatten(start_dim, end_dim),
    "gelu": t.GELU,
    "leaky_relu": t.LeakyReLU,
    "log_softmax": lambda *_, **__: t.LogSoftmax(),
    "max_pool1d": t.MaxPool1d,
    "max_pool2d": t.MaxPool2d,
    "mean": _mean,
    "permute": _permute,
    "relu": t.ReLU,
    "reshape": _reshape,
    "sigmoid": t.Sigmoid,
    "silu": t.SiLU,
    "softmax": lambda dim=None, **_: t.Softmax(dim),
    "squeeze": lambda dim=None: t.Identity(),
    "tanh": t.Tanh,
    "transpose": lambda dim0, dim1: _permute(0, max(dim0 % 3, dim1 % 3), min(dim0 % 3, dim1 % 3)),
    "view": _reshape,
}


def has_own_forward(module: t.Module) -> bool:
    home = type(module).__module__
    return not home.startswith("torch.") and home != own.__name__


def traced(module: t.Module) -> t.Sequential:
    """Raises NotImplementedError, with the cause, unless it is a chain of steps with residual sums."""
    try:
        graph = fx.Tracer().trace(module)
    except Exception as error:  # whatever the user's forward raises
        raise NotImplementedError(f"has a forward that torch.fx cannot trace: {error}") from error
    (result,) = list(graph.nodes)[-1].args
    return _chain(module, _trunks(graph), result, next(iter(graph.nodes)))


def _sources(node: fx.Node) -> list[Any]:
    """The tensors that a step reads: two for a sum."""
    return list(node.args[: 2 if _name(node) in ("add", "iadd") else 1])


def _name(node: fx.Node) -> str:
    return "" if node.op == "call_module" else str(getattr(node.target, "__name__", node.target))


def _trunks(graph: fx.Graph) -> Trunks:
    """For each node, itself and the earlier ones that all its sources come through, latest first."""
    trunks: Trunks = {}
    for node in graph.nodes:
        paths = [trunks[source] if isinstance(source, fx.Node) else [] for source in _sources(node)] or [[]]
        trunks[node] = [node, *filter(set(paths[-1]).__contains__, paths[0])]
    return trunks


def _chain(root: t.Module, trunks: Trunks, end: Any, start: fx.Node) -> t.Sequential:
    if not isinstance(end, fx.Node) or start not in (trunk := trunks[end]):
        raise NotImplementedError("is not a chain of layers and residual sums with one input and one output.")
    steps = [_step(root, trunks, node) for node in trunk[: trunk.index(start)]]
    return t.Sequential(*reversed(steps))


def _step(root: t.Module, trunks: Trunks, node: fx.Node) -> t.Module:
    if node.op == "call_module":
        return root.get_submodule(str(node.target))
    if len(sources := _sources(node)) == 2:
        return own.Residual(*(_chain(root, trunks, source, trunks[node][1]) for source in sources))
    try:
        made = _CALLS[_name(node)](*node.args[1:], **node.kwargs)
    except (KeyError, TypeError):
        made = None
    if made is None or (not isinstance(made, t.Flatten) and len(node.all_input_nodes) > 1):
        raise NotImplementedError(f"calls {_name(node)} in a way that no Sprat layer stands for.")
    return made
