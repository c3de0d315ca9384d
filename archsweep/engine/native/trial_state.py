"""One trial in the native engine: its weights and its execution plans."""

import numpy as np

from archsweep.core.examples import Array
from archsweep.core.graph import is_recurrent
from archsweep.core.training import NameOrCallable
from archsweep.core.trial import Trial
from archsweep.core.trial_result import SavedModel, TrialResult
from archsweep.engine.common.evaluation import SplitOutput, create_result
from archsweep.engine.common.initialization import create_initialization_rng
from archsweep.engine.common.stopwatch import Stopwatch
from archsweep.engine.common.trial_state import MAX_WEIGHT_MAGNITUDE, TrialState
from archsweep.engine.native.batches import BatchSpec, BatchTable
from archsweep.engine.native.data_loader import NativeDataLoader
from archsweep.engine.native.execution_plan import ExecutionPlan
from archsweep.engine.native.weights import Weights
from archsweep.engine.selection import select_engine


class NativeTrialState(TrialState[Array]):
    """The state of `trial`, which trains on the batches of `loader`.

    It imports Keras only for a custom metric, or to save the model of a user's builder.
    """

    def __init__(self, trial: Trial, loader: NativeDataLoader) -> None:
        super().__init__(trial, loader.splits)
        self.loader = loader
        shapes, graph = trial.shapes, select_engine(trial).graph
        self._features = shapes.features if is_recurrent(graph) else shapes.input_size
        initial_weights = trial.model.value.start(shapes, create_initialization_rng(trial))
        self._weights = Weights(graph, self._features, initial_weights or [])
        self.weight_shapes = self._weights.shapes
        self.best_checkpoint = self._weights.values.copy()
        self._plans: dict[bool, ExecutionPlan] = {}
        """By `is_training`."""

    def get_weights(self) -> list[Array]:
        return self._weights.to_keras_weights(self.best_checkpoint)

    def compute_custom_metric(
        self, definition: NameOrCallable, targets: Array, predictions: Array, threshold: float
    ) -> float:
        from archsweep.engine.keras.metrics import compute_keras_metric

        return compute_keras_metric(self.trial.shapes, definition, targets, predictions, threshold)

    def serialize_model(self) -> SavedModel:
        from archsweep.engine.keras.serialization import save_model

        return save_model(self.trial, self.get_weights(), self.splits, self.odds_correction)

    def train_epoch(self, batches: BatchTable, batching_seconds: float = 0) -> None:
        """Train on `batches` and validate. `batching_seconds` is added to the training time."""
        val_batches = self.loader.get_evaluation_batches("val")
        # Compile before the stopwatch starts.
        self._get_plan(batches.spec, is_training=True)
        self._get_plan(val_batches.spec, is_training=False)
        stopwatch = Stopwatch()
        training = self.trial.training.value
        rates = training.compute_learning_rates(self.epoch_count, len(batches.records))
        loss = self.compute_epoch_loss(self.train_steps(batches, rates))
        val_loss = self._run_inference(val_batches)
        values = self._weights.values
        are_weights_bounded = np.abs(values).max() < MAX_WEIGHT_MAGNITUDE
        self.record_epoch(values.copy(), loss, val_loss, are_weights_bounded)
        self.train_seconds += stopwatch.elapsed_seconds + batching_seconds

    def train_steps(self, batches: BatchTable, learning_rates: Array) -> Array:
        """Take steps until `batches` or `learning_rates` end, and return a view of their losses."""
        step_count = min(len(batches.records), len(learning_rates))
        batches.learning_rates[:step_count] = learning_rates[:step_count]
        self._get_plan(batches.spec, is_training=True).calls.run(batches.records[:step_count])
        return batches.losses[:step_count]

    def evaluate_best_checkpoint(self) -> TrialResult:
        """Restore the best weights, and return the trial's result."""
        self._weights.values[:] = self.best_checkpoint
        outputs = {}
        for split in self.scored_splits:
            batches = self.loader.get_evaluation_batches(split)
            loss = self._run_inference(batches)
            predictions = self.loader.get_layout(split).gather_predictions(batches)
            outputs[split] = SplitOutput(self.splits.unscale_predictions(predictions), loss)
        return create_result(self, outputs)

    def _run_inference(self, batches: BatchTable) -> float:
        """Write the predictions into `batches`, and return the mean loss."""
        self._get_plan(batches.spec, is_training=False).calls.run(batches.records)
        return batches.losses.sum(dtype=float)

    def _get_plan(self, spec: BatchSpec, is_training: bool) -> ExecutionPlan:
        """Return the cached plan for `spec`, or create one and count that as compile time."""
        plan = self._plans.get(is_training)
        if plan is None or plan.spec != spec:
            if spec.features != self._features:
                raise ValueError(f"expected {self._features} features, received {spec.features}")
            stopwatch = Stopwatch()
            plan = ExecutionPlan(self.trial, self._weights, spec, is_training)
            self._plans[is_training] = plan
            self.compile_seconds += stopwatch.elapsed_seconds
        return plan
