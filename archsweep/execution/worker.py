"""The code that runs in a worker process. It imports Keras only when a call needs it."""

import os
import pickle
import secrets
import signal
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial

import psutil

from archsweep.core.task import Task
from archsweep.core.trial import Component, Trial
from archsweep.core.trial_result import TrialResult, TrialStatus
from archsweep.data.datasets import load_dataset
from archsweep.engine.selection import load_engine
from archsweep.execution.verification import verify_trial
from archsweep.storage.predictions import serialize_test_targets
from archsweep.utils import environment
from archsweep.utils.error_context import format_exception
from archsweep.utils.user_imports import ImportScope, set_import_scope, track_imports

_call_lock = threading.Lock()  # Keras has global state, and a Dask worker may have threads
_shared_values: dict[str, object] = {}
"""The last `SharedValue` that this process received, by its token."""


def initialize_worker(parent_pid: int) -> None:
    """Leave Ctrl-C and standard output to the process `parent_pid`, and exit when it does."""
    import loky.process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    # loky would mistake compiled programs for a leak. `LocalPool` monitors the memory instead.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = 2**62

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid and psutil.pid_exists(parent_pid):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@dataclass(frozen=True)
class SharedValue:
    """A large argument of many calls, such as a table, which a worker unpickles once."""

    token: str
    payload: bytes
    """A pool may send it empty to a worker that has just received it."""


def share_value(value: object) -> SharedValue:
    """Pickle `value` for the `shared` argument of `create_call`."""
    from archsweep.execution.pickling import dumps

    return SharedValue(secrets.token_hex(), dumps(value))


def _get_shared_value() -> object:
    return next(iter(_shared_values.values()))


@dataclass(frozen=True)
class RemoteCall[T]:
    """A pickled call that returns T. Unpickling may import Keras, so it waits for `run_call`."""

    payload: bytes
    needs_keras: bool
    import_scope: ImportScope | None
    shared: SharedValue | None = None


def create_call[T](
    function: Callable[..., T],
    *arguments: object,
    needs_keras: bool = True,
    import_scope: ImportScope | None = None,
    shared: tuple[object, SharedValue] | None = None,
) -> RemoteCall[T]:
    """Pickle a call.

    Args:
        function: The function to call.
        arguments: Its arguments.
        needs_keras: Whether the worker imports Keras first.
        import_scope: Where the worker finds the user's modules. None: on `sys.path`.
        shared: An object that `arguments` refer to, and the result of `share_value` for it.
    """
    from archsweep.execution.pickling import dumps

    payload = dumps((function, arguments), {id(shared[0]): _get_shared_value} if shared else None)
    return RemoteCall(payload, needs_keras, import_scope, shared[1] if shared else None)


def run_call[T](backend: str, call: RemoteCall[T]) -> T:
    """Configure this process for the Keras `backend`, and return the result of `call`."""
    with _call_lock, ExitStack() as stack:
        # A plugin may import Keras although the engine does not.
        (environment.load_keras if call.needs_keras else environment.configure_process)(backend)
        warnings.filterwarnings("ignore", module="keras|tensorflow|jax")
        if call.import_scope is not None:
            set_import_scope(call.import_scope)
            stack.enter_context(track_imports())
        if call.shared is not None and call.shared.token not in _shared_values:
            _shared_values.clear()
            _shared_values[call.shared.token] = pickle.loads(call.shared.payload)
        function, arguments = pickle.loads(call.payload)
        return function(*arguments)


def train_trials(trials: list[Trial], keep_predictions: bool = False) -> list[TrialResult]:
    """Train `trials`, which share a program. If that raises, retry each unfinished one alone.

    Only with `keep_predictions` do the results have their test predictions and targets.
    """
    trials_by_key = {trial.key: trial for trial in trials}
    results: dict[str, TrialResult] = {}
    serialize_targets = cache(partial(_serialize_targets, trials[0].task))
    try:
        for trial in {(one.model, one.training): one for one in trials}.values():
            verify_trial(trial)
        for result in load_engine(trials[0]).train(trials):
            if keep_predictions and result.test_predictions is not None:
                trial = trials_by_key[result.key]
                result.test_targets = serialize_targets(trial.seed, trial.fold)
            else:
                result.test_predictions = None
            results[result.key] = result
    except Exception as error:
        if len(trials) == 1:
            return [TrialResult(trials[0].key, TrialStatus.FAILED, format_exception(error))]
    return [results.get(one.key) or train_trials([one], keep_predictions)[0] for one in trials]


def _serialize_targets(task: Component[Task], seed: int, fold: int) -> bytes:
    dataset = load_dataset(task, seed)
    rows = dataset.get_partition(seed, fold).test
    return serialize_test_targets(task.value, dataset.examples, rows)
