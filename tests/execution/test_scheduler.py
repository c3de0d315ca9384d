"""The scheduler, on simulated workers whose clock counts FLOPs."""

from concurrent.futures import Future
from itertools import batched
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from archsweep.engine.selection import select_engine
from archsweep.execution.jobs import execute_jobs
from archsweep.execution.pools import Pool
from archsweep.execution.scheduler import JobQueue, estimate_cost

MAX_WAIT_FLOPS = 5e11


class SimulatedPool(Pool):
    def __init__(self, size):
        self.size, self.now, self.running, self.started = size, 0, [], []
        self.idle_since = dict.fromkeys(self.list_workers(), 0)

    def list_workers(self):
        return list(map(str, range(self.size)))

    def submit(self, worker_id, trials):
        assert self.idle_since[worker_id] <= self.now
        clock, future = self.now, Future()
        cohort_size = select_engine(trials[0]).cohort_size
        for cohort in batched(trials, cohort_size, strict=False):
            self.started += [(trial, clock) for trial in cohort]
            clock += max(map(estimate_cost, cohort)) * cohort_size
        self.idle_since[worker_id] = clock
        self.running.append((clock, future, trials))
        return future

    def finish_next_job(self):
        if self.running:
            self.running.sort(key=lambda job: -job[0])
            self.now, future, trials = self.running.pop()
            future.set_result([trial.key for trial in trials])

    def close(self):
        pass


@given(
    workers=st.integers(2, 8),
    seeds=st.integers(1, 40),
    epochs=st.sampled_from([1, 30, 1000]),
    engine=st.sampled_from(["auto", "keras"]),
)
def test_no_long_trial_waits_while_a_worker_is_idle(plan_trials, workers, seeds, epochs, engine):
    models = {"name": "dense", "grid": {"hidden": [[8], [200, 200]]}}, {"name": "gru", "units": 8}
    trials = plan_trials({"name": "cycle"}, *models, seeds=seeds, epochs=epochs, engine=engine)
    pool, finished = SimulatedPool(workers), []
    with patch("archsweep.execution.worker.create_call", lambda function, **_: function.args[0]):
        for pairs in execute_jobs(JobQueue(trials), pool, pool.finish_next_job):
            finished += [(trial.key, result) for trial, result in pairs]
            pool.finish_next_job()

    assert sorted(finished) == sorted((trial.key, trial.key) for trial in trials)
    first_idle = min(pool.idle_since.values())
    assert all(start - first_idle < MAX_WAIT_FLOPS for _, start in pool.started)
