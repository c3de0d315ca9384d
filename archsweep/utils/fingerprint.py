"""A fast hash of settings."""

import hashlib
from pathlib import Path

import numpy as np

from archsweep.utils.state_digest import compute_state_digest

_PLAIN_TYPES = str, int, float, complex, bytes, type(None), range, slice, np.generic


def compute_digest(*values: object) -> str:
    """Hash the settings `values`. A path counts by its name, and any other object by its state.

    The digest of a builder's settings seeds its initial weights, so it must never change.
    """
    return hashlib.sha256(repr(_to_plain_value(values)).encode()).hexdigest()[:16]


def _to_plain_value(value: object) -> object:
    if isinstance(value, _PLAIN_TYPES):
        return value
    if isinstance(value, list | tuple):
        return [item if isinstance(item, _PLAIN_TYPES) else _to_plain_value(item) for item in value]
    if isinstance(value, dict):
        return [(_to_plain_value(key), _to_plain_value(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(repr(_to_plain_value(item)) for item in value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return value.name if isinstance(value, Path) else compute_state_digest(value)
