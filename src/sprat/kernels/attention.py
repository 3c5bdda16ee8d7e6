"""Scaled dot-product attention, one head of one group of samples at a time.

Scores are kept as `[key, query, lane]`. The softmax then runs down the keys with the queries in
the lanes, and needs no sums across a register in any layout.
"""

import math
from itertools import pairwise

from sprat.compiler import I32, Tensor, Value, current, each, grid, round_up, scratch, where
from sprat.kernels.matmul.product import accumulate, assign, matmul
from sprat.kernels.softmax import softmax


def by_head(x: Tensor, parts: int, heads: int) -> Tensor:
    """x as [group, head, part, token, feature, lane]."""
    return x.reshape(*x.shape[:2], parts, heads, -1, x.shape[-1]).transpose(0, 3, 2, 1, 4, 5)


def _flat(scores: Tensor) -> Tensor:
    return scores.reshape(1, scores.shape[0], -1)


def _query_blocks(tokens: int, causal: bool) -> list[tuple[slice, slice]]:
    """Queries with the keys that they see, from the last. Each block is more code, so a chip has one."""
    size = round_up(-(-tokens // 4), 16) if causal and not current().target.is_chip else tokens
    stops = [min(start + size, tokens) for start in range(0, tokens, size)]
    return [(slice(start, stop), slice(stop)) for start, stop in pairwise([0, *stops])][::-1]


def _block(scores: Tensor, queries: slice) -> Tensor:
    """Dense, in the memory that the rows of these numbers would take."""
    rows = scores.at(queries).reshape(scores.shape[0], -1, scores.shape[2])
    return rows.at(slice(queries.stop))


def _hide(scores: Tensor, mask: Tensor | None, causal: bool) -> None:
    first_query = scores.shape[0] - scores.shape[1]
    for key, query, lane in each(scores.shape):
        score = scores[key, query, lane]
        if causal:
            score = where(key.astype(I32) <= (query + first_query).astype(I32), score, -math.inf)
        scores[key, query, lane] = where(mask[key, lane].differs(0.0), score, -math.inf) if mask else score


def attention(y: Tensor, weights: Tensor | None, qkv: Tensor, mask: Tensor | None, causal: bool) -> None:
    """On views from `by_head`. `weights`, as [group, head, key, query, lane], keeps the softmax.

    `mask[group, key, lane]` is 0 for the keys that do not count.
    """
    groups, heads, _, tokens, features, width = y.shape
    for g, head in grid(groups, heads):
        q, k, v = (qkv.at(g, head, part) for part in range(3))
        scores = weights.at(g, head) if weights else scratch(tokens, tokens, width)
        for queries, keys in _query_blocks(tokens, causal):
            p = _block(scores, queries)
            matmul("kdl,qdl->kql", p, k.at(keys), q.at(queries))
            if masked := bool(mask or causal):
                _hide(p, mask and mask.at(g), causal)
            softmax(_flat(p), _flat(p), features**-0.5, masked)
            matmul("kql,kdl->qdl", y.at(g, head, 0, queries), p, v.at(keys))


def attention_backward(
    dqkv: Tensor, dy: Tensor, y: Tensor, weights: Tensor, qkv: Tensor, causal: bool
) -> None:
    """The softmax's gradient needs each query's slopes averaged by p, which is the shorter sum dy . y."""
    scale = dy.shape[-2] ** -0.5

    def through_softmax(slope: Value, dp: Tensor, p: Tensor, mean: Tensor) -> None:
        dp.value = (slope - mean.value) * (p.value * scale)

    for g, head in grid(*dy.shape[:2]):
        q, k, v = (qkv.at(g, head, part) for part in range(3))
        dq, dk, dv = (dqkv.at(g, head, part) for part in range(3))
        slopes = scratch(*weights.shape[2:])
        for number, (queries, keys) in enumerate(_query_blocks(q.shape[0], causal)):
            p, dp = _block(weights.at(g, head), queries), _block(slopes, queries)
            d, store = dy.at(g, head, 0, queries), accumulate if number else assign
            means = scratch(*p.shape[1:])
            matmul("qdl,qdl->ql", means, d, y.at(g, head, 0, queries))
            matmul("kdl,qdl->kql", [dp, p, means], v.at(keys), d, through_softmax)
            matmul("kql,qdl->kdl", dv.at(keys), p, d, store)
            matmul("kql,kdl->qdl", dq.at(queries), dp, k.at(keys))
            matmul("kql,qdl->kdl", dk.at(keys), dp, q.at(queries), store)
