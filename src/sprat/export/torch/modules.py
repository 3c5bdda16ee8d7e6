"""The PyTorch modules that `to_torch` needs beyond those of `torch.nn`. Pickles name them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module, Parameter, Sequential
from torch.nn import functional as f

from sprat.export.reading.steps import Order, Step, between, unique


def _attention(qkv: Tensor, mask: Tensor | None = None, *, heads: int, causal: bool) -> Tensor:
    q, k, v = torch.unflatten(qkv, -1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    seen = None if mask is None else (mask != 0)[:, None, None]
    if seen is not None and causal:
        seen = seen & seen.new_ones(q.shape[2], q.shape[2]).tril()
    y = f.scaled_dot_product_attention(q, k, v, seen, is_causal=causal and seen is None)
    return y.transpose(1, 2).flatten(2)


def _check_index(x: Tensor, count: int) -> Tensor:
    """An embedding raises an error for an index out of range, and also for a negative one."""
    return f.embedding(x.long(), torch.arange(count, dtype=x.dtype, device=x.device)[:, None])[..., 0]


def _slice(x: Tensor, axis: int, start: int, count: int, step: int) -> Tensor:
    """PyTorch's slices cannot step back."""
    ends = start, start + (count - 1) * step
    picked = x[(*[slice(None)] * axis, slice(min(ends), max(ends) + 1, abs(step)))]
    return picked if step > 0 else picked.flip(axis)


def _spectrum(
    x: Tensor,
    window: Tensor,
    bands: Tensor | None = None,
    cosines: Tensor | None = None,
    *,
    hop: int,
    floor: float,
) -> Tensor:
    y: Tensor = torch.view_as_real(torch.fft.rfft(x.unfold(1, len(window), hop) * window)).square().sum(-1)
    y = y if bands is None else torch.log(f.linear(y, bands) + floor)
    return (y if cosines is None else f.linear(y, cosines)).transpose(2, 3).flatten(2)


def _as_numbers(compare: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: compare(a, b).to(a.dtype)


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "attention": _attention,
    "broadcast": lambda x, batch=None, *, shape: x.expand(
        shape if batch is None else (batch.shape[0], *shape)
    ),
    "check_index": _check_index,
    "concatenate": lambda *parts, dim: torch.cat(parts, dim),
    "einsum": lambda a, b, equation: torch.einsum(equation, a, b),
    "equal": _as_numbers(torch.eq),
    "long": lambda x: x.long(),
    "look_up": lambda indices, table: table[indices],
    "pad": lambda x, widths: f.pad(x, widths),
    "power": torch.pow,
    "reshape": lambda x, shape, batched: x.reshape((*x.shape[:batched], *shape)),
    "slice": _slice,
    "spectrum": _spectrum,
    "stop_gradient": torch.detach,
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    **{
        name: _as_numbers(getattr(torch, name))
        for name in ("less", "less_equal", "greater", "greater_equal", "not_equal")
    },
}


class Call(Module):
    """A function above or else PyTorch's own, by name so that it can be pickled."""

    def __init__(self, function: str, **settings: Any) -> None:
        super().__init__()
        self.function, self.settings = function, settings

    def forward(self, *inputs: Tensor) -> Tensor:
        function = _FUNCTIONS.get(self.function) or getattr(torch, self.function)
        return function(*inputs, **self.settings)

    def extra_repr(self) -> str:
        return ", ".join([self.function, *[f"{name}={value!r}" for name, value in self.settings.items()]])


class ChannelsFirst(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(-1, 1)


class ChannelsLast(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1)


class Noise(Module):
    def forward(self, like: Tensor) -> Tensor:
        return torch.randn_like(like) if self.training else torch.zeros_like(like)


class FrozenBatchNorm(Sequential):
    """Keeps its statistics in training too, as a frozen batch norm does in Sprat."""

    def train(self, mode: bool = True) -> "FrozenBatchNorm":
        return super().train(False)


class Recurrent(Module):
    """A GRU's or LSTM's states: every step's, or the last of each direction side by side."""

    def __init__(self, rnn: torch.nn.RNNBase, sequence: bool) -> None:
        super().__init__()
        self.rnn, self.sequence = rnn, sequence

    def forward(self, x: Tensor) -> Any:
        states, last = self.rnn(x)
        if self.sequence:
            return states
        return (last[0] if isinstance(last, tuple) else last).transpose(0, 1).flatten(1)


def check_shapes(module: Any, inputs: Any) -> None:
    """A hook for a module that has lengths written into it, and would give wrong values for others."""
    given, (wanted, _) = _unpacked(inputs), module.sprat_shapes
    found = tuple(tuple(x.shape[1:]) for x in given)
    if len(found) == len(wanted) and found != wanted:
        raise ValueError(
            f"The module was made for samples of the shapes {wanted}, not {found}. "
            "For others, set the model's input_shape and call to_torch again."
        )


def _unpacked(inputs: Sequence[Any]) -> Sequence[Tensor]:
    """Several inputs may come as one tuple."""
    return inputs[0] if len(inputs) == 1 and isinstance(inputs[0], tuple | list) else inputs


class Origin(NamedTuple):
    """The built-in layer that a `Graph` was made from, so that `from_torch` can make it again."""

    description: dict[str, Any]
    weights: dict[str, tuple[str, Order]]  # for each of the layer's, its name in the graph
    outline: str


class Graph(Module):
    """Calls its submodules in turn, each on earlier values. Several inputs may come as a tuple."""

    origin: Origin | None = None

    def __init__(self, inputs: Sequence[Step], outputs: Sequence[Step], is_tuple: bool = False) -> None:
        super().__init__()
        steps = between(inputs, outputs)
        places = {step: place for place, step in enumerate([*inputs, *steps])}
        self.n_inputs, self.outputs, self.is_tuple = len(inputs), [places[y] for y in outputs], is_tuple
        self.steps: list[tuple[str, list[int]]] = []
        names: dict[int, str] = {}
        for step in steps:
            if id(action := step.action) not in names:
                names[id(action)] = name = unique(step.note, lambda name: hasattr(self, name))
                if isinstance(action, Module | Parameter):
                    setattr(self, name, action)
                else:
                    self.register_buffer(name, action)
            self.steps.append((names[id(action)], [places[x] for x in step.inputs]))

    def forward(self, *inputs: Any) -> Any:
        given = _unpacked(inputs)
        if len(given) != self.n_inputs:
            raise TypeError(f"The module takes {self.n_inputs} inputs, but receives {len(given)}.")
        values = [x if x.is_floating_point() else x.float() for x in given]
        for name, places in self.steps:
            member = getattr(self, name)
            values.append(member if isinstance(member, Tensor) else member(*[values[k] for k in places]))
        outputs = tuple(values[place] for place in self.outputs)
        return outputs if self.is_tuple else outputs[0]

    def outline(self) -> str:
        """All that it computes with, but for the values of its parameters."""
        shapes = [(name, tuple(tensor.shape)) for name, tensor in self.named_parameters()]
        return str([self, shapes, [buffer.tolist() for buffer in self.buffers()]])
