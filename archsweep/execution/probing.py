"""Completes the keys of trials with what the user's code computes in a worker."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

from archsweep.core.builder import Builder
from archsweep.core.trial import Trial, TrialLabels
from archsweep.execution.jobs import Job, JobList, execute_jobs
from archsweep.execution.pools import Pool
from archsweep.execution.verification import verify_imported_builder
from archsweep.utils.error_context import format_exception
from archsweep.utils.file_recording import FileDigests, list_contents, record_files
from archsweep.utils.fingerprint import compute_digest
from archsweep.utils.state_digest import compute_state_digest
from archsweep.utils.user_imports import ImportScope, unload_user_modules


@dataclass(frozen=True)
class _Probe:
    digest: str = ""
    files: FileDigests = field(default_factory=dict)
    template_digest: str = ""
    is_compiled: bool = False
    error: str = ""


type _ProbeFunction = Callable[[Trial], _Probe]
type _ProbeKey = tuple[_ProbeFunction, Hashable]


def needs_probe(trial: Trial) -> bool:
    """Return whether `trial` has a user's builder, loss, metric or optimizer."""
    return not (trial.model.value.is_built_in and trial.training.is_installed)


class Prober:
    """Probes each builder and each set of training functions once for each `Shapes`.

    Args:
        scope: That of the user's modules.
    """

    def __init__(self, scope: ImportScope) -> None:
        self._scope = scope
        self._probes: dict[_ProbeKey, _Probe] = {}
        self._keys: dict[TrialLabels, dict[_ProbeFunction, _ProbeKey]] = {}

    def complete_keys(self, trials: list[Trial], pool: Pool) -> list[Trial]:
        """Return `trials` with their final keys, or a `probe_error`. `pool` runs the probes."""
        configurations = {trial.labels: trial for trial in trials}
        configurations = {labels: one for labels, one in configurations.items() if needs_probe(one)}
        if not configurations:
            return trials
        missing: dict[_ProbeKey, Trial] = {}
        for labels, trial in configurations.items():
            if labels not in self._keys:
                self._keys[labels] = _list_probe_keys(trial)
            missing |= {
                key: trial for key in self._keys[labels].values() if key not in self._probes
            }
        self._run_probes(missing, pool)
        completed = {labels: self._apply_probes(one) for labels, one in configurations.items()}
        return [
            replace(completed[trial.labels], seed=trial.seed, fold=trial.fold)
            if trial.labels in completed
            else trial
            for trial in trials
        ]

    def _run_probes(self, trials: dict[_ProbeKey, Trial], pool: Pool) -> None:
        def create_job(trial: Trial, function: _ProbeFunction) -> Job[_Probe]:
            needs_task = function is _probe_builder and _has_fast_path(trial.model.value)
            argument = trial if needs_task else replace(trial, task=None)  # type: ignore[arg-type]
            call = partial(_run_probe, function, argument)
            return Job(lambda _: call, [trial], _create_failure, needs_task=needs_task)

        # A trial may have two probes, and its copies tell their results apart.
        keys = {replace(trial): key for key, trial in trials.items()}
        jobs = JobList(create_job(trial, key[0]) for trial, key in keys.items())
        for finished in execute_jobs(jobs, pool, scope=self._scope):
            self._probes |= {keys[trial]: probe for trial, probe in finished}

    def _apply_probes(self, trial: Trial) -> Trial:
        probes = {function: self._probes[key] for function, key in self._keys[trial.labels].items()}
        if errors := [probe.error for probe in probes.values() if probe.error]:
            return replace(trial, probe_error=errors[0])
        model, training = trial.model, trial.training
        if probe := probes.get(_probe_training):
            key = compute_digest(training.key, probe.digest)
            training = replace(training, key=key, files=probe.files)
        if probe := probes.get(_probe_builder):
            key = compute_digest(model.key, probe.digest)
            model = replace(model, key=key, code_key=probe.template_digest, files=probe.files)
            if probe.is_compiled:  # a setting that is given overrides, or conflicts with, `compile`
                key = compute_digest(training.key, sorted(training.settings))
                training = replace(training, key=key, code_key=key)
        return replace(trial, model=model, training=training)


def _has_fast_path(builder: Builder) -> bool:
    """Return whether `check_fast_paths` may run `builder` on examples of the task."""
    return type(builder).start is not Builder.start or type(builder).packed is not Builder.packed


def _create_failure(trial: Trial, reason: str) -> _Probe:
    return _Probe(error=reason)


def _list_probe_keys(trial: Trial) -> dict[_ProbeFunction, _ProbeKey]:
    keys: dict[_ProbeFunction, _ProbeKey] = {}
    if not trial.model.value.is_built_in:
        keys[_probe_builder] = _probe_builder, (trial.model.key, trial.shapes)
    if not trial.training.is_installed:
        keys[_probe_training] = _probe_training, (_compute_function_digest(trial), trial.shapes)
    return keys


def _compute_function_digest(trial: Trial) -> str:
    training = trial.training.value
    functions = training.optimizer, training.optimizer_settings, training.loss, training.metrics
    return compute_state_digest(functions)


def _run_probe(function: _ProbeFunction, trial: Trial) -> list[_Probe]:
    """Call `function`. A module that the user's code imports is loaded again, and so recorded."""
    try:
        verify_imported_builder(trial.model)
        unload_user_modules()
        return [function(trial)]
    except Exception as error:
        return [_Probe(error=format_exception(error))]
    finally:
        unload_user_modules()


def _probe_builder(trial: Trial) -> _Probe:
    from archsweep.engine.keras.fast_paths import check_fast_paths
    from archsweep.engine.keras.probe import probe_model

    builder, template_digest = trial.model.value, ""
    state = compute_state_digest(builder)
    with record_files() as files:
        behavior, is_compiled = probe_model(builder, trial.shapes)
        if (template := builder.template()) is not None:
            template_digest = probe_model(template, trial.shapes)[0]
    check_fast_paths(trial)
    contents = list_contents(files)
    digest = compute_digest(state, behavior, template_digest, contents)
    template_digest = compute_digest(trial.model.code_key, template_digest, contents)
    return _Probe(digest, files, template_digest, is_compiled)


def _probe_training(trial: Trial) -> _Probe:
    from archsweep.engine.keras.probe import probe_training

    state = _compute_function_digest(trial)
    with record_files() as files:
        behavior = probe_training(trial.training.value, trial.shapes)
    return _Probe(compute_digest(state, behavior, list_contents(files)), files)
