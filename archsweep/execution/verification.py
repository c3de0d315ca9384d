"""Checks that a worker has the libraries, examples and files that a trial's key describes."""

import sys

from archsweep.core.builder import Builder, FunctionBuilder
from archsweep.core.task import Task
from archsweep.core.training import Training
from archsweep.core.trial import Component, Trial, create_rng
from archsweep.data.datasets import compute_data_digest
from archsweep.engine.selection import describe_trial_libraries
from archsweep.utils import environment
from archsweep.utils.state_digest import compute_file_digest, compute_state_digest
from archsweep.utils.user_imports import get_import_scope

_DRAW_COUNT = 16
_verified_keys: set[tuple[str, str, str]] = set()
_verified_builders: set[str] = set()


def compute_draw_key(task: Task, training: Training) -> str:
    """Hash examples of `task` as `fresh` and the curriculum of `training` draw them, if any."""
    tasks = [task.sized(1, length) for length in training.curriculum] + [task] * training.fresh
    draws = [one.draw(create_rng("fresh", 0), _DRAW_COUNT) for one in tasks]
    arrays = [(one.inputs, one.targets, one.lengths, one.target_mask) for one in draws]
    return compute_state_digest(arrays) if arrays else ""


def verify_imported_builder(model: Component[Builder]) -> None:
    """Raise RuntimeError if this process imported another state of `model` than the planner has.

    Only a module that the user imported is affected. Other code reaches a worker by value.
    """
    builder = model.value
    definition = builder.function if isinstance(builder, FunctionBuilder) else type(builder)
    module = sys.modules.get(definition.__module__)
    is_imported = getattr(module, "__spec__", None) and any(
        one is definition for one in vars(module).values()
    )
    if model.is_installed or not is_imported or model.code_key in _verified_builders:
        return
    # The last two arguments are those of `Plugin.code_key`. An unhashable value has no digest.
    digest, repeated = (compute_state_digest(definition, "", "") for _ in range(2))
    if digest == repeated != model.code_key:
        raise RuntimeError(
            f"a worker imports {definition.__module__} from disk, and gets another {model.name} "
            "than this process has. Reload the module if you edited it, and pass values that you "
            "change at run time as settings"
        )
    _verified_builders.add(model.code_key)


def verify_trial(trial: Trial) -> None:
    """Raise RuntimeError if this process would train anything but what `trial.key` describes."""
    backend = environment.get_active_backend()
    libraries = describe_trial_libraries(trial, backend)
    if trial.libraries not in ("", libraries, environment.describe_libraries(backend)):
        raise RuntimeError(f"the worker has {libraries}, but the study {trial.libraries}")
    for path, digest in (trial.model.files | trial.training.files).items():
        if path.is_file() and compute_file_digest(path) != digest:
            raise RuntimeError(f"{path} changed during the run. Run the study again")
    verify_task(trial.task, trial.training.value, trial.draw_key)


def verify_task(task: Component[Task], training: Training, draw_key: str = "") -> None:
    """Raise RuntimeError if this process draws other examples of `task` than the planner.

    A `draw_key` is compared with that of `training`.
    """
    key = get_import_scope().token, task.key, draw_key
    if not task.data_key or key in _verified_keys:
        return
    own_draw_key = draw_key and compute_draw_key(task.value, training)
    if (compute_data_digest(task), own_draw_key) != (task.data_key, draw_key):
        raise RuntimeError(
            f"the worker drew other examples of {task.name} than the planner. The task must use no "
            "randomness but `rng`. If a module or file of it changed after it was loaded, reload "
            "it or restart Python"
        )
    _verified_keys.add(key)
