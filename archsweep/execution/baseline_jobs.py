"""Scores the baselines of one task and seed, in a worker if they include fitted ones."""

from dataclasses import dataclass
from functools import partial

from archsweep.core.metadata import BaselineScores
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.core.trial import Component, Trial
from archsweep.data.baselines import compute_baselines
from archsweep.data.fitted_baselines import predict_fitted_baselines
from archsweep.data.splits import Splits
from archsweep.execution.jobs import Job
from archsweep.execution.verification import verify_task
from archsweep.utils.environment import describe_versions
from archsweep.utils.error_context import error_context, format_exception
from archsweep.utils.errors import InputError


@dataclass(frozen=True)
class BaselineResult:
    """The baselines of one task and seed, for all folds."""

    scores: list[BaselineScores] | None
    """None: the worker could not compute them, and the next run tries again."""
    notes: list[str]
    """Sentences for the task's note."""
    error: str = ""
    """The message of an error in the task's own rules, which ends the run."""


def describe_baseline_libraries(task: Task) -> str:
    """Return the versions of the libraries that the baselines of `task` depend on."""
    return describe_versions(*["scikit-learn"] * task.has_fixed_dataset)


def create_baseline_job(trial: Trial) -> Job[BaselineResult]:
    """Return the job for the task and seed of `trial`. It omits the model, and needs no Keras."""
    libraries = describe_baseline_libraries(trial.task.value)
    call = partial(_verify_and_score, trial.task, trial.seed, libraries)
    return Job(lambda _: call, [trial], lambda _, reason: _create_failure(reason), False)


def score_baselines(task: Component[Task], seed: int) -> BaselineResult:
    """Return the baselines of `task` for `seed`."""
    scores, notes = [], []
    try:
        with error_context(f"seed {seed}"):
            for fold in range(task.value.get_fold_count() or 1):
                fitted, fold_notes = predict_fitted_baselines(splits := Splits(task, seed, fold))
                scores += compute_baselines(splits, fitted)
                notes += fold_notes
    except InputError as error:
        return BaselineResult(None, [], str(error))
    return BaselineResult(scores, notes)


def _verify_and_score(task: Component[Task], seed: int, libraries: str) -> list[BaselineResult]:
    try:
        if (own_libraries := describe_baseline_libraries(task.value)) != libraries:
            raise RuntimeError(f"the worker has {own_libraries}, but the study {libraries}")
        verify_task(task, Training())
    except Exception as error:
        return [_create_failure(format_exception(error))]
    return [score_baselines(task, seed)]


def _create_failure(reason: str) -> BaselineResult:
    return BaselineResult(None, [f"Computing the baselines failed: {reason}."])
