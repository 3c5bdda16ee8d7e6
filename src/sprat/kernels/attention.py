"""Scaled dot-product attention, one head of one group of samples at a time.

Scores are kept as `[key, query, lane]`. The softmax then runs down the keys with the queries in
the lanes, and needs no sums across a register in any layout.
"""

import math

from sprat.compiler import I32, Tensor, each, grid, scratch, where
from sprat.kernels.matmul.product import matmul
from sprat.kernels.softmax import softmax, softmax_backward


def by_head(x: Tensor, parts: int, heads: int) -> Tensor:
    """x as [group, head, part, token, feature, lane]."""
    return x.reshape(*x.shape[:2], parts, heads, -1, x.shape[-1]).transpose(0, 3, 2, 1, 4, 5)


def _flat(scores: Tensor) -> Tensor:
    return scores.reshape(1, scores.shape[0], -1)


def _hide(scores: Tensor, mask: Tensor | None, causal: bool) -> None:
    for key, query, lane in each(scores.shape):
        score = scores[key, query, lane]
        if causal:
            score = where(key.astype(I32) <= query.astype(I32), score, -math.inf)
        scores[key, query, lane] = where(mask[key, lane].differs(0.0), score, -math.inf) if mask else score


def attention(y: Tensor, weights: Tensor | None, qkv: Tensor, mask: Tensor | None, causal: bool) -> None:
    """On views from `by_head`. `weights`, as [group, head, key, query, lane], keeps the softmax.

    `mask[group, key, lane]` is 0 for the keys that do not count.
    """
    groups, heads, _, tokens, features, width = y.shape
    for g, head in grid(groups, heads):
        q, k, v = (qkv.at(g, head, part) for part in range(3))
        p = weights.at(g, head) if weights else scratch(tokens, tokens, width)
        matmul("kdl,qdl->kql", p, k, q)
        if masked := bool(mask or causal):
            _hide(p, mask and mask.at(g), causal)
        softmax(_flat(p), _flat(p), features**-0.5, masked)
        matmul("kql,kdl->qdl", y.at(g, head, 0), p, v)


def attention_backward(dqkv: Tensor, dy: Tensor, weights: Tensor, qkv: Tensor) -> None:
    for g, head in grid(*dy.shape[:2]):
        q, k, v = (qkv.at(g, head, part) for part in range(3))
        dq, dk, dv = (dqkv.at(g, head, part) for part in range(3))
        p, d = weights.at(g, head), dy.at(g, head, 0)
        dp = scratch(*p.shape)
        matmul("kql,qdl->kdl", dv, p, d)
        matmul("kdl,qdl->kql", dp, v, d)
        softmax_backward(_flat(dp), _flat(p), d.shape[1] ** -0.5)
        matmul("kql,kdl->qdl", dq, dp, k)
        matmul("kql,qdl->kdl", dk, dp, q)
