"""How a model is trained: the `training` table of a study file."""

from collections.abc import Callable, Mapping
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr, field_validator

from archsweep.core.examples import Array
from archsweep.core.metrics import Direction, get_column_name
from archsweep.core.settings import Settings, validate_settings

type NameOrCallable = str | Callable[..., object]
"""The name of a Keras optimizer, loss or metric, or the user's function or class."""


class DirectedMetric(Settings):
    """An entry of `Training.metrics` that states the metric's direction."""

    name: NameOrCallable
    direction: Literal["minimize", "maximize"]


class Training(Settings):
    """How each model is trained."""

    optimizer: NameOrCallable = "Adam"
    """A Keras optimizer, torch_adam (Adam with PyTorch's epsilon), or file.py:Name."""
    optimizer_settings: dict[str, object] = Field(default_factory=dict)
    """More arguments of the optimizer, such as momentum."""
    learning_rate: PositiveFloat = 0.001
    """The peak learning rate."""
    batch_size: PositiveInt = 32
    """Examples in each step. The last batch of an epoch holds the remainder."""
    epochs: int = Field(20, ge=1, le=100_000)
    """Passes over the training split, at most."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a lower validation loss."""
    restore_best: bool | None = None
    """Score the weights of the best epoch, not of the last. By default, only with patience."""
    loss: NameOrCallable | None = None
    """A Keras loss, or file.py:name. By default cross-entropy, or MSE for real targets."""
    positive_weight: PositiveFloat | Literal["balanced"] = "balanced"
    """For a label: the weight of positives in the loss. Balanced is negatives / positives."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """For a label. By default, that with the best validation F1."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the learning rate decays to zero."""
    decay_share: float = Field(1, gt=0, le=1)
    """The final fraction of the steps, over which it decays."""
    warmup_share: float = Field(0, ge=0, le=1)
    """The initial fraction of the steps, over which the learning rate rises from zero."""
    clip_norm: PositiveFloat | None = None
    """Clip the gradient to this global norm."""
    weight_decay: float | None = Field(None, ge=0)
    """Decoupled weight decay."""
    fresh: bool = False
    """Draw new training examples for each epoch."""
    curriculum: tuple[PositiveInt, ...] = ()
    """First train on fresh inputs up to each of these lengths. All stages are equally long."""
    metrics: tuple[NameOrCallable | DirectedMetric, ...] = ()
    """More scores to record: Keras metrics, file.py:name, or a table of name and direction."""
    engine: Literal["auto", "keras"] = "auto"
    """Auto trains small dense and recurrent nets in archsweep's own CPU kernels."""
    cohort: int | None = Field(None, ge=1, le=4096)
    """For a GPU: the Keras engine trains this many seeds or learning rates in one batch."""

    _directions: dict[str, Direction] = PrivateAttr(default_factory=dict)
    _references: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("metrics", mode="before")
    @classmethod
    def _parse_metric_tables(cls, metrics: object) -> object:
        entries = metrics if isinstance(metrics, list | tuple) else [metrics]
        return [
            validate_settings(DirectedMetric, entry) if isinstance(entry, Mapping) else entry
            for entry in entries
        ]

    @property
    def restores_best(self) -> bool:
        """Whether the weights of the epoch with the lowest validation loss are scored."""
        return self.patience is not None if self.restore_best is None else self.restore_best

    @property
    def metric_directions(self) -> dict[str, Direction]:
        """The directions that `resolve_names` took out of `metrics`, by column name."""
        return self._directions

    @property
    def metric_references(self) -> dict[str, str]:
        """The entries of `metrics` as the user wrote them, by column name."""
        return self._references

    def resolve_names(self, resolve: Callable[[NameOrCallable, str], NameOrCallable]) -> Self:
        """Return a copy with the same `model_fields_set`, whose `metrics` have no directions.

        Args:
            resolve: Maps a reference and the name of its setting to a Keras name or a callable.
        """
        metrics, directions, references = [], {}, {}
        for entry in self.metrics:
            reference = entry.name if isinstance(entry, DirectedMetric) else entry
            metrics.append(resolve(reference, "metrics"))
            name = get_column_name(metrics[-1])
            references[name] = reference if isinstance(reference, str) else name
            if isinstance(entry, DirectedMetric):
                directions[name] = Direction(entry.direction)
        changes = {
            "optimizer": resolve(self.optimizer, "optimizer"),
            "loss": None if self.loss is None else resolve(self.loss, "loss"),
            "metrics": metrics,
        }
        resolved = self.replace(**{key: changes[key] for key in self.model_fields_set & {*changes}})
        resolved._directions, resolved._references = directions, references
        return resolved

    def get_curriculum_length(self, epoch: int) -> int | None:
        """Return the maximum input length in `epoch` (from 0), or None after the curriculum."""
        stage = epoch * (len(self.curriculum) + 1) // self.epochs
        return self.curriculum[stage] if stage < len(self.curriculum) else None

    def compute_learning_rates(self, epoch: int, step_count: int) -> Array:
        """Return the learning rate of each of the `step_count` steps of `epoch` (from 0)."""
        total, factor = self.epochs * step_count, np.ones(step_count)
        step = epoch * step_count + np.arange(step_count)
        if self.schedule != "constant":
            decay = np.clip((step / total - 1) / self.decay_share + 1, 0, 1)
            factor = 1 - decay if self.schedule == "linear" else (1 + np.cos(np.pi * decay)) / 2
        if self.warmup_share:
            factor = factor * np.minimum(1, (step + 1) / (self.warmup_share * total))
        with np.errstate(over="ignore"):  # a rate that overflows float32 diverges, as it should
            return (self.learning_rate * factor).astype("float32")
