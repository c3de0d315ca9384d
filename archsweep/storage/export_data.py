"""What `export` needs of a task for one seed and fold, without the task's code or data file."""

import io
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import to_json

from archsweep.core.examples import Examples, Scaling
from archsweep.storage.model_file import ModelMetadata


class Padding(StrEnum):
    """How an exported model finds the padding of its input."""

    NONE = "none"
    ZEROS = "zeros"
    """A step is padding if and only if it is all zeros."""
    MASK = "mask"
    """From a second input."""


@dataclass(frozen=True)
class ExportData:
    """The task's part of an exported model, and the examples to check that model on."""

    metadata: ModelMetadata
    """Without the builder and the scores."""
    padding: Padding
    scaling: Scaling | None
    test: Examples

    def to_bytes(self) -> bytes:
        """Return a compressed .npz file."""
        arrays = vars(self.test) | (vars(self.scaling) if self.scaling else {})
        del arrays["fields"]
        header = to_json([self.metadata, self.padding], inf_nan_mode="null")
        arrays = {name: values for name, values in arrays.items() if values is not None}
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, header=np.frombuffer(header, "u1"), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> ExportData:
        """Read `content`, the result of `to_bytes`."""
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        header = arrays.pop("header").tobytes()
        metadata, padding = TypeAdapter(tuple[ModelMetadata, Padding]).validate_json(header)
        scaling = {key: arrays.pop(key) for key in Scaling.__dataclass_fields__ if key in arrays}
        return cls(metadata, padding, Scaling(**scaling) if scaling else None, Examples(**arrays))
