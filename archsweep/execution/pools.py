"""Worker pools: local processes, or the workers of a Dask cluster."""

import os
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, Self

import psutil

from archsweep.execution.worker import RemoteCall, SharedValue, initialize_worker, run_call
from archsweep.utils import environment, limits
from archsweep.utils.errors import InputError

if TYPE_CHECKING:
    import distributed
    import loky

# XLA never frees a compiled program, so a worker above this RSS is replaced between jobs.
_MAX_WORKER_BYTES = 1_600_000_000


class Pool(ABC):
    """A set of workers, each of which runs one call at a time."""

    size: int | str
    """The count of workers, as reports show it."""

    @abstractmethod
    def list_workers(self) -> list[str]:
        """Return the ids of the current workers."""

    @abstractmethod
    def submit[T](self, worker_id: str, call: RemoteCall[T]) -> Future[T]:
        """Run `call` on the worker `worker_id`. The future fails if the worker dies."""

    @abstractmethod
    def close(self) -> None:
        """Stop immediately, without waiting for running calls."""

    def map[T](self, calls: list[RemoteCall[T]]) -> list[T]:
        """Distribute `calls` round-robin, and return their results in order."""
        assignments = zip(cycle(self.list_workers()), calls)
        futures = [self.submit(worker_id, call) for worker_id, call in assignments]
        return [future.result() for future in futures]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def create_pool(backend: str, worker_count: int | None = None, cluster: str | None = None) -> Pool:
    """Return a pool for the Keras `backend`.

    Args:
        backend: The name of the backend.
        worker_count: The count of local processes. None: one for each usable core.
        cluster: The address of a Dask scheduler, to use instead of local processes.
    """
    return ClusterPool(backend, cluster) if cluster else LocalPool(backend, worker_count)


@dataclass
class _LocalWorker:
    executor: loky.ProcessPoolExecutor
    pid: Future[int]
    last_call: Future
    shared_token: str = ""
    """That of the last `SharedValue` that it was sent."""

    def omit_shared_payload[T](self, call: RemoteCall[T]) -> RemoteCall[T]:
        """Return the next `call` without its shared value's payload, if the process has that."""
        if not self.last_call.done() or self.last_call.exception():
            self.shared_token = ""
        if call.shared is None:
            return call
        if call.shared.token == self.shared_token:
            return replace(call, shared=SharedValue(self.shared_token, b""))
        self.shared_token = call.shared.token
        return call

    def is_reusable(self) -> bool:
        with suppress(Exception):  # any failure here means that the process is dead
            process = psutil.Process(self.pid.result())
            is_small = process.memory_info().rss < _MAX_WORKER_BYTES
            return process.status() != "zombie" and (is_small or not self.last_call.done())
        return False


class LocalPool(Pool):
    """Processes that start on demand. Each has its own executor, which its death breaks."""

    def __init__(self, backend: str, worker_count: int | None) -> None:
        import loky

        if worker_count is not None and worker_count < 1:
            raise InputError(f"workers must be at least 1, not {worker_count}")
        self._backend, self._worker_count = backend, worker_count or loky.cpu_count()
        limits.check_limit("workers", self._worker_count, limits.MAX_WORKERS)
        self.size = self._worker_count
        self._workers: dict[str, _LocalWorker] = {}

    def list_workers(self) -> list[str]:
        return list(map(str, range(self._worker_count)))

    def submit[T](self, worker_id: str, call: RemoteCall[T]) -> Future[T]:
        import loky

        if worker_id in self._workers and not self._workers[worker_id].is_reusable():
            self._stop_worker(worker_id)
        if worker_id not in self._workers:
            executor = loky.ProcessPoolExecutor(
                max_workers=1,
                initializer=initialize_worker,
                initargs=(os.getpid(),),
                env=environment.SINGLE_THREAD_VARIABLES,
            )
            pid = executor.submit(os.getpid)
            self._workers[worker_id] = _LocalWorker(executor, pid, pid)
        worker = self._workers[worker_id]
        call = worker.omit_shared_payload(call)
        try:
            worker.last_call = worker.executor.submit(run_call, self._backend, call)
        except loky.BrokenProcessPool as error:
            worker.last_call = Future()
            worker.last_call.set_exception(error)
        return worker.last_call

    def _stop_worker(self, worker_id: str) -> None:
        self._workers.pop(worker_id).executor.shutdown(wait=True, kill_workers=True)

    def close(self) -> None:
        for worker_id in list(self._workers):
            self._stop_worker(worker_id)


def _run_cluster_call[T](backend: str, call: RemoteCall[T], shared: SharedValue | None) -> T:
    return run_call(backend, replace(call, shared=shared))


class ClusterPool(Pool):
    """The Dask workers at `address`, which may join and leave. Calls carry code and data."""

    size = "cluster"

    def __init__(self, backend: str, address: str) -> None:
        if find_spec("distributed") is None:
            raise InputError("--cluster needs Dask. Install archsweep with the extra [cluster]")
        from distributed import Client

        self._backend = backend
        self._shared_values: dict[str, distributed.Future] = {}
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            message = f"--cluster: no Dask scheduler responds at {address}: {error}"
            raise InputError(message) from None

    def list_workers(self) -> list[str]:
        try:
            return sorted(self._client.nthreads())
        except Exception as error:
            raise InputError(f"--cluster: the scheduler disconnected: {error}") from None

    def submit[T](self, worker_id: str, call: RemoteCall[T]) -> Future[T]:
        future: Future[T] = Future()

        def forward_result(remote: distributed.Future) -> None:
            try:
                future.set_result(remote.result())
            except BaseException as error:
                future.set_exception(RuntimeError(str(error) or type(error).__name__))

        shared = None
        if call.shared is not None:
            # Dask sends a task's result to each worker once. Unlike scattered data, it survives
            # the death of a worker.
            if (token := call.shared.token) not in self._shared_values:
                self._shared_values[token] = self._client.submit(
                    SharedValue, token, call.shared.payload, pure=False
                )
            call, shared = replace(call, shared=None), self._shared_values[token]
        # Dask moves the call to another worker if this one dies.
        self._client.submit(
            _run_cluster_call,
            *(self._backend, call, shared),
            pure=False,
            workers=[worker_id],
            allow_other_workers=True,
        ).add_done_callback(forward_result)
        return future

    def close(self) -> None:
        self._client.close(timeout=2)
