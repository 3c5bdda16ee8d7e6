"""Running a module, and handing each call of a PyTorch function to its rule."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from sprat import ops
from sprat.export.reading.views import MixesSamples, Unsupported, View, then
from sprat.export.torch import modules as own
from sprat.export.torch.reading import arithmetic, arranging  # noqa: F401 (their rules)
from sprat.export.torch.reading.decompositions import DECOMPOSITIONS
from sprat.export.torch.reading.layers import POSITIONS
from sprat.export.torch.reading.recorder import RULES, Recorder
from sprat.export.torch.reading.sequences import attention_arguments
from sprat.graph.tracing import symbol
from sprat.nn.description import build

_READ_VALUES = {
    "bool__",
    "int__",
    "float__",
    "index__",
    "array__",
    "item",
    "tolist",
    "numpy",
    "equal",
    "allclose",
}
_READ_SHAPES = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "new_tensor"}
_DRAWS = {"rand", "randn", "randint", "normal", "bernoulli", "uniform"}
_DTYPES = {  # the place and the type of an argument that cannot be a float
    "embedding": (0, torch.long),
    "gather": (2, torch.long),
    "one_hot": (0, torch.long),
    "getitem": (1, torch.long),
    "masked_fill": (1, torch.bool),
    **dict.fromkeys(("where", "invert", "and", "or"), (0, torch.bool)),
}


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple | dict):
        return [
            x for item in (value.values() if isinstance(value, dict) else value) for x in tensors_in(item)
        ]
    return [value] if isinstance(value, torch.Tensor) else []


def _lacking(name: str) -> Unsupported:
    return Unsupported(f"calls {name}, which Sprat lacks. docs/importing.md lists what it takes.")


@contextmanager
def predicting(module: torch.nn.Module) -> Iterator[None]:
    """In eval mode, without the fused transformer that hides its steps, and leaving no trace."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        for inner in module.modules():
            stack.callback(setattr, inner, "training", inner.training)
        torch.backends.mha.set_fastpath_enabled(False)
        module.eval()
        yield


class Recording(TorchFunctionMode):
    def __init__(self, module: torch.nn.Module, recorder: Recorder) -> None:
        super().__init__()
        self._r, self._paths = recorder, {inner: path for path, inner in module.named_modules()}
        self._running, self._whole = [module], None  # the latter is a module that is taken as one step
        self._merged: dict[int, torch.Tensor] = {}

    def run(self, inputs: Sequence[torch.Tensor]) -> Any:
        with ExitStack() as stack:
            for inner in self._paths:
                stack.enter_context(inner.register_forward_pre_hook(self._enter))
                stack.enter_context(inner.register_forward_hook(self._leave, prepend=True))
            with self:
                return self._running[0](*inputs)

    @property
    def place(self) -> str:
        """How messages name the module that is running."""
        module = self._running[-1]
        return (
            f"{'Module ' + path if (path := self._paths[module]) else 'The module'} ({type(module).__name__})"
        )

    def _enter(self, module: Any, inputs: Any) -> None:
        self._running.append(module)
        is_layer = (
            isinstance(module, own.Graph) and module.origin and module.origin.outline == module.outline()
        )
        if not self._whole and (is_layer or isinstance(module, own.Noise)):
            self._whole = module
        self._r.path = self._paths[module]

    def _leave(self, module: Any, inputs: Any, y: Any) -> Any:
        if module is self._whole:
            self._r.path, y = self._paths[module], y.clone()
            self._r.keep(y, self._as_one_step(module, [self._r.view(x) for x in inputs], y))
            self._whole = None
        self._running.pop()
        self._r.path = self._paths[self._running[-1]]
        return y

    def _as_one_step(self, module: Any, views: list[View], y: Any) -> View:
        if isinstance(module, own.Noise):
            return views[0].mapped(ops.noise_like)
        weights = {
            name: (module.get_parameter(path), order) for name, (path, order) in module.origin.weights.items()
        }
        layer = self._r.filled(build(module.origin.description, {}), weights)
        steps = [view.arranged(range(view.rank)) for view in views]
        return View.of(then(layer, *steps), y.shape, range(y.dim()))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        r, keywords = self._r, kwargs or {}
        spelled = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        name = spelled.strip("_")
        if name in _DRAWS:
            raise Unsupported(f"calls {name}. For noise, Sprat has what torch.randn_like gives.")
        if self._whole or name in _READ_SHAPES or not any(map(r.varies, tensors_in([args, keywords]))):
            return func(*args, **keywords)
        if spelled.lstrip("_") in _READ_VALUES:
            raise Unsupported("branches on a tensor's values, or takes them out of it. Use torch.where.")
        if name == "setitem" or keywords.get("out") is not None:
            raise Unsupported("writes into a tensor. Use torch.cat or torch.where.")
        if name == "weight_norm":  # it becomes the plain weight that it stands for
            weight = self._merged.setdefault(id(args[0]), func(*args, **keywords))
            r.names.setdefault(id(weight), r.names[id(args[0])])
            return weight
        if not args:
            args = (keywords.pop(next(iter(keywords))),)
        self._check_forms(name, args, keywords)
        in_place = keywords.get("inplace") or (spelled.endswith("_") and not spelled.endswith("__"))
        try:
            y = func(args[0].clone() if in_place else args[0], *args[1:], **keywords)
        except RuntimeError:
            if name in RULES or name in DECOMPOSITIONS:
                raise
            raise _lacking(name) from None  # no other form of input would help
        if not tensors_in(y):
            return y
        y = y.clone() if y is args[0] else y  # as from dropout, whose input may have other readers
        result = self._recorded(name, y, args, keywords)
        if in_place:
            r.keep(args[0], r.view(result))
        return args[0] if in_place else result

    def _check_forms(self, name: str, args: Any, keywords: Any) -> None:
        """Before the call, which would fail on an input of the wrong form."""
        r, x = self._r, args[0]
        place, dtype = _DTYPES.get(name, (len(args), torch.bool))
        if place < len(args):
            r.expect_dtype(args[place], dtype)
        if name == "multi_head_attention_forward":
            mask = attention_arguments(*args, **keywords).key_padding_mask
            r.expect(r.view(x), time_first=True)
            if mask is not None and r.view(mask).step in r.inputs:
                r.expect_dtype(mask, torch.bool)
        if name in POSITIONS or name in ("batch_norm", "group_norm", "interpolate"):
            positions, view = POSITIONS.get(name, x.dim() - 2), r.view(x)
            shape = () if view.origin is None else r.forms[view.origin].shape
            if positions and x.dim() == len(shape) + 1 and len(shape) - positions in (0, 1):
                r.expect_channels_first(view, positions)
            if x.dim() != positions + 2:
                raise Unsupported(f"takes samples of {positions + 1} axes, but receives {x.dim() - 1}.")

    def _recorded(self, name: str, y: Any, args: Any, keywords: Any) -> Any:
        try:
            if name not in RULES:
                raise _lacking(name)
            views = RULES[name](self._r, y, *args, **keywords)
        except (MixesSamples, symbol.MixesSamples):
            raise MixesSamples from None
        except Unsupported:
            if name not in DECOMPOSITIONS:
                raise
            with self:
                return DECOMPOSITIONS[name](*args, **keywords)
        except (TypeError, ValueError) as error:
            raise Unsupported(f"calls {name} in a way that Sprat cannot follow: {error}") from error
        for tensor, view in zip(tensors_in(y), [views] if isinstance(views, View) else views, strict=False):
            self._r.keep(tensor, view)
        return y
