"""Functions in terms of simpler ones, for calls that no rule takes. They are recorded in turn."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as f

from sprat.export.reading.views import Unsupported
from sprat.export.torch.reading.sequences import attention_arguments


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    y = x if weight is None else x * weight
    return y if bias is None else y + bias


def _normalised(x: Any, axes: int, eps: float) -> Any:
    last = tuple(range(-axes, 0))
    centred = x - x.mean(last, keepdim=True)
    return centred * (centred.square().mean(last, keepdim=True) + eps).rsqrt()


def _group_norm(x: Any, groups: int, *, weight: Any, bias: Any, eps: float) -> Any:
    y = _normalised(x.unflatten(1, (groups, -1)), x.dim() - 1, eps).flatten(1, 2)
    return _affine(y.movedim(1, -1), weight, bias).movedim(-1, 1)


def _log_sum_exp(x: Any, dim: Any, keepdim: bool = False) -> Any:
    top = x.amax(dim, keepdim=True).detach()
    y = (x - top).exp().sum(dim, keepdim=True).log() + top
    return y if keepdim else y.squeeze(dim)


def _attention_weights(q: Any, k: Any, mask: Any, scale: Any = None) -> Any:
    scores = q @ k.transpose(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores.masked_fill(~mask, -1e30) if mask.dtype == torch.bool else scores + mask.clamp(-1e30)
    return scores.softmax(-1)


def _scaled_dot_product(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Any = None,
) -> Any:
    earlier = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool, device=query.device).tril()
    return _attention_weights(query, key, earlier if is_causal else attn_mask, scale) @ value


def _multi_head(*arguments: Any, **keywords: Any) -> Any:
    a = attention_arguments(*arguments, **keywords)
    if a.bias_k is not None or a.add_zero_attn or a.query.dim() != 3:
        raise Unsupported("has add_bias_kv or add_zero_attn, or takes other than a batch of sequences.")
    separate = a.q_proj_weight, a.k_proj_weight, a.v_proj_weight
    weights = separate if a.in_proj_weight is None else a.in_proj_weight.chunk(3)
    biases = [None] * 3 if a.in_proj_bias is None else a.in_proj_bias.chunk(3)
    q, k, v = (
        torch.unflatten(f.linear(x, weight, bias), -1, (a.num_heads, -1)).permute(1, 2, 0, 3)
        for x, weight, bias in zip((a.query, a.key, a.value), weights, biases, strict=True)
    )
    masks = [] if a.attn_mask is None else [a.attn_mask]
    masks += [] if a.key_padding_mask is None else [a.key_padding_mask[:, None, None]]
    shares = _attention_weights(q, k, sum(masks[1:], masks[0]) if masks else None)
    y = f.linear((shares @ v).permute(2, 0, 1, 3).flatten(2), a.out_proj_weight, a.out_proj_bias)
    return y, shares.mean(1) if a.average_attn_weights else shares


def _gru_cell(x: Any, h: Any, w: Any, u: Any, b: Any = None, c: Any = None) -> Any:
    (reset, update, new), (h_reset, h_update, h_new) = (
        f.linear(x, w, b).chunk(3, -1),
        f.linear(h, u, c).chunk(3, -1),
    )
    candidate = (new + (reset + h_reset).sigmoid() * h_new).tanh()
    return candidate + (update + h_update).sigmoid() * (h - candidate)


def _lstm_cell(x: Any, state: Any, w: Any, u: Any, b: Any = None, c: Any = None) -> Any:
    let_in, forget, new, let_out = (f.linear(x, w, b) + f.linear(state[0], u, c)).chunk(4, -1)
    cell = forget.sigmoid() * state[1] + let_in.sigmoid() * new.tanh()
    return let_out.sigmoid() * cell.tanh(), cell


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "addmm": lambda bias, a, b: a @ b + bias,
    "clamp_max": lambda x, max: x.clamp(max=max),
    "clamp_min": lambda x, min: x.clamp(min),
    "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
    "group_norm": _group_norm,
    "gru_cell": _gru_cell,
    "layer_norm": lambda x, shape, weight, bias, eps: _affine(_normalised(x, len(shape), eps), weight, bias),
    "linear": lambda input, weight, bias=None: _affine(input @ weight.T, None, bias),
    "logsumexp": _log_sum_exp,
    "lstm_cell": _lstm_cell,
    "multi_head_attention_forward": _multi_head,
    "normalize": lambda x, p, dim, eps, out: x / x.norm(p, dim, keepdim=True).clamp(eps),
    "one_hot": lambda x, num_classes: (x[..., None] == torch.arange(num_classes, device=x.device)).long(),
    "prelu": lambda x, weight: x.relu() - (-x).relu() * weight.reshape(-1, *[1] * (x.dim() - 2)),
    "scaled_dot_product_attention": _scaled_dot_product,
}
