"""Selects the engine and the fast paths for a trial. Imports no engine until one is loaded."""

from dataclasses import dataclass
from functools import lru_cache

from archsweep.core.builder import Builder
from archsweep.core.examples import Shapes
from archsweep.core.graph import Graph
from archsweep.core.training import Training
from archsweep.core.trial import Component, Trial
from archsweep.core.trial_result import EngineName, stores_weights_only
from archsweep.engine.protocol import Engine
from archsweep.utils import environment
from archsweep.utils.fingerprint import compute_digest

MAX_COHORT_SIZE = 16  # a larger cohort gains little, and a single trial pays for all of it
_SMALL_MODEL_PARAMETERS = 5000  # larger models spend less on dispatch, so their cohorts are smaller
_MAX_COHORT_PARAMETERS = 40_000
_MAX_COHORT_INPUTS = 30_000_000  # each trial has its own copy of an epoch's inputs
_MAX_NATIVE_PARAMETERS = 1_000_000  # above this, a GPU gains far more than native kernels

_NATIVE_OPTIMIZERS = {"Adam", "AdamW", "torch_adam"}
_NATIVE_OPTIMIZER_SETTINGS = {"beta_1", "beta_2", "epsilon"}
# These keep zero padding at zero, and do not depend on a weight's shape.
_PADDING_SAFE_OPTIMIZERS = {*_NATIVE_OPTIMIZERS, "Adamax", "Adagrad", "Nadam", "RMSprop", "SGD"}
_PADDING_SAFE_OPTIMIZER_SETTINGS = {
    *_NATIVE_OPTIMIZER_SETTINGS,
    *("momentum", "nesterov", "rho", "centered", "amsgrad", "initial_accumulator_value"),
}


@dataclass(frozen=True)
class EngineSelection:
    """How a trial trains. Rounding depends on it, so it follows from the trial alone."""

    engine: EngineName
    program_key: str
    """Trials with equal keys run the same compiled code."""
    graph: Graph = ()
    """The model, for the native engine."""
    template: Builder | None = None
    """The wider model that this one trains inside, in the Keras engine."""
    cohort_size: int = 1
    """Trials that the Keras engine trains in one batch."""

    @property
    def is_time_shared(self) -> bool:
        """Whether the measured time is that of a cohort or of a wider model."""
        return self.template is not None or self.cohort_size > 1


def select_engine(trial: Trial) -> EngineSelection:
    """Return the fastest way to train `trial`. It is the same for all seeds and folds."""
    return _select_engine(
        trial.model, trial.training, trial.shapes, trial.example_count, trial.solo
    )


def load_engine(trial: Trial) -> Engine:
    """Import and return the engine that trains `trial`."""
    if select_engine(trial).engine is EngineName.NATIVE:
        from archsweep.engine.native.trainer import NativeEngine

        return NativeEngine()
    from archsweep.engine.keras.trainer import KerasEngine

    return KerasEngine()


def needs_keras(trial: Trial) -> bool:
    """Return whether a worker must import Keras to train, score or save `trial`."""
    is_native = select_engine(trial).engine is EngineName.NATIVE
    return not (is_native and stores_weights_only(trial)) or bool(trial.training.value.metrics)


def describe_trial_libraries(trial: Trial, backend: str) -> str:
    """Return the versions of the libraries that the scores of `trial` on `backend` depend on."""
    if select_engine(trial).engine is EngineName.KERAS:
        return environment.describe_libraries(backend)
    uses_keras = trial.training.value.metrics or not trial.model.value.is_built_in
    return environment.describe_versions("llvmlite", *(("keras", backend) if uses_keras else ()))


@lru_cache(maxsize=8192)
def _select_engine(
    model: Component[Builder],
    training_component: Component[Training],
    shapes: Shapes,
    example_count: int,
    solo: bool,
) -> EngineSelection:
    builder, training = model.value, training_component.value
    if _is_natively_supported(builder, training, shapes) and (graph := builder.chain(shapes)):
        return EngineSelection(EngineName.NATIVE, "native", graph)

    template, cohort_size = None, 1
    if not (solo or training.curriculum):
        if (
            _has_optimizer(training, _PADDING_SAFE_OPTIMIZERS)
            and training.optimizer_settings.keys() <= _PADDING_SAFE_OPTIMIZER_SETTINGS
            and _defines_start(builder)
        ):
            template = builder.template()
        cohort_size = training.cohort or _compute_cohort_size(template, shapes, example_count)
    functions: tuple[object, ...] = training.optimizer, training.loss
    if any(map(callable, functions)):
        functions = (training_component.key,)
    # A model that the builder compiles uses its own values for the settings that are not given.
    explicit_names = [] if builder.is_built_in else sorted(training_component.settings)
    program_key = compute_digest(
        model.key if template is None else f"{model.code_key} {template!r}",
        repr(shapes),
        cohort_size,
        training.optimizer_settings,
        training.clip_norm,
        training.weight_decay,
        training_component.code_key,
        explicit_names,
        *functions,
    )
    return EngineSelection(EngineName.KERAS, program_key, (), template, cohort_size)


def _has_optimizer(training: Training, optimizer_names: set[str]) -> bool:
    return isinstance(training.optimizer, str) and training.optimizer in optimizer_names


def _defines_start(builder: Builder) -> bool:
    return type(builder).start is not Builder.start


def _is_natively_supported(builder: Builder, training: Training, shapes: Shapes) -> bool:
    is_large = (builder.parameters(shapes) or 0) > _MAX_NATIVE_PARAMETERS
    if is_large or training.engine == "keras" or training.cohort or not _defines_start(builder):
        return False
    if training.loss is None:
        is_loss_supported = shapes.is_real or not builder.own_activation()
    else:
        is_loss_supported = training.loss == "mean_squared_error" and not shapes.is_categorical
    is_optimizer_supported = _has_optimizer(training, _NATIVE_OPTIMIZERS) and all(
        name in _NATIVE_OPTIMIZER_SETTINGS and isinstance(value, int | float) and 0 <= value < 1
        for name, value in training.optimizer_settings.items()
    )
    return is_loss_supported and is_optimizer_supported


def _compute_cohort_size(template: Builder | None, shapes: Shapes, example_count: int) -> int:
    if template is None:
        return 1
    parameter_count = template.parameters(shapes) or _MAX_COHORT_PARAMETERS
    is_small = parameter_count <= _SMALL_MODEL_PARAMETERS
    size = MAX_COHORT_SIZE if is_small else _MAX_COHORT_PARAMETERS // parameter_count
    return max(1, min(size, _MAX_COHORT_INPUTS // (example_count * shapes.input_size)))
