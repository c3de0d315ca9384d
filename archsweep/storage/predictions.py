"""Serializes a trial's test targets, and joins them with its predictions."""

import io
import json
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archsweep.core.examples import Array, Examples
from archsweep.core.task import Task
from archsweep.core.trial_result import TrialResult

if TYPE_CHECKING:
    import pandas as pd


class PredictionRecord(NamedTuple):
    """The test predictions of one trial, as the store holds them."""

    predictions: bytes
    """`TrialResult.test_predictions`, as little-endian float32."""
    targets: bytes
    """`TrialResult.test_targets`. The trials of one task, seed and fold share them."""

    @classmethod
    def from_result(cls, result: TrialResult) -> PredictionRecord | None:
        """Return the predictions of `result`, if it has any to store."""
        if result.test_predictions is None or result.test_targets is None:
            return None
        return cls(result.test_predictions.astype("<f4").tobytes(), result.test_targets)

    def to_frame(self, threshold: float | None) -> pd.DataFrame:
        """Return the frame of `Results.get_predictions`. A label has a `threshold`."""
        import pandas as pd

        arrays = np.load(io.BytesIO(self.targets), allow_pickle=False)
        kind, classes = json.loads(arrays["header"].tobytes())
        rows, targets = arrays["rows"].astype(int), arrays["targets"].ravel()
        values = np.frombuffer(self.predictions, "<f4").reshape(len(targets), -1)
        target_count = len(targets) // len(rows)
        columns = {"row": rows.repeat(target_count)}
        if target_count > 1:
            columns["position"] = np.tile(np.arange(target_count), len(rows))
        if kind == "real":
            columns |= {"target": targets, "prediction": values[:, 0]}
        else:
            if kind in ("label", "bits"):
                indices = (values[:, 0] >= (0.5 if threshold is None else threshold)).astype(int)
                probabilities = {"probability": values[:, 0]}
            else:
                indices = values.argmax(axis=1)
                probabilities = {
                    f"probability_{one}": values[:, i] for i, one in enumerate(classes)
                }
            names = pd.Series(classes).to_numpy()
            columns |= {
                "target": names[targets.astype(int)],
                "prediction": names[indices],
            }
            columns |= probabilities
        frame = pd.DataFrame(columns)
        if "mask" in arrays:
            frame = frame[arrays["mask"].ravel()]
        return frame.sort_values("row", kind="stable", ignore_index=True)


def serialize_test_targets(task: Task, dataset: Examples, rows: Array) -> bytes:
    """Return the targets of the test `rows` of `dataset`, with the classes of `task`, as .npz."""
    shapes = task.shapes()
    classes: list[object] = list(range(shapes.class_count or 2 * shapes.is_binary))
    # Only a table's `decode` is known to need no record.
    if task.has_fixed_dataset and task.decode.__module__.startswith("archsweep_tasks."):
        classes = [task.decode({}, np.array(index)) for index in classes]
    header = np.frombuffer(json.dumps([shapes.kind, classes]).encode(), "u1")
    arrays = {"header": header, "rows": rows.astype("<u4"), "targets": dataset.targets[rows]}
    if dataset.target_mask is not None:
        arrays["mask"] = dataset.target_mask[rows]
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
    return file.getvalue()
