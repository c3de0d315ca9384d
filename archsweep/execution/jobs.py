"""Runs jobs on a pool: one for each idle worker, and again if its worker dies."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

from archsweep.core.trial import Trial
from archsweep.execution import worker
from archsweep.execution.pools import Pool
from archsweep.utils.user_imports import ImportScope

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Job[T]:
    """One call in a worker, with a result of type T for each of `trials`, which share a task."""

    create_function: Callable[[list[Trial]], Callable[[], Sequence[T]]]
    """Returns the function that a worker calls for `trials`, or for a part of them."""
    trials: list[Trial]
    create_failure: Callable[[Trial, str], T]
    """Returns the result of a trial whose worker died in every attempt, given the reason."""
    needs_keras: bool = True
    needs_task: bool = True
    """Whether the function refers to the task. Pickling a table parses it."""
    attempts: int = 0


class JobSource[T](Protocol):
    """The jobs that have not started. It is false if there are none."""

    def pop_job(self, worker_id: str, worker_count: int) -> Job[T]:
        """Remove and return the next job for `worker_id`, one of `worker_count` workers."""


class JobList[T](list[Job[T]]):
    """Jobs that start in order."""

    def pop_job(self, worker_id: str, worker_count: int) -> Job[T]:
        return self.pop(0)


def execute_jobs[T](
    source: JobSource[T],
    pool: Pool,
    on_start: Callable[[], None] = lambda: None,
    scope: ImportScope | None = None,
) -> Iterator[list[tuple[Trial, T]]]:
    """Run `source` on `pool`. Yield finished trials, or an empty list after a second without any.

    `on_start` is called once, after the first jobs are submitted. `scope` is that of the user's
    modules.
    """
    running: dict[Future[Sequence[T]], tuple[str, Job[T]]] = {}
    retries: list[Job[T]] = []
    share_task = lru_cache(len(pool.list_workers()) + 1)(worker.share_value)

    def submit_jobs() -> None:
        worker_ids, busy_ids = pool.list_workers(), {one for one, _ in running.values()}
        for worker_id in worker_ids:
            if worker_id not in busy_ids and (retries or source):
                job = retries.pop() if retries else source.pop_job(worker_id, len(worker_ids))
                task = job.trials[0].task
                is_shared = job.needs_task and task.value.has_fixed_dataset
                call = worker.create_call(
                    job.create_function(job.trials),
                    needs_keras=job.needs_keras,
                    import_scope=scope,
                    shared=(task, share_task(task)) if is_shared else None,
                )
                running[pool.submit(worker_id, call)] = worker_id, job

    submit_jobs()
    on_start()
    while running or retries or source:
        finished: list[tuple[Trial, T]] = []
        # A cluster may have no workers yet. The placeholder future makes `wait` sleep.
        for future in wait(running or [Future()], 1, FIRST_COMPLETED).done:
            job, error = running.pop(future)[1], future.exception()
            job = replace(job, attempts=job.attempts + 1)
            if error is None:
                finished += zip(job.trials, future.result(), strict=True)
            elif len(job.trials) > 1 and job.attempts > 1:  # find the trial that kills the worker
                retries += [replace(job, trials=[trial], attempts=1) for trial in job.trials]
            elif job.attempts < MAX_ATTEMPTS:
                retries.append(job)
            else:
                reason = (
                    f"its worker died {MAX_ATTEMPTS} times: {' '.join(str(error).split())[:300]}"
                )
                finished.append((job.trials[0], job.create_failure(job.trials[0], reason)))
        submit_jobs()
        yield finished
