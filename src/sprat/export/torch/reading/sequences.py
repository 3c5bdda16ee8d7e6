"""The rules for recurrent layers and attention."""

import inspect
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from sprat import nn
from sprat.export.reading.states import last_state
from sprat.export.reading.steps import Step, outputs_first
from sprat.export.reading.views import BATCH, Unsupported, View, then
from sprat.export.torch.reading.recorder import RULES, Recorder, rule


def _sequence(r: Recorder, x: Any, batch_first: bool) -> tuple[View, tuple[int, int, int]]:
    view = r.view(x)
    if view.rank != 3:
        raise Unsupported(f"takes samples of (time, features), but receives {view.rank - 1} axes.")
    if not batch_first:
        r.expect(view, time_first=True)
    return view, (0, 1, 2) if batch_first else (1, 0, 2)


def _recurrent(kind: Any, r: Recorder, y: Any, x: Any, state: Any, tensors: Any, *settings: Any) -> Any:
    has_biases, depth, dropout, _, bidirectional, batch_first = settings
    view, order = _sequence(r, x, batch_first)
    if any(r.varies(part) or part.any() for part in ([state] if torch.is_tensor(state) else state)):
        raise Unsupported("starts from a given state, but Sprat's layer starts from zeros.")
    names = ["weight", "recurrent_weight", "bias", "recurrent_bias"]
    names += [f"reverse_{name}" for name in names] * bidirectional
    given = [name for name in names if has_biases or name.endswith("weight")]
    if len(tensors) != depth * len(given):
        raise Unsupported("has a proj_size, which Sprat's layer lacks.")
    step, lasts, hidden = view.arranged(order), [], y[1].shape[-1]
    for start in range(0, len(tensors), len(given)):
        layer = kind(step.note.shape[-1], hidden, sequence=True, bidirectional=bidirectional)
        own = dict(zip(given, tensors[start:], strict=False))
        for name in set(names) - set(own):
            layer._declared[name].array[...] = 0
        layer = r.filled(layer, {name: (tensor, outputs_first(tensor.dim())) for name, tensor in own.items()})
        step = then(layer, then(nn.Dropout(dropout), step) if start and dropout else step)
        lasts.append(then(last_state, step))
    cells = Unsupported("uses an LSTM's last cell state, which Sprat's layer does not give.")
    return View.of(step, y[0].shape, order, origin=view.origin), _stacked(lasts, y[1].shape), cells


def _stacked(lasts: Sequence[Step], shape: Sequence[int]) -> View:
    """`(layers * directions, batch, hidden)`. Its parts spare a model the states that it does not use."""
    hidden = shape[-1]
    every = lasts[0] if len(lasts) == 1 else then(lambda *x: np.hstack(x), *lasts)
    parts = [
        step if step.note.shape[1] == hidden else then(lambda x, k=k: x[:, k : k + hidden], step)
        for step in lasts
        for k in range(0, step.note.shape[1], hidden)
    ]
    return View.of(every, shape, (1, 0, 2)).knowing(
        parts=[View.of(x, (BATCH, hidden), (0, 1)) for x in parts]
    )


RULES["gru"] = lambda *arguments: _recurrent(nn.GRU, *arguments)
RULES["lstm"] = lambda *arguments: _recurrent(nn.LSTM, *arguments)


def attention_arguments(*arguments: Any, **keywords: Any) -> Any:
    bound = inspect.signature(torch.nn.functional.multi_head_attention_forward).bind(*arguments, **keywords)
    bound.apply_defaults()
    return SimpleNamespace(**bound.arguments)


NO_WEIGHTS = Unsupported(
    "uses the weights that MultiheadAttention returns, which Sprat's layer keeps inside."
)


@rule("multi_head_attention_forward")
def _attention(r: Recorder, y: Any, *arguments: Any, **keywords: Any) -> Any:
    """Masks have become 0 for a key that counts, and minus infinity for others."""
    a = attention_arguments(*arguments, **keywords)
    (view, order), mask = _sequence(r, a.query, batch_first=False), a.attn_mask
    if a.key is not a.query or a.value is not a.query or a.in_proj_weight is None:
        raise Unsupported("attends to another sequence.")
    later = torch.full((len(a.query),) * 2, -np.inf).triu(1)
    if mask is not None and (r.varies(mask) or not torch.equal(mask.float().cpu(), later)):
        raise Unsupported("has an attn_mask that is not the causal one.")
    if a.bias_k is not None or a.add_zero_attn:
        raise Unsupported("has add_bias_kv or add_zero_attn, which Sprat's layer lacks.")
    steps = [view.arranged(order)]
    if a.key_padding_mask is not None:
        steps.append(then(lambda x: x == 0, r.view(a.key_padding_mask).arranged((0, 1))))
    tensors = a.in_proj_weight, a.in_proj_bias, a.out_proj_weight, a.out_proj_bias
    layer = nn.Attention(view.shape[-1], a.num_heads, causal=mask is not None)
    orders = [(1, 0), (0,)] * 2
    layer = r.filled(layer, dict(zip(layer._declared, zip(tensors, orders, strict=True), strict=True)))
    return View.of(then(layer, *steps), y[0].shape, order, origin=view.origin), NO_WEIGHTS
