"""Assigns trials to workers: long ones first, and to a worker that has compiled their program."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from functools import partial
from math import ceil
from typing import NamedTuple

from archsweep.core.trial import Trial
from archsweep.core.trial_result import EngineName, TrialResult, TrialStatus
from archsweep.engine.selection import needs_keras, select_engine
from archsweep.execution import worker
from archsweep.execution.baseline_jobs import BaselineResult, create_baseline_job
from archsweep.execution.jobs import Job

_LONG_JOB_FLOPS = 2e12  # about 20 s, beside which compile time is negligible
_TARGET_JOB_FLOPS = 2.5e11  # a few seconds, which is all that a crash can lose
_MAX_COHORTS_PER_JOB = 8
# All models of a native job are in memory at once.
_MAX_NATIVE_TRIALS_PER_JOB = 64
_MAX_NATIVE_PARAMETERS_PER_JOB = 8_000_000


def estimate_cost(trial: Trial) -> float:
    """Estimate the FLOPs of training `trial`, to order jobs and to predict the remaining time."""
    builder, length = select_engine(trial).template or trial.model.value, trial.shapes.length or 1
    forward_flops = builder.flops(trial.shapes, length) or 20_000 * length
    return 3 * forward_flops * trial.example_count * trial.epochs


class _GroupKey(NamedTuple):
    """What the trials of one job have in common."""

    program_key: str
    cohort_size: int
    task_key: str
    fold: int
    batch_size: int


class JobQueue:
    """Groups trials into jobs on demand.

    Args:
        trials: The trials to train.
        baseline_trials: One trial for each task and seed whose baselines are to be computed.
        prediction_tasks: The keys of the tasks whose results keep their test predictions.
    """

    def __init__(
        self,
        trials: list[Trial],
        baseline_trials: Iterable[Trial] = (),
        prediction_tasks: Collection[str] = (),
    ) -> None:
        self._baseline_trials, self._prediction_tasks = deque(baseline_trials), prediction_tasks
        self._baseline_worker_id: str | None = None
        self._last_tasks: dict[str, str] = {}
        """By worker: the key of the fixed data set that it received last."""
        self.costs: dict[str, float] = {}
        self._groups: dict[_GroupKey, list[Trial]] = defaultdict(list)
        group_keys = {}
        for trial in trials:
            selection = select_engine(trial)
            self.costs[trial.key] = estimate_cost(trial)
            group_keys[trial] = _GroupKey(
                selection.program_key,
                selection.cohort_size,
                trial.task.key,
                trial.fold,
                trial.training.value.batch_size,
            )
        for trial in sorted(trials, key=lambda trial: (-self.costs[trial.key], trial.seed)):
            self._groups[group_keys[trial]].append(trial)
        self._remaining_cost = sum(self.costs.values())
        self._programs_by_worker: dict[str, set[str]] = defaultdict(set)

    def __bool__(self) -> bool:
        return bool(self._groups or self._baseline_trials)

    def pop_job(self, worker_id: str, worker_count: int) -> Job[TrialResult | BaselineResult]:
        """Remove and return the next job for `worker_id`, one of `worker_count` workers."""
        # One worker imports scikit-learn. The others join it only when no trial is left.
        is_baseline_worker = self._baseline_worker_id in (None, worker_id)
        if self._baseline_trials and (is_baseline_worker or not self._groups):
            self._baseline_worker_id = worker_id
            return create_baseline_job(self._baseline_trials.popleft())
        own_programs = self._programs_by_worker[worker_id]
        all_programs = set().union(*self._programs_by_worker.values())

        def get_priority(key: _GroupKey) -> tuple[float, ...]:
            cost = self.costs[self._groups[key][0].key] * key.cohort_size
            is_compiled_here = key.program_key in own_programs
            is_uncompiled = key.program_key not in all_programs
            has_data = key.task_key == self._last_tasks.get(worker_id)
            return cost * (cost > _LONG_JOB_FLOPS), is_compiled_here, is_uncompiled, has_data, cost

        group = self._groups[key := max(self._groups, key=get_priority)]
        size = self._compute_job_size(group[0], worker_count)
        trials, group[:] = group[:size], group[size:]
        if not group:
            del self._groups[key]
        self._remaining_cost -= sum(self.costs[trial.key] for trial in trials)
        own_programs.add(key.program_key)
        if trials[0].task.value.has_fixed_dataset:
            self._last_tasks[worker_id] = key.task_key
        keep_predictions = key.task_key in self._prediction_tasks
        return Job(
            lambda trials: partial(worker.train_trials, trials, keep_predictions),
            trials,
            _create_failure,
            any(map(needs_keras, trials)),
        )

    def _compute_job_size(self, trial: Trial, worker_count: int) -> int:
        """Jobs shrink towards the end of a run, so that all workers finish together."""
        selection, cost = select_engine(trial), self.costs[trial.key]
        if selection.is_time_shared:
            # With early stopping jobs are longer, as only their own trials fill a freed slot.
            flops = _TARGET_JOB_FLOPS * (8 if trial.training.value.patience else 1)
            flops = min(flops, self._remaining_cost / (2 * worker_count))
            cohort_count = ceil(flops / (cost * selection.cohort_size))
            return selection.cohort_size * min(_MAX_COHORTS_PER_JOB, cohort_count)
        if selection.engine is EngineName.NATIVE:
            flops = min(_TARGET_JOB_FLOPS, self._remaining_cost / (4 * worker_count))
            parameter_count = trial.model.value.parameters(trial.shapes) or 1
            memory_bound = _MAX_NATIVE_PARAMETERS_PER_JOB // parameter_count
            return min(_MAX_NATIVE_TRIALS_PER_JOB, memory_bound, ceil(flops / cost))
        return 1


def _create_failure(trial: Trial, reason: str) -> TrialResult:
    return TrialResult(trial.key, TrialStatus.FAILED, reason)
