"""How far two pictures differ once one is laid over the other, whatever their size, light and colour."""

import functools
import itertools

import numpy as np

from sprat.arrays import Array

SIDE = 16
_COARSE = 8
_SHIFT = 1.5  # pixels of a thumbnail, from which aligning finds its way
_ROUNDS = 3
_DAMPING = np.array([20, 20, 1, 20, 20, 1, 1, 1], np.float32)  # of the map, the gain and the offset
_PLACES = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_GRID = np.stack([*np.meshgrid(_PLACES, _PLACES, indexing="ij"), np.ones((SIDE, SIDE), np.float32)]).reshape(
    3, -1
)
# Borders count less, since turning and cropping change them most.
_WINDOW = np.outer(*[np.cos(_PLACES * np.pi / SIDE) ** 0.5] * 2).ravel()


def _poses() -> Array:
    """Maps from a place to where it is read: the 8 turns and mirrorings, then shifts of the first two."""
    mirrorings = [np.diag(signs) for signs in itertools.product((1, -1), repeat=2)]
    turns = mirrorings + [mirroring[::-1] for mirroring in mirrorings]
    shifts = [shift for shift in itertools.product((0, -_SHIFT, _SHIFT), repeat=2) if any(shift)]
    poses = [(turn, (0, 0)) for turn in turns] + list(itertools.product(turns[:2], shifts))
    return np.array([np.column_stack(pose) for pose in poses], np.float32)


_POSES = _poses()


@functools.cache
def _blur(before: int, after: int, width: float) -> Array:
    """A matrix that resizes one axis, with a Gaussian whose width is in the coarser of the two pixels."""
    apart = (np.arange(after)[:, None] + 0.5) / after - (np.arange(before) + 0.5) / before
    weights = np.exp(-0.5 * (apart * min(before, after) / width) ** 2)
    weights[weights < 1e-6] = 0  # tiny floats are slow
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _resized(x: Array, side: int, width: float) -> Array:
    return np.asarray(_blur(x.shape[-2], side, width) @ x @ _blur(x.shape[-1], side, width).T)


def _unit(x: Array) -> Array:
    return np.asarray(x / (np.sqrt(np.einsum("...d,...d", x, x))[..., None] + np.float32(1e-3)))


def thumbnails(images: Array) -> Array:
    """Grey, with a mean of 0 and a spread of 1."""
    count, height, width = images.shape[:3]
    channels = images[0, 0, 0].size
    rows = _blur(height, SIDE, 0.5) @ images.reshape(count, height, -1).astype(np.float32)
    across = _blur(width, SIDE, 0.5).T.repeat(channels, 0)  # which adds up the colours too
    small = (rows.reshape(count * SIDE, -1) @ across).reshape(count, -1)
    floor = 1e-4 * abs(small).max(1, keepdims=True) + 1e-30  # a blank picture stays blank
    small -= small.mean(1, keepdims=True)
    return np.asarray(small / (small.std(1, keepdims=True) + floor)).reshape(count, SIDE, SIDE)


def _read(pictures: Array, poses: Array) -> Array:
    """Each flat picture where its pose `[2, 3]` says, between its pixels, and at its edge beyond it."""
    places = ((poses.reshape(-1, 3) @ _GRID).reshape(-1, 2, SIDE**2) - _PLACES[0]).clip(0, SIDE - 1.001)
    whole = np.floor(places)
    down, right = (places - whole).swapaxes(0, 1)
    at = (whole[:, 0] * SIDE + whole[:, 1]).astype(np.intp) + np.arange(len(poses))[:, None] * SIDE**2
    a, b, c, d = (pictures.ravel()[offset:].take(at) for offset in (0, 1, SIDE, SIDE + 1))
    top = a + right * (b - a)
    return np.asarray(top + down * (c + right * (d - c) - top))


@functools.cache
def _filters() -> tuple[Array, Array]:
    """Matrices from a flat thumbnail to its detail, and for each pose to its coarse form."""
    pixels = np.eye(SIDE**2, dtype=np.float32).reshape(-1, SIDE, SIDE)
    detail = (_resized(pixels, SIDE, 0.5) - _resized(pixels, SIDE, 1.5)).reshape(SIDE**2, -1) * _WINDOW
    outline = _resized((pixels - _resized(pixels, SIDE, 3)) * _WINDOW.reshape(SIDE, SIDE), _COARSE, 0.5)
    moves = [_read(pixels, np.tile(pose, (SIDE**2, 1, 1))) for pose in _POSES]
    return detail, np.array(moves) @ outline.reshape(SIDE**2, -1)


def posed(pictures: Array, count: int = len(_POSES)) -> Array:
    """`[pose, picture, value]`. The product of two says how alike they look. The first pose is as it is."""
    return _unit(pictures.reshape(len(pictures), -1).astype(np.float32) @ _filters()[1][:count])


def distances(pictures: Array, others: Array, poses: Array) -> Array:
    """From each picture, in the given poses at first, to each of its `others`: 0 if equal, 1 if unrelated.

    Gauss-Newton steps fit an affine map, with the slopes of the picture that stays in place.
    """
    moving = pictures.astype(np.float32).repeat(others.shape[1], 0)
    fixed, maps = others.astype(np.float32).reshape(-1, SIDE, SIDE), _POSES[poses.ravel()]
    slopes = np.stack(np.gradient(fixed, axis=(1, 2)), 1).reshape(len(fixed), 2, 1, -1)
    flat = fixed.reshape(len(fixed), 1, -1)
    terms = (
        np.concatenate([(slopes * _GRID).reshape(len(fixed), 6, -1), flat, np.ones_like(flat)], 1) * _WINDOW
    )
    inverse = np.linalg.inv(terms @ terms.swapaxes(1, 2) + np.diag(_DAMPING))
    wanted, best = _unit(flat[:, 0] @ _filters()[0]), np.zeros(len(fixed), np.float32)
    for step in range(_ROUNDS + 1):
        seen = _read(moving, maps)
        best = np.maximum(best, np.einsum("nd,nd->n", _unit(seen @ _filters()[0]), wanted))
        if step < _ROUNDS:
            change = (inverse @ (terms @ (seen * _WINDOW)[..., None]))[..., 0]
            maps = maps - maps[..., :2] @ (change[:, :6] / change[:, 6:7].clip(0.5)).reshape(-1, 2, 3)
    return np.asarray(np.sqrt((1 - best).clip(0))).reshape(poses.shape)
