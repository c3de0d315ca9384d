"""Runs a study: plans it, trains the trials that the store lacks, and writes the report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from archsweep.core.settings import JsonObject
from archsweep.core.trial import Trial
from archsweep.core.trial_result import TrialResult, TrialStatus
from archsweep.execution import pools
from archsweep.execution.baseline_jobs import (
    BaselineResult,
    describe_baseline_libraries,
    score_baselines,
)
from archsweep.execution.halving import iterate_rungs
from archsweep.execution.jobs import execute_jobs
from archsweep.execution.plan_loading import LoadedPlan, load_plan
from archsweep.execution.predictions import Retrainer, select_stored_predictions
from archsweep.execution.probing import Prober
from archsweep.execution.scheduler import JobQueue
from archsweep.planning.study_file import StudySource
from archsweep.storage.output_directory import Manifest, lock_directory
from archsweep.storage.records import BaselineReference, RunMetadata
from archsweep.storage.store import Store, open_store
from archsweep.utils.console import print_status
from archsweep.utils.environment import describe_environment
from archsweep.utils.errors import InputError
from archsweep.utils.fingerprint import compute_digest
from archsweep.utils.user_imports import set_import_scope, track_imports

if TYPE_CHECKING:
    from archsweep.core.results import Results


def run(
    study: StudySource,
    out: str | PathLike[str] | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    solo: bool = False,
    quiet: bool = False,
) -> "Results":  # noqa: UP037 - `inspect.signature` must not need pandas
    """Train the trials of a study that are not stored yet, and write its leaderboards.

    Args:
        study: A TOML file, the name of a built-in study, or a dict with a file's structure, in
            which a `name` may also be a class or a function.
        out: The run directory. None: nothing stays on disk.
        seeds: Replaces the study's seeds: a count, or a list.
        overrides: Values by dotted key, such as "training.epochs".
        workers: The count of local processes. None: one for each usable core.
        cluster: The address of a Dask scheduler, to use instead of local processes.
        solo: Whether to train and time every trial alone, outside any cohort.
        quiet: Whether to print no progress.

    Raises:
        InputError: The study or the run directory is invalid.
    """
    overrides = {**(overrides or {}), **({} if seeds is None else {"seeds": seeds})}
    directory = None if out is None else Path(out)
    plan = load_plan(study, overrides, solo, directory)
    with execute_plan(plan, directory, workers, cluster, quiet) as runner:
        return runner.write_report(directory) if directory else runner.read_results(in_memory=True)


@contextmanager
def execute_plan(
    plan: LoadedPlan,
    out: str | PathLike[str] | None,
    workers: int | None,
    cluster: str | None,
    quiet: bool = False,
) -> Iterator[Runner]:
    """Train `plan`, and yield its runner while `out` is locked. The options are those of `run`."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()) if out is None else out)
        stack.enter_context(lock_directory(directory))
        runner = Runner(plan, stack.enter_context(open_store(directory, create=True)), quiet)
        try:
            with pools.create_pool(plan.backend, workers, cluster) as pool:
                runner.train(pool)
        except KeyboardInterrupt:
            if out is not None and runner.plan_stamp:
                runner.write_report(directory)
            raise
        yield runner


