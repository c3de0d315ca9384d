"""Keras' default initializers in NumPy, so that initial weights need no Keras model."""

import numpy as np

from archsweep import Array


def draw_glorot_uniform(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """Draw a Glorot-uniform kernel of `shape` from `rng`."""
    bound = np.sqrt(6 / sum(shape))
    return rng.uniform(-bound, bound, shape)


def draw_orthogonal(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    """Draw a matrix with orthonormal rows from `rng`. Requires `shape[0] <= shape[1]`."""
    q, r = np.linalg.qr(rng.normal(size=shape[::-1]))
    return (q * np.sign(np.diag(r))).T
