"""Hash the content of a table's sources, without parsing them."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from archsweep import InputError

from .arrays import convert_arrays


def compute_source_digest(source: object) -> str:
    """Return the SHA-256 of `source`: a file's path, a dict of arrays or a DataFrame."""
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{source}: cannot be read: {error.strerror}") from None
    digest = hashlib.sha256()
    if isinstance(source, Mapping):
        for name, array in sorted(convert_arrays(source).items()):
            digest.update(repr((name, array.dtype, array.shape)).encode())
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest()

    import pandas as pd

    assert isinstance(source, pd.DataFrame)
    levels = map(source.index.get_level_values, range(source.index.nlevels))
    for name, column in *zip(source.index.names, levels, strict=True), *source.items():
        values = column.map(repr) if column.dtype == object else column  # lists are unhashable
        digest.update(repr((name, str(column.dtype), len(column))).encode())
        digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
    return digest.hexdigest()