class Runner:
    """Trains `plan` into `store`. With `quiet`, it prints no progress."""

    def __init__(self, plan: LoadedPlan, store: Store, quiet: bool = False) -> None:
        self._plan, self._store, self._quiet = plan, store, quiet
        self.plan_stamp = ""
        """Identifies the plan that was last written to the store."""
        self._stored_trials: list[Trial] = []

    def train(
        self,
        pool: pools.Pool,
        retrain: bool = False,
        subset: list[Trial] | None = None,
        prober: Prober | None = None,
    ) -> None:
        """Train the trials that the store lacks.

        Args:
            pool: The workers.
            retrain: Whether to train stored trials again too.
            subset: The trials to train. None: all of the plan.
            prober: One that may have probed the plan already.
        """

        def get_error(trial: Trial) -> float | None:
            return self._get_validation_error(trial, self._store.get_record(trial.key))

        self._store.add_task_infos(self._plan.task_infos.new_entries)
        prober = prober or Prober(self._plan.import_scope)
        planned = prober.complete_keys(self._plan.trials, pool)
        completed = dict(zip(self._plan.trials, planned, strict=True))
        selected = planned if subset is None else [completed[trial] for trial in subset]
        retrained_keys: set[str] = set()
        for trials in iterate_rungs(selected, self._plan.study.search, get_error):
            current = dict(zip(selected, trials, strict=True))
            self._store_plan([current.get(one, one) for one in planned], pool.size)
            if retrain:
                keys = {trial.key for trial in trials}
                self._store.delete_trials(keys - retrained_keys)
                retrained_keys |= keys
            self._train_missing(trials, pool)

    def read_results(self, in_memory: bool = False) -> Results:
        """Return the plan's finished trials. With `in_memory`, they do not need the store later."""
        from archsweep.storage.results_reader import read_store

        trials = [trial for trial in self._stored_trials if trial.is_rebuildable]
        return read_store(self._store, in_memory, Retrainer(trials, self._plan.backend))

    def write_report(self, directory: Path) -> Results:
        """Write the report to `directory` unless it is current, and return the results."""
        results, manifest = self.read_results(), Manifest(directory)
        if not manifest.is_report_current(stamp := self._get_report_stamp()):
            from archsweep.report.write import render

            manifest.write_files(render(results), stamp)
        return results

    def summarize_report(self, directory: Path) -> tuple[str, list[str]]:
        """Write the report to `directory`. Return its summary, and the causes of failed trials.

        The summary is cached with the report, so a fully stored run reads no results.
        """
        if text := Manifest(directory).get_summary(self._get_report_stamp()):
            return text, []
        from archsweep.report.summary import describe_failures, summary

        results = self.write_report(directory)
        text, failures = summary(results), describe_failures(results)
        if not failures:
            Manifest(directory).save_summary(text)
        return text, failures

    def _store_plan(self, trials: list[Trial], worker_count: int | str) -> None:
        plan = self._plan
        environment = describe_environment(plan.backend, worker_count)
        metadata = RunMetadata(plan.metadata, plan.tasks, list(self._list_baselines()), environment)
        labels = list(dict.fromkeys(trial.labels for trial in trials))
        stamp = compute_digest(repr([metadata, labels, [trial.key for trial in trials]]))
        if self._store.get_stamp() != stamp:
            self._store.set_plan(trials, metadata, stamp)
        self.plan_stamp, self._stored_trials = stamp, trials

    def _train_missing(self, trials: list[Trial], pool: pools.Pool) -> None:
        statuses = self._store.get_statuses()
        missing = [one for one in trials if statuses.get(one.key) in (None, TrialStatus.FAILED)]
        if not self._quiet:
            name = self._plan.study.name
            print_status(f"{name}: {len(missing):,} of {len(trials):,} trials to train")
        if failed := [trial for trial in missing if trial.probe_error]:
            self._store.add_results(
                [
                    (one, TrialResult(one.key, TrialStatus.FAILED, one.probe_error), None)
                    for one in failed
                ]
            )
            missing = [trial for trial in missing if not trial.probe_error]
        baselines = {
            one: reference.key
            for reference, one in self._list_baselines().items()
            if not self._store.has_baselines(reference.key)
        }
        fitted = [one for one in baselines if one.task.value.has_fixed_dataset]

        def compute_unfitted_baselines() -> None:
            set_import_scope(self._plan.import_scope)
            with track_imports():
                for trial, key in baselines.items():
                    if not trial.task.value.has_fixed_dataset:
                        self._store_baselines(key, trial, score_baselines(trial.task, trial.seed))

        if not (missing or fitted):
            compute_unfitted_baselines()
            return
        from archsweep.execution.progress import ProgressReporter

        def use_startup_time() -> None:  # the workers are importing their engines
            compute_unfitted_baselines()
            self._preload_report_modules()

        queue = JobQueue(missing, fitted, select_stored_predictions(self._plan.trials))
        with ProgressReporter(queue.costs, self._quiet) as progress:
            for finished in execute_jobs(queue, pool, use_startup_time, self._plan.import_scope):
                results = [
                    (trial, result, self._get_validation_error(trial, result.scores))
                    for trial, result in finished
                    if isinstance(result, TrialResult)
                ]
                if results:
                    self._store.add_results(results)
                for trial, result in finished:
                    if isinstance(result, BaselineResult):
                        self._store_baselines(baselines[trial], trial, result)
                progress.advance(trial.key for trial, _, _ in results)

    def _store_baselines(self, key: str, trial: Trial, result: BaselineResult) -> None:
        if result.error:
            location = f"{self._plan.study.location}: task {trial.labels.task}"
            raise InputError(f"{location}: {result.error}")
        self._store.add_baselines(key, result.scores, result.notes)

    def _preload_report_modules(self) -> None:
        from archsweep.report.write import preload_modules

        preload_modules(len(self._plan.trials), len(self._plan.study.seeds))

    def _list_baselines(self) -> dict[BaselineReference, Trial]:
        """Return the first trial of each task label and seed."""
        trials = {(one.labels.task, one.seed): one for one in reversed(self._plan.trials)}

        def compute_key(trial: Trial) -> str:
            libraries = describe_baseline_libraries(trial.task.value)
            return compute_digest(trial.task.key, trial.seed, libraries)

        return {
            BaselineReference(task, seed, compute_key(one)): one
            for (task, seed), one in sorted(trials.items())
        }

    def _get_report_stamp(self) -> str:
        return f"{self.plan_stamp}-{self._store.get_revision()}"

    def _get_validation_error(self, trial: Trial, scores: JsonObject) -> float | None:
        """Return the validation value of the ranking metric, such that lower is better."""
        metric = self._plan.tasks[trial.labels.task].ranking_metric
        value = scores.get(f"val_{metric.name}")
        return None if value is None else metric.to_error(value)
