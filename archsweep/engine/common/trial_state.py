"""The state of one trial in training: its loss curve, best checkpoint and stopping criteria."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from math import inf, isfinite

from archsweep.core.examples import Array
from archsweep.core.training import NameOrCallable
from archsweep.core.trial import Trial
from archsweep.core.trial_result import SavedModel
from archsweep.data.splits import Splits
from archsweep.engine.common.data_loader import compute_positive_weight

MAX_WEIGHT_MAGNITUDE = 1e12  # behind a ReLU, NaN or huge weights can leave the loss finite


class TrialState[Checkpoint](ABC):
    """The progress of `trial` on `splits`. Each engine has its own type of `Checkpoint`."""

    best_checkpoint: Checkpoint
    weight_shapes: list[tuple[int, ...]]

    def __init__(self, trial: Trial, splits: Splits) -> None:
        self.trial, self.splits = trial, splits
        self.odds_correction = compute_positive_weight(trial, splits)
        """The factor by which the loss's class weight raises the odds of a label."""
        self.curve: list[tuple[float, float]] = []
        """The training and the validation loss of each epoch."""
        self.train_seconds = self.compile_seconds = 0.0
        self.has_diverged = False
        self.best_loss, self.best_epoch = inf, 0
        self.epochs_since_improvement = 0

    @abstractmethod
    def get_weights(self) -> list[Array]:
        """Return the weights of `best_checkpoint`, in the Keras model's order and shapes."""

    @abstractmethod
    def compute_custom_metric(
        self, definition: NameOrCallable, targets: Array, predictions: Array, threshold: float
    ) -> float:
        """Compute the metric `definition` on `targets` and `predictions`, at a `threshold`."""

    @abstractmethod
    def serialize_model(self) -> SavedModel:
        """Return `best_checkpoint` as a .keras file."""

    def compute_epoch_loss(self, batch_losses: Array) -> float:
        """Return the mean of one epoch's `batch_losses`, weighted by batch size."""
        example_count, batch_size = len(self.splits.train), self.trial.training.value.batch_size
        last_batch_size = example_count - batch_size * (len(batch_losses) - 1)
        *full_losses, last_loss = batch_losses.tolist()
        return (sum(full_losses) * batch_size + last_loss * last_batch_size) / example_count

    def record_epoch(
        self, checkpoint: Checkpoint, loss: float, val_loss: float, are_weights_bounded: bool
    ) -> None:
        """Append an epoch to the curve, and update the stopping criteria.

        Args:
            checkpoint: The state after the epoch. It may become `best_checkpoint`.
            loss: The training loss.
            val_loss: The validation loss.
            are_weights_bounded: Whether every weight is within MAX_WEIGHT_MAGNITUDE.
        """
        training = self.trial.training.value
        self.has_diverged = not (are_weights_bounded and isfinite(loss) and isfinite(val_loss))
        # Early stopping starts with the curriculum's last stage.
        is_in_curriculum = training.get_curriculum_length(self.epoch_count) is not None
        has_improved = val_loss < self.best_loss or is_in_curriculum
        if has_improved and not is_in_curriculum:
            self.best_loss = val_loss
        self.curve.append((loss, val_loss))
        self.epochs_since_improvement = 0 if has_improved else self.epochs_since_improvement + 1
        if has_improved or not training.restores_best:
            self.best_checkpoint, self.best_epoch = checkpoint, self.epoch_count

    @property
    def epoch_count(self) -> int:
        """The count of completed epochs, which is the index of the next one."""
        return len(self.curve)

    @property
    def has_stopped_early(self) -> bool:
        return self.epochs_since_improvement >= (self.trial.training.value.patience or inf)

    @property
    def is_finished(self) -> bool:
        return self.has_diverged or self.has_stopped_early or self.epoch_count >= self.trial.epochs

    @property
    def is_pruned(self) -> bool:
        """Whether successive halving stopped it, so that it has validation scores only."""
        return bool(self.trial.epoch_limit) and not self.has_stopped_early

    @property
    def scored_splits(self) -> Iterable[str]:
        """The names of the splits that its result needs."""
        return ["val"] if self.is_pruned else self.splits.by_name
