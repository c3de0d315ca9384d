"""Decides which test predictions are stored, and computes the others on demand."""

from collections import Counter
from dataclasses import dataclass

from archsweep.core.trial import Trial
from archsweep.engine.selection import needs_keras
from archsweep.execution import pools, worker
from archsweep.storage.predictions import PredictionRecord
from archsweep.utils.errors import InputError

MAX_BYTES_PER_TASK = 500_000_000
MAX_BYTES_PER_GENERATED_TASK = 1_000_000  # a built-in one


def select_stored_predictions(trials: list[Trial]) -> set[str]:
    """Return the keys of the tasks whose planned `trials` have few enough predictions to store."""
    counts, selected = Counter(trial.task.key for trial in trials), set()
    for key, trial in {one.task.key: one for one in trials}.items():
        task = trial.task.value
        row_count = trial.example_count * (1 / task.folds if task.folds else task.split[2])
        is_generated = task.is_built_in and not task.has_fixed_dataset
        limit = MAX_BYTES_PER_GENERATED_TASK if is_generated else MAX_BYTES_PER_TASK
        if 4 * row_count * trial.shapes.output_size * counts[key] <= limit:
            selected.add(key)
    return selected


@dataclass(frozen=True)
class Retrainer:
    """Computes the predictions of `trials` by training them again on the Keras `backend`."""

    trials: list[Trial]
    backend: str

    def __call__(self, key: str) -> PredictionRecord | None:
        """Return the predictions of the trial `key`, or None if it is not among `trials`."""
        if (trial := next((one for one in self.trials if one.key == key), None)) is None:
            return None
        call = worker.create_call(
            worker.train_trials, [trial], True, needs_keras=needs_keras(trial)
        )
        with pools.create_pool(self.backend, 1) as pool:
            ((result,),) = pool.map([call])
        if (record := PredictionRecord.from_result(result)) is None:
            raise InputError(f"training the trial {key} again failed: {result.reason}")
        return record
